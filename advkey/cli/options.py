"""A command's options, from the declarations in `advkey.stages`."""

import inspect
import os
import time
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from advkey.console import detail, verbosely
from advkey.stages.options import flag_of

_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def option(help: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar)


def taking[Command: Callable[..., None]](
    *declared: inspect.Parameter,
) -> Callable[[Command], Command]:
    """Give a command these parameters as well as its own. They arrive in its `**` parameter."""

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())[:-1]
        return _signed(command, *own, *map(_for_typer, declared))

    return decorate


def with_verbose(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def wrapped(verbose: bool, **given: Any) -> None:
        start = time.monotonic()
        with verbosely(verbose):
            command(**given)
            detail(f"It took {time.monotonic() - start:,.1f} s.")

    flag = Annotated[bool, option("Tell of every step, on stderr.", "-v", "--verbose")]
    verbose = inspect.Parameter("verbose", _KEYWORD, default=False, annotation=flag)
    return _signed(wrapped, *inspect.signature(command).parameters.values(), verbose)


def _signed[Command: Callable[..., None]](command: Command, *given: inspect.Parameter) -> Command:
    parameters = [each.replace(kind=_KEYWORD) for each in given]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


def _for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
    hint, declared = get_args(parameter.annotation)
    kinds = [get_origin(kind) or kind for kind in get_args(hint) or [hint]]
    kind: Any = next(
        (wanted for wanted in (Sequence, os.PathLike, str) if wanted in kinds), kinds[0]
    )
    # A path stays as it was typed, since `./mnist` is not `mnist`.
    kind = {Sequence: list[str], os.PathLike: str if declared.is_argument else Path}.get(kind, kind)
    if parameter.kind == parameter.VAR_POSITIONAL:
        parameter, kind = parameter.replace(kind=parameter.KEYWORD_ONLY, default=None), list[str]
    flags = declared.flags or (flag_of(parameter.name),)
    info = option(declared.help, *flags, metavar="<str>" if kind == list[str] else None)
    if declared.is_argument:
        info = typer.Argument(help=declared.help)
    return parameter.replace(annotation=Annotated[kind | None, info])
