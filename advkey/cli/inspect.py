import dataclasses
import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from advkey.cli.options import option, taking
from advkey.cli.output import print_path
from advkey.errors import AdvkeyError
from advkey.manifests.results import AttackFile
from advkey.stages.inspect import draw_figure, verified
from advkey.stages.options import Context, signature_of
from advkey.store.documents import write_document
from advkey.threat import spell_eps

_BUDGETS = ("adversarial_eps", "guard.eps")


@taking(*signature_of(Context, "key", "device", "data", "trust_code"))
def inspect(
    file: Annotated[Path, typer.Argument(help="Any artifact.")],
    as_json: Annotated[bool, option("Print the whole manifest.", "--json")] = False,
    export: Annotated[
        Path | None, option("Write an attack's images as PNG files into this new folder.")
    ] = None,
    figure: Annotated[str | None, option("Draw saliency, table, training or transforms.")] = None,
    output: Annotated[
        Path | None, option("The figure's file: .png, .svg or .pdf.", "-o", "--output")
    ] = None,
    force: Annotated[bool, option("Let --output replace a file.", "--force")] = False,
    **given: Any,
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
        drawn = draw_figure(file, figure, output.suffix[1:].lower(), Context(**given))
        print_path(write_document(output, drawn, force, secret=figure not in ("table", "training")))
        return
    if export is not None:
        from advkey.audit.exchange import export_pictures

        export_pictures(AttackFile.open(file), export)
        print_path(export)
        return
    manifest = verified(file, given["data"]).manifest
    if as_json:
        print(manifest.to_json(indent=2))
        return
    from advkey.reporting.text import table

    print(table(("field", "value"), list(_fields(dataclasses.asdict(manifest)))), end="")


def _fields(value: Any, name: str = "", norm: str = "linf") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for part, inner in value.items():
            own = value.get("adversarial_norm", "linf")
            yield from _fields(inner, f"{name}.{part}" if name else part, own)
    elif isinstance(value, float) and 0 < value <= 1 and name.endswith(_BUDGETS):
        yield name, spell_eps(norm, value)
    elif value not in (None, "", []):
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield name, textwrap.shorten(text, 200, placeholder=" …")
