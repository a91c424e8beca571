"""The parameters of attacks and transforms, and the values that `--set` gives them."""

import dataclasses
import inspect
import math
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, fields
from fractions import Fraction
from typing import Any, NamedTuple

from advkey.errors import AdvkeyError, require_known
from advkey.schema import Setting, adapter

Assignments = Mapping[str, Setting] | Sequence[str] | str | None
Values = dict[str, Setting]

_WORDS: dict[str, Setting] = {"true": True, "false": False, "none": None}


class Parameter(NamedTuple):
    name: str
    default: object
    annotation: Any
    help: str


def parameter(default: Any, help: str) -> Any:
    """A field of an attack's dataclass.

    Args:
        default: Its value unless `--set` gives another.
        help: The text that `advkey parameters` shows.
    """
    return field(default=default, metadata={"help": help})


def parameters_of(kind: Callable[..., object], after: int = 0) -> dict[str, Parameter]:
    """Those that a class or function takes by name, after the first few, which advkey gives it."""
    helps = {  # a subclass that changes a default keeps its parent's text
        each.name: each.metadata["help"]
        for parent in reversed(getattr(kind, "__mro__", ()))
        for each in (fields(parent) if dataclasses.is_dataclass(parent) else ())
        if "help" in each.metadata
    }
    try:
        signature = inspect.signature(kind, eval_str=True)
    except NameError, TypeError:  # annotations that only a type checker can read
        signature = inspect.signature(kind, annotation_format=Format.FORWARDREF)
    return {
        name: Parameter(name, each.default, each.annotation, helps.get(name, ""))
        for name, each in list(signature.parameters.items())[after:]
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }


def assign(given: Assignments, owners: Iterable[str]) -> dict[str, Values]:
    """Share out `NAME=VALUE` and `OWNER.NAME=VALUE`. With several owners, each must be named."""
    values: dict[str, Values] = {owner: {} for owner in owners}
    pairs = given.items() if isinstance(given, Mapping) else map(_pair, listed(given))
    for place, value in pairs:
        owner, _, name = place.rpartition(".")
        if not owner and len(values) > 1:
            raise AdvkeyError(
                f"--set {name} could be meant for {' or '.join(values)}. "
                f"Name one, as in --set {next(iter(values))}.{name}={value}."
            )
        own = values[require_known("--set prefix", owner, values) if owner else next(iter(values))]
        if name in own:
            raise AdvkeyError(f"--set gives {place} twice.")
        if not isinstance(value, Setting) or (
            isinstance(value, float) and not math.isfinite(value)
        ):
            raise AdvkeyError(f"--set {place} takes a finite number, text, true, false or none.")
        own[name] = value
    return values


def checked(owner: str, values: Values, parameters: Mapping[str, Parameter]) -> Values:
    """`values`, if `owner` takes them, as the types that it asks for."""
    from pydantic import PydanticUserError, ValidationError

    converted = dict(values)
    for name, value in values.items():
        if not parameters:
            raise AdvkeyError(f"{owner} takes no parameters, so --set {name} does not apply.")
        annotation = parameters[require_known(f"{owner} parameter", name, parameters)].annotation
        try:
            converted[name] = adapter(
                Any if isinstance(annotation, str | ForwardRef) else annotation
            ).validate_python(value)
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise AdvkeyError(f"{owner} cannot take {name}={value}. {problem}.") from None
        except PydanticUserError, TypeError:
            pass  # no annotation that says anything
    for name, each in parameters.items():
        if each.default is inspect.Parameter.empty and name not in values:
            raise AdvkeyError(f"{owner} has no default for {name}. Add --set {name}=VALUE.")
    return converted


def listed(given: object) -> list[str]:
    """An option that may be one value or several, as text."""
    if given is None:
        return []
    return [str(each) for each in given] if isinstance(given, list | tuple) else [str(given)]


def comma_separated(given: object) -> list[str]:
    return [part.strip() for value in listed(given) for part in value.split(",")]


def _pair(text: str) -> tuple[str, Setting]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise AdvkeyError(f"--set takes NAME=VALUE, such as steps=200, not '{text}'.")
    for read in (int, float, lambda fraction: float(Fraction(fraction))):
        with suppress(ValueError, ZeroDivisionError):
            return name, read(value)
    return name, _WORDS.get(value.lower(), value)
