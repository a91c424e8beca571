"""Recognising a key that was pasted where something else belongs, so that it is never echoed."""

import os
import re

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
