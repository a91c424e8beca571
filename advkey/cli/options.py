"""A command's options, from the declarations in `advkey.stages`."""

import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from advkey.stages.options import flag_of


def option(help: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar)


def taking[Command: Callable[..., None]](
    *declared: inspect.Parameter,
) -> Callable[[Command], Command]:
    """Give a command these parameters as well as its own. They arrive in its `**` parameter."""

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())[:-1]
        parameters = [
            each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *map(_for_typer, declared))
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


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
