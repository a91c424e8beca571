"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar)


def flag(name: str, help: str) -> Any:
    """An option with no value and no `--no-` form."""
    return typer.Option(name, help=help)


ModelPath = Annotated[Path, typer.Argument(help="The path that `train` printed.")]
Key = Annotated[
    Path | None,
    option("Key file. Default: ADVKEY_KEY, ADVKEY_KEY_HEX, then the one that keygen made."),
]
Output = Annotated[
    Path | None, option("Write here, not in the artifacts folder.", "-o", "--output")
]
Artifacts = Annotated[
    Path | None,
    option("Folder of results and the cache. Default: ADVKEY_ARTIFACTS or ./artifacts."),
]
Force = Annotated[bool, flag("--force", "Ignore the cache, and let --output replace a result.")]
Device = Annotated[str | None, option("cpu, cuda or cuda:N. Default: CUDA if there is one.")]
Devices = Annotated[
    str | None,
    option("cpu, cuda or cuda:N, or a list that shares the jobs. Default: CUDA if there is one."),
]
Slurm = Annotated[bool, flag("--slurm", "Run members and shards as Slurm job arrays.")]
Partition = Annotated[str | None, option("With --slurm: the partition.")]
Minutes = Annotated[int | None, option("With --slurm: minutes for each job. Default: 240.")]
Gpus = Annotated[int, option("With --slurm: GPUs for each job.")]
Dataset = Annotated[Path | None, option("The dataset file, if it has moved.")]
TrustCode = Annotated[bool, flag("--trust-code", "Import the module:name that an artifact names.")]
Members = Annotated[int | None, option("Use only the first k members.")]
Seed = Annotated[int, option("Fixes every random choice that is not a secret.")]
Norm = Annotated[str | None, option("linf (the default), l2 or l0.")]
Eps = Annotated[
    str | None,
    option(
        "Budget on the 0–1 scale (0.3, 8/255), or pixels for l0. Default: the one that the model "
        "was trained for, or else its data set's."
    ),
]
