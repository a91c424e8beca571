import os
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import advkey
from advkey.cli.documents import write_document
from advkey.cli.options import flag, option


def report(
    evaluations: Annotated[list[Path], typer.Argument(help="Paths that `evaluate` printed.")],
    format: Annotated[str, option("table, markdown, csv, json, latex or html.")] = "table",
    by: Annotated[str | None, option("class: add each class's figures.")] = None,
    brief: Annotated[bool, flag("--brief", "Only the leading table.")] = False,
    no_gallery: Annotated[bool, flag("--no-gallery", "Put no images in the page.")] = False,
    output: Annotated[Path | None, option("Write to this file.", "-o", "--output")] = None,
    force: Annotated[bool, flag("--force", "Let --output replace an earlier report.")] = False,
) -> None:
    """Compare evaluations, worst case first.

    \b
    Example:
      advkey report "$result" --format markdown
    """
    layout = {} if output else terminal()
    text = advkey.report(
        *evaluations, format=format, by=by, brief=brief, gallery=not no_gallery, **layout
    )
    if output is None:
        print(text, end="")
    else:
        # Every artifact has a zero byte, and no report does.
        write_document(output, text.encode(), "report", lambda old: b"\0" not in old, force)


def terminal() -> dict[str, Any]:
    """How to lay out a table for stdout."""
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return {"colour": colour, "width": max(80, shutil.get_terminal_size().columns)}
