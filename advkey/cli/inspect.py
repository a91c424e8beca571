import dataclasses
import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from advkey.cli import options
from advkey.cli.options import flag, option
from advkey.cli.output import print_path, write_document
from advkey.errors import AdvkeyError
from advkey.search.budget import spell_eps
from advkey.stages.verify import verified
from advkey.store.artifact import Artifact

_BUDGETS = ("adversarial_eps", "guard.eps")


def inspect(
    file: Annotated[Path, typer.Argument(help="Any artifact.")],
    as_json: Annotated[bool, flag("--json", "Print the whole manifest.")] = False,
    export: Annotated[
        Path | None, option("Write an attack's images as PNG files into this new folder.")
    ] = None,
    figure: Annotated[str | None, option("Draw saliency, table or transforms.")] = None,
    output: Annotated[
        Path | None, option("The figure's file: .png, .svg or .pdf.", "-o", "--output")
    ] = None,
    force: Annotated[bool, flag("--force", "Let --output replace an earlier figure.")] = False,
    key: options.Key = None,
    device: options.Device = None,
    data: options.Dataset = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Check that an artifact is whole, and show what made it. Never shows a secret.

    \b
    Example:
      advkey inspect "$model" --json
      advkey inspect "$model" --figure transforms -o transforms.png
    """
    if (figure is None) != (output is None):
        raise AdvkeyError("--figure and --output go together, as in --figure table -o table.png.")
    if figure is not None and output is not None:
        if as_json or export is not None:
            raise AdvkeyError(
                "--figure does not go with --json or --export. Ask for one at a time."
            )
        from advkey.reporting.drawing import is_figure
        from advkey.stages.figure import figure as draw

        format = output.suffix[1:].lower()
        drawn = draw(file, figure, format, key=key, device=device, data=data, trust_code=trust_code)
        write_document(
            output, drawn, "figure of advkey's", is_figure, force, secret=figure != "table"
        )
        return
    if export is not None:
        from advkey.attacks.exchange import export_pictures

        export_pictures(Artifact.open(file, "attack"), export)
        print_path(export)
        return
    manifest = verified(file, data).manifest
    if as_json:
        print(manifest.to_json(indent=2))
        return
    from advkey.reporting.text import table

    print(table(("field", "value"), list(_fields(dataclasses.asdict(manifest)))), end="")


def _fields(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for part, inner in value.items():
            yield from _fields(inner, f"{name}.{part}" if name else part)
    elif isinstance(value, float) and 0 < value <= 1 and name.endswith(_BUDGETS):
        yield name, spell_eps("linf", value)
    elif value not in (None, "", []):
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield name, textwrap.shorten(text, 200, placeholder=" …")
