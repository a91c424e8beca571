import json
from pathlib import Path
from typing import Annotated, Any

import typer

import advkey
from advkey.cli.options import option, taking
from advkey.cli.output import print_document
from advkey.errors import require_known
from advkey.stages.options import Context, signature_of


@taking(*signature_of(Context, "key", "device", "trust_code"))
def predict(
    model: Annotated[Path, typer.Argument(help="The path that `train` or `import-model` printed.")],
    images: Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")],
    format: Annotated[str, option("table, csv or json.")] = "table",
    members: Annotated[int | None, option("Use only the first k members.")] = None,
    **context: Any,
) -> None:
    """Print each image's class, or `rejected`.

    \b
    Example:
      advkey predict "$model" photos/ --format csv
    """
    from advkey.data.images import find_images
    from advkey.reporting import text

    require_known("format", format, ["table", "csv", "json"])
    files = find_images(images)
    loaded = advkey.load(model, members=members, **context)
    answers = list(zip(map(str, files), loaded.classify(files), strict=True))
    if format == "json":
        records = [{"file": f, "class": name, "rejected": name is None} for f, name in answers]
        print(json.dumps(records, indent=2))
        return
    shown = {None: "rejected", "rejected": "class 'rejected'"}
    rows = [(file, shown.get(name, str(name))) for file, name in answers]
    if format == "csv":
        print_document(text.csv_text(("file", "class"), rows, path_column=0), format)
    else:
        print_document(text.table(("file", "class"), rows), format)
