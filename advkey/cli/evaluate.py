from pathlib import Path
from typing import Annotated

import typer

import advkey
from advkey.cli import options
from advkey.cli.output import print_path


def evaluate(
    model: options.ModelPath,
    attacks: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Paths that `attack` printed, or an .npz, .npy or PNG folder made elsewhere."
        ),
    ] = None,
    members: options.Members = None,
    knows: Annotated[
        str | None, options.option("What the maker of outside images knew. Default: key.")
    ] = None,
    norm: options.Norm = None,
    eps: options.Eps = None,
    key: options.Key = None,
    device: options.Device = None,
    data: options.Dataset = None,
    trust_code: options.TrustCode = False,
    output: options.Output = None,
    artifacts: options.Artifacts = None,
    force: options.Force = False,
) -> None:
    """Judge a model on clean, harmlessly changed and adversarial images.

    \b
    Example:
      result=$(advkey evaluate "$model" "$attack")
    """
    given = dict(locals())
    print_path(advkey.evaluate(given.pop("model"), *given.pop("attacks") or [], **given))
