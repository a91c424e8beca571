"""The one exception that means "the request cannot be met", as opposed to a bug."""

from collections.abc import Collection
from difflib import get_close_matches


class AdvkeyError(Exception):
    """A mistake that the user can fix. Its message gives the cause and the fix."""


def require_known(what: str, name: str, known: Collection[str]) -> str:
    """Return `name` if it is one of `known`; otherwise fail, naming the nearest that is."""
    if name in known:
        return name
    nearest = get_close_matches(name, known, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."
    raise AdvkeyError(f"Unknown {what} '{name}'. {hint}")
