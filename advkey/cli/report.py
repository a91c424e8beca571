import os
import re
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import advkey
from advkey.cli.options import flag, option
from advkey.cli.output import print_document, write_document
from advkey.errors import AdvkeyError

# How each format of a report begins, or of a built-in recipe's table.
_OPENING = re.compile(
    rb"(### |\\begin\{table\}.*\n.*\n\\caption\{)?"
    rb"(Worst-case error: |.*, (small|medium|paper) scale\}?\n)"
    rb"|model,dataset,defense,unkeyed,|recipe,scale,dataset,"
    rb'|\[\n  \{\n    "(model": .*\n    "dataset": .*\n    "defense|recipe": .*\n    "scale)"'
    rb"|\s*<!DOCTYPE html>(\n.*){,8}\n<title>advkey report</title>"
)


def report(
    evaluations: Annotated[list[Path], typer.Argument(help="Paths that `evaluate` printed.")],
    format: Annotated[str, option("table, markdown, csv, json, latex or html.")] = "table",
    by: Annotated[str | None, option("class: add each class's figures.")] = None,
    brief: Annotated[bool, flag("--brief", "Only the leading tables.")] = False,
    gallery: Annotated[
        bool,
        flag("--gallery/--no-gallery", "Put test images and working exploits in the page."),
    ] = False,
    recipe: Annotated[
        str | None, option("Make this recipe's table from the files that `run --keep` wrote.")
    ] = None,
    output: Annotated[Path | None, option("Write to this file.", "-o", "--output")] = None,
    force: Annotated[bool, flag("--force", "Let --output replace an earlier report.")] = False,
) -> None:
    """Compare evaluations, worst case first.

    \b
    Example:
      advkey report "$result" --format markdown
    """
    if gallery and (recipe or format != "html"):
        raise AdvkeyError("--gallery needs --format html, and evaluations in place of --recipe.")
    layout = {} if output else terminal()
    if recipe is None:
        text = advkey.report(
            *evaluations, format=format, by=by, brief=brief, gallery=gallery, **layout
        )
    elif by or brief:
        raise AdvkeyError("A recipe lays out its own table, so --by and --brief do not apply.")
    else:
        from advkey.recipes.tables import report_recipe

        text = report_recipe(recipe, *evaluations, format=format, **layout)
    if output is None:
        print_document(text, format, secret=gallery)
    else:
        content = text.encode(errors="backslashreplace")
        write_document(output, content, "report", _is_report, force, secret=gallery)


def _is_report(content: bytes) -> bool:
    return bool(_OPENING.match(content))


def terminal() -> dict[str, Any]:
    """How to lay out a table for stdout."""
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return {"colour": colour, "width": max(80, shutil.get_terminal_size().columns)}
