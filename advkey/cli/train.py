from pathlib import Path
from typing import Annotated

import typer

import advkey
from advkey.cli.options import Artifacts, Dataset, Device, Force, Output, Seed, TrustCode, option
from advkey.networks import NETWORKS


def train(
    encoded: Annotated[Path, typer.Argument(help="The path that `encode-dataset` printed.")],
    arch: Annotated[
        str | None, option(f"{', '.join(NETWORKS)}, a torchvision name, or module:function.")
    ] = None,
    schedule: Annotated[str, option("fast (ours) or paper.")] = "fast",
    epochs: Annotated[int | None, option("Default: the schedule's.")] = None,
    init: Annotated[Path | None, option("Start from these safetensors weights of --arch.")] = None,
    adversarial: Annotated[
        str | None, option("Train on PGD images within this L∞ distance, such as 8/255.")
    ] = None,
    reject_rate: Annotated[
        float | None, option("Set the threshold to reject this share of validation images.")
    ] = None,
    tau: Annotated[float | None, option("Multi-bit labels: largest L1 distance accepted.")] = None,
    ties: Annotated[
        str | None, option("Multi-bit labels: reject a tie (the default), or take the first.")
    ] = None,
    aggregate: Annotated[str | None, option("One-hot labels: sum (the default) or learnt.")] = None,
    seed: Seed = 0,
    device: Device = None,
    data: Dataset = None,
    trust_code: TrustCode = False,
    output: Output = None,
    artifacts: Artifacts = None,
    force: Force = False,
) -> None:
    """Train a model on encoded data. Needs no key.

    \b
    Example:
      model=$(advkey train "$data")
    """
    print(advkey.train(**locals()))
