import json
from pathlib import Path
from typing import Annotated

import typer

import advkey
from advkey.cli import options
from advkey.cli.output import print_document
from advkey.errors import require_known


def predict(
    model: options.ModelPath,
    images: Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")],
    format: Annotated[str, options.option("table, csv or json.")] = "table",
    members: options.Members = None,
    key: options.Key = None,
    device: options.Device = None,
    trust_code: options.TrustCode = False,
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
    loaded = advkey.load(model, key, device=device, members=members, trust_code=trust_code)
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
