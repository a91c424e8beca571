from pathlib import Path
from typing import Annotated, Any

import typer

from advkey.cli.options import option, taking
from advkey.cli.output import print_document
from advkey.cli.report import terminal
from advkey.stages.options import SPREAD, Context, signature_of


@taking(*signature_of(Context, "key", *SPREAD, "trust_code", "artifacts", "force"))
def run(
    recipe: Annotated[str, typer.Argument(help="A recipe's name, or a TOML file.")] = "quick-start",
    list_them: Annotated[bool, option("Name the built-in recipes.", "--list")] = False,
    scale: Annotated[
        str, option("small (up to an hour on two cores), medium (hours) or paper.")
    ] = "small",
    dataset: Annotated[list[str] | None, option("Only this data set. May be repeated.")] = None,
    dry_run: Annotated[
        bool, option("Show what is cached, and write nothing.", "--dry-run")
    ] = False,
    smoke: Annotated[bool, option("Check a few steps only. Gives no result.", "--smoke")] = False,
    format: Annotated[str, option("table, markdown, csv, json, latex or html.")] = "table",
    keep: Annotated[
        Path | None, option("Put small copies of the evaluations here, for `report --recipe`.")
    ] = None,
    data: Annotated[Path | None, option("Where data sets by name are kept.")] = None,
    **context: Any,
) -> None:
    """Run every stage of a recipe, and print its table. Creates a key if there is none.

    \b
    Example:
      advkey run
      advkey run zhu-9 --dataset mnist --dry-run
    """
    from advkey.recipes.runner import list_recipes, run_recipe

    if list_them:
        print(list_recipes(terminal()["width"]), end="")
        return
    table = run_recipe(
        recipe,
        scale=scale,
        datasets=dataset or (),
        smoke=smoke,
        dry_run=dry_run,
        keep=keep,
        format=format,
        data=data,
        context=Context(**context, **terminal()),
    )
    print_document(table, "table" if dry_run else format)
