import os
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from advkey.cli.options import option, taking
from advkey.cli.output import print_document, print_path
from advkey.console import note
from advkey.errors import AdvkeyError, LimitNotMet
from advkey.stages.options import Context, signature_of
from advkey.stages.report import ReportConfig, run_report
from advkey.store.documents import write_document


@taking(*signature_of(ReportConfig))
def report(
    recipe: Annotated[
        str | None, option("Make this recipe's table from the files that `run --keep` wrote.")
    ] = None,
    output: Annotated[Path | None, option("Write to this file.", "-o", "--output")] = None,
    force: Annotated[bool, option("Let --output replace a file.", "--force")] = False,
    **given: Any,
) -> None:
    """Compare evaluations, worst case first.

    \b
    Example:
      advkey report "$result" --format markdown
    """
    config = ReportConfig(**given)
    if config.gallery and (recipe or config.format != "html"):
        raise AdvkeyError("--gallery needs --format html, and evaluations in place of --recipe.")
    context = Context(**{} if output else terminal())
    failures: list[str] = []
    if recipe is None:
        try:
            text = run_report(config, context)
        except LimitNotMet as error:
            text, failures = error.report, str(error).split("\n")
    elif config.by or config.brief or (config.max_error, config.min_accuracy) != (None, None):
        raise AdvkeyError(
            "A recipe lays out its own table, so --by, --brief and limits do not apply."
        )
    else:
        from advkey.recipes.tables import report_recipe

        text = report_recipe(recipe, config.evaluations or (), config.format, context)
    if output is None:
        print_document(text, config.format, secret=config.gallery)
    else:
        print_path(
            write_document(output, text.encode(errors="backslashreplace"), force, config.gallery)
        )
    for failure in failures:
        note(failure)
    raise typer.Exit(1 if failures else 0)


def terminal() -> dict[str, Any]:
    """How to lay out a table for stdout."""
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return {"colour": colour, "width": max(80, shutil.get_terminal_size().columns)}
