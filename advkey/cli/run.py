from pathlib import Path
from typing import Annotated

import typer

from advkey.cli import options
from advkey.cli.options import flag, option
from advkey.cli.output import print_document
from advkey.cli.report import terminal


def run(
    recipe: Annotated[str, typer.Argument(help="A recipe's name, or a TOML file.")] = "quick-start",
    list_them: Annotated[bool, flag("--list", "Name the built-in recipes.")] = False,
    scale: Annotated[
        str, option("small (minutes), medium (hours on two cores) or paper.")
    ] = "small",
    dataset: Annotated[list[str] | None, option("Only this data set. May be repeated.")] = None,
    dry_run: Annotated[bool, flag("--dry-run", "Show what is cached, and write nothing.")] = False,
    smoke: Annotated[bool, flag("--smoke", "Check a few steps only. Gives no result.")] = False,
    format: Annotated[str, option("table, markdown, csv, json, latex or html.")] = "table",
    keep: Annotated[
        Path | None, option("Put small copies of the evaluations here, for `report --recipe`.")
    ] = None,
    key: options.Key = None,
    device: options.Devices = None,
    slurm: options.Slurm = False,
    partition: options.Partition = None,
    time: options.Minutes = None,
    gpus: options.Gpus = 0,
    data: Annotated[Path | None, option("Where data sets by name are kept.")] = None,
    trust_code: options.TrustCode = False,
    artifacts: options.Artifacts = None,
    force: options.Force = False,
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
        key=key,
        device=device,
        slurm=slurm,
        partition=partition,
        time=time,
        gpus=gpus,
        data=data,
        trust_code=trust_code,
        artifacts=artifacts,
        force=force,
        **terminal(),
    )
    print_document(table, "table" if dry_run else format)
