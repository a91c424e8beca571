import json
import math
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
    bit_depth: Annotated[
        int | None, option("The bits that 16-bit files really use. Default: the training data's.")
    ] = None,
    **context: Any,
) -> None:
    """Print each image's class or `rejected`, and its margin past the threshold.

    \b
    Example:
      advkey predict "$model" photos/ --format csv
    """
    import torch

    from advkey.data.images import find_images
    from advkey.reporting import text

    require_known("format", format, ["table", "csv", "json"])
    files = find_images(images)
    loaded = advkey.load(model, members=members, **context)
    decisions = [loaded.decide(torch.from_numpy(each)) for each in loaded.prepare(files, bit_depth)]
    names = [loaded.name_of(index) for each in decisions for index in each.prediction.tolist()]
    margins = [margin for each in decisions for margin in each.margin.tolist()]
    answers = list(zip(map(str, files), names, margins, strict=True))
    if format == "json":
        records = [
            # JSON has no infinity, which is the margin where members disagree.
            {
                "file": file,
                "class": name,
                "rejected": name is None,
                "margin": margin if math.isfinite(margin) else None,
            }
            for file, name, margin in answers
        ]
        print(json.dumps(records, indent=2))
        return
    header, shown = ("file", "class", "margin"), {None: "rejected", "rejected": "class 'rejected'"}
    rows = [(file, shown.get(name, str(name)), f"{margin:.6g}") for file, name, margin in answers]
    if format == "csv":
        print_document(text.csv_text(header, rows, path_column=0), format)
    else:
        print_document(text.table(header, rows), format)
