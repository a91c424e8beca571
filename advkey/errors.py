"""Mistakes that a user can fix, in messages that never echo a key."""

import os
import re
from collections.abc import Collection
from difflib import get_close_matches

# A digit too few or too many is still the key. Forty digits are a git commit.
_HEX = r"(?![0-9a-f]{40}\b)(?:[0-9a-f]{30,}|[0-9a-f]{2}(?:[ :][0-9a-f]{2}){15,})"
_PADDED_BASE64 = r"[\w+/-]{22}==|[\w+/-]{43}="
# 192 bits need no padding, so only their mix of characters tells them from a path.
_BARE_BASE64 = r"(?=\S{0,31}[a-z])(?=\S{0,31}[A-Z])(?<![^\s'])[A-Za-z0-9+/]{32}(?![^\s'.,]|\.\w)"

_WHOLE = rf"(?:(?:-*\w+=|-+)?[\s'\"]*(?:0x)?(?i:{_HEX})|(?:\S+=)?(?:{_PADDED_BASE64}))[\s'\"]*"
# Folders and images are often named by their hashes, and messages must be able to name them.
_WITHIN = rf"(?<![0-9a-fA-F])(?i:{_HEX})(?![0-9a-fA-F/\\]|\.\w{{3,4}}\b)"


def is_pasted_key(given: object) -> bool:
    """Whether a path or argument is a key in hexadecimal or base64, and names no file."""
    text = str(given)
    return bool(re.fullmatch(_WHOLE, text)) and not os.path.lexists(text)


def redact(text: str) -> str:
    return re.sub(f"{_WITHIN}|{_PADDED_BASE64}|{_BARE_BASE64}", _hidden, text)


def _hidden(match: re.Match[str]) -> str:
    return match[0] if os.path.lexists(match[0]) else "[hidden: it looks like a key]"


class AdvkeyError(Exception):
    """A mistake that the user can fix. Its message gives the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


def refuse_pasted_key(given: object) -> None:
    """Stop before a key becomes the name of a file, or part of someone else's message."""
    if is_pasted_key(given):
        raise AdvkeyError(
            "That looks like a key itself, where a path or an option belongs. Put a key in "
            "hexadecimal in ADVKEY_KEY_HEX, and write a new file of such a name as a full path."
        )


def require_known(what: str, name: str, known: Collection[str]) -> str:
    """Return `name` if it is one of `known`; otherwise fail, naming the nearest that is."""
    if name in known:
        return name
    nearest = get_close_matches(name, known, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."
    raise AdvkeyError(f"Unknown {what} '{name}'. {hint}")


class LimitNotMet(AdvkeyError):
    """A report's figures do not show that every model meets the limits that were asked for.

    Attributes:
        report: The report all the same.
    """

    def __init__(self, message: str, report: str = "") -> None:
        super().__init__(message)
        self.report = report
