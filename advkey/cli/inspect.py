import dataclasses
import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from advkey.cli.options import flag, option
from advkey.store.artifact import Artifact


def inspect(
    file: Annotated[Path, typer.Argument(help="Any artifact.")],
    as_json: Annotated[bool, flag("--json", "Print the whole manifest.")] = False,
    export: Annotated[
        Path | None, option("Write an attack's images as PNG files into this new folder.")
    ] = None,
) -> None:
    """Show what an artifact is and what made it. Never shows a secret.

    \b
    Example:
      advkey inspect "$model" --json
    """
    if export is not None:
        from advkey.attacks.exchange import export_pictures

        export_pictures(Artifact.open(file, "attack"), export)
        print(export)
        return
    manifest = Artifact.open(file).manifest
    if as_json:
        print(manifest.to_json(indent=2))
        return
    from advkey.reporting.text import table

    print(table(("field", "value"), list(_fields(dataclasses.asdict(manifest)))), end="")


def _fields(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for part, inner in value.items():
            yield from _fields(inner, f"{name}.{part}" if name else part)
    elif value not in (None, "", []):
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield name, textwrap.shorten(text, 200, placeholder=" …")
