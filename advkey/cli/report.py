import os
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import advkey
from advkey.cli.options import flag, option
from advkey.errors import AdvkeyError
from advkey.store.atomic import atomic_file


def report(
    evaluations: Annotated[list[Path], typer.Argument(help="Paths that `evaluate` printed.")],
    format: Annotated[str, option("table, markdown, csv, json, latex or html.")] = "table",
    by: Annotated[str | None, option("class: add each class's figures.")] = None,
    brief: Annotated[bool, flag("--brief", "Only the leading table.")] = False,
    output: Annotated[Path | None, option("Write to this file.", "-o", "--output")] = None,
    force: Annotated[bool, flag("--force", "Let --output replace an earlier report.")] = False,
) -> None:
    """Compare evaluations, worst case first.

    \b
    Example:
      advkey report "$result" --format markdown
    """
    if output is None:
        print(advkey.report(*evaluations, format=format, by=by, brief=brief, **terminal()), end="")
        return
    text = advkey.report(*evaluations, format=format, by=by, brief=brief).encode()
    if output.exists() and (old := output.read_bytes()) != text:
        if b"\0" in old:  # every artifact has one, and no report does
            raise AdvkeyError(f"{output} is not a report, so it is never replaced.")
        if not force:
            raise AdvkeyError(f"{output} exists. Add --force to replace it.")
    with atomic_file(output, secret=False) as file:
        file.write(text)
    print(output)


def terminal() -> dict[str, Any]:
    """How to lay out a table for stdout."""
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return {"colour": colour, "width": max(80, shutil.get_terminal_size().columns)}
