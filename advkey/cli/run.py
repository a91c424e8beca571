from typing import Annotated

import typer

import advkey
from advkey.cli import options
from advkey.cli.report import terminal


def run(
    recipe: Annotated[str, typer.Argument(help="A TOML recipe.")] = "quick-start",
    key: options.Key = None,
    device: options.Device = None,
    trust_code: options.TrustCode = False,
    artifacts: options.Artifacts = None,
    force: options.Force = False,
) -> None:
    """Run every stage of a recipe, and print its table. Creates a key if there is none.

    \b
    Example:
      advkey run
    """
    from advkey.recipes.runner import run_recipe

    evaluations = run_recipe(
        recipe, key=key, device=device, trust_code=trust_code, artifacts=artifacts, force=force
    )
    print(advkey.report(*evaluations, brief=True, **terminal()), end="")
