import inspect
from typing import Annotated

import typer

from advkey.attacks import ART_PREFIX, ATTACKS, entry_for
from advkey.cli.report import terminal
from advkey.errors import require_known
from advkey.parameters import Parameter
from advkey.registry import import_foreign, is_user_code
from advkey.transforms import TRANSFORMS


def parameters(
    names: Annotated[
        list[str] | None,
        typer.Argument(help="Attacks or transforms, such as art:DeepFool. Default: all but ART's."),
    ] = None,
) -> None:
    """List what --set can change, with the defaults. Give a name to see their meanings.

    \b
    Example:
      advkey parameters apgd block-shuffle
    """
    from advkey.reporting.text import table

    rows = [
        (name, each.name, _shown(each.default), *([each.help] if names else []))
        for name in names or [*ATTACKS.names(), *TRANSFORMS.names()]
        for each in _parameters(name).values()
    ]
    if not rows:
        print("There is nothing to set.")
        return
    print(
        table(("of", "parameter", "default", "meaning")[: len(rows[0])], rows, **terminal()), end=""
    )


def _parameters(name: str) -> dict[str, Parameter]:
    from advkey.attacks.building import attack_parameters
    from advkey.transforms.base import Transform, transform_parameters

    if is_user_code(name) and not name.startswith(ART_PREFIX):
        kind = import_foreign("class", name)
        is_transform = isinstance(kind, type) and issubclass(kind, Transform)
    else:
        if not name.startswith(ART_PREFIX):
            require_known("attack or transform", name, [*ATTACKS.names(), *TRANSFORMS.names()])
        is_transform = name in TRANSFORMS.names()
    if is_transform:
        return transform_parameters(name)
    entry = entry_for(name)
    return attack_parameters(name, entry.default_level or entry.levels[0])


def _shown(default: object) -> str:
    return "(required)" if default is inspect.Parameter.empty else str(default)
