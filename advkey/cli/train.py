from pathlib import Path
from typing import Annotated

import typer

import advkey
from advkey.cli import options
from advkey.cli.options import flag, option
from advkey.cli.output import print_path
from advkey.networks import NETWORKS


def train(
    encoded: Annotated[Path, typer.Argument(help="The path that `encode-dataset` printed.")],
    arch: Annotated[
        str | None, option(f"{', '.join(NETWORKS)}, a torchvision name, or module:function.")
    ] = None,
    schedule: Annotated[str, option("fast (ours) or paper.")] = "fast",
    epochs: Annotated[int | None, option("Default: the schedule's.")] = None,
    steps: Annotated[int | None, option("Stop after this many batches, to try a set-up.")] = None,
    init: Annotated[Path | None, option("Start from these safetensors weights of --arch.")] = None,
    undo_table: Annotated[
        bool, flag("--undo-table", "An ablation: turn the injection's digests back into pixels.")
    ] = False,
    adversarial: Annotated[
        str | None, option("Train against attacks within this L∞ distance, such as 8/255.")
    ] = None,
    reject_rate: Annotated[
        float | None, option("Set the threshold to reject this share of validation images.")
    ] = None,
    accuracy: Annotated[
        float | None, option("Or set it as high as this validation accuracy allows.")
    ] = None,
    match: Annotated[Path | None, option("Or take that accuracy from this other model.")] = None,
    match_members: Annotated[int | None, option("From its first k members.")] = None,
    tau: Annotated[float | None, option("Multi-bit labels: largest L1 distance accepted.")] = None,
    ties: Annotated[
        str | None, option("Multi-bit labels: reject a tie (the default), or take the first.")
    ] = None,
    aggregate: Annotated[str | None, option("One-hot labels: sum (the default) or learnt.")] = None,
    rule: Annotated[str | None, option("gat: integrated (the default) or generative.")] = None,
    seed: options.Seed = 0,
    device: options.Devices = None,
    slurm: options.Slurm = False,
    partition: options.Partition = None,
    time: options.Minutes = None,
    gpus: options.Gpus = 0,
    data: options.Dataset = None,
    trust_code: options.TrustCode = False,
    output: options.Output = None,
    artifacts: options.Artifacts = None,
    force: options.Force = False,
) -> None:
    """Train a model on encoded data. Needs no key.

    \b
    Example:
      model=$(advkey train "$data")
    """
    print_path(advkey.train(**locals()))
