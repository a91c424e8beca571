"""The one exception that means "the request cannot be met", as opposed to a bug."""

from collections.abc import Collection
from difflib import get_close_matches

from advkey.redaction import is_pasted_key, redact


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
