"""Checking JSON values that came from a file against annotations, before any code trusts them."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

_LARGEST = {int: 1_000_000, float: 1e30}


class Invalid(Exception):
    """Says what is wrong with a value. Whoever knows which file it came from reports it."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Invalid(problem)


def require_type(value: Any, annotation: Any, name: str, closed: bool = False) -> None:
    """Nothing is converted. If `closed`, a field that the annotation lacks is refused too."""
    from pydantic import ValidationError

    try:
        # Names of files need not be valid Unicode, and become names of classes.
        text = json.dumps(value, ensure_ascii=False, allow_nan=False).encode(errors="replace")
        _adapter(annotation).validate_json(text, strict=True, extra="forbid" if closed else None)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, [name, *first["loc"]]))
        raise Invalid(f"{place:.100} is not valid ({first['msg'].lower()})") from None
    except (ValueError, RecursionError):
        raise Invalid(f"its {name} is too deep, or has a number that is not finite") from None


def require_modest(settings: Any, name: str) -> None:
    """Whatever a setting counts or measures, it is neither negative nor enormous."""
    for value in leaves(settings):
        if largest := _LARGEST.get(type(value)):
            require(0 <= value <= largest, f"a number in its {name} is out of range")


def leaves(value: Any) -> Iterator[Any]:
    """Every number, string, truth value and null within a JSON value."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from leaves(inner)
    else:
        yield value


@cache
def _adapter(annotation: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(annotation)
