"""JSON from a file as typed objects, checked before any code trusts it, and back again."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import field, fields
from functools import cache
from typing import Any

Setting = str | int | float | bool | None
JsonObject = dict[str, object]  # as it was stored; `parse` gives it a type

_OMITTED = "omitted"
_LARGEST = {int: 1_000_000, float: 1e30}


class Invalid(Exception):
    """Says what is wrong with a value. Whoever knows which file it came from reports it."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Invalid(problem)


def optional(default: Any = None) -> Any:
    """A field that is stored only if it is set, so that adding it changes no other digest."""
    return field(default=default, metadata={_OMITTED: True})


def parse(value: object, annotation: Any, name: str) -> Any:
    """`value` as that type, if it is one as it stands. `name` is for the message."""
    from pydantic import ValidationError

    try:
        # Names of files need not be valid Unicode, and become names of classes.
        text = json.dumps(value, ensure_ascii=False, allow_nan=False).encode(errors="replace")
        adapter(annotation).validate_json(text, strict=True)
        return adapter(annotation).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, [name, *first["loc"]]))
        raise Invalid(f"{place:.100} is not valid ({first['msg'].lower()})") from None
    except ValueError, RecursionError:
        raise Invalid(f"its {name} is too deep, or has a number that is not finite") from None


def to_json(value: object) -> Any:
    """Dataclasses as dictionaries, at any depth."""
    if dataclasses.is_dataclass(value):
        return {
            each.name: to_json(inner)
            for each in fields(value)
            if (inner := getattr(value, each.name)) != each.default or _OMITTED not in each.metadata
        }
    if isinstance(value, dict):
        return {name: to_json(inner) for name, inner in value.items()}
    return list(map(to_json, value)) if isinstance(value, list | tuple) else value


def require_modest(settings: object, name: str, signed: bool = False) -> None:
    """Whatever a setting counts or measures, it is not enormous, nor negative unless `signed`."""
    for value in leaves(to_json(settings)):
        if largest := _LARGEST.get(type(value)):
            require(
                -largest * signed <= value <= largest, f"a number in its {name} is out of range"
            )


def leaves(value: object) -> Iterator[Any]:
    """Every number, string, truth value and null within a JSON value."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from leaves(inner)
    else:
        yield value


@cache
def adapter(annotation: Any) -> Any:
    """Pydantic's validator for a type."""
    from pydantic import TypeAdapter

    return TypeAdapter(annotation)
