from typing import Annotated

import advkey
from advkey.attacks.catalogue import ATTACKS
from advkey.attacks.levels import LEVELS
from advkey.attacks.plan import FULL_QUERIES
from advkey.cli import options
from advkey.cli.options import flag, option
from advkey.cli.output import print_path


def attack(
    model: options.ModelPath,
    attack: Annotated[
        list[str] | None,
        option(f"Run this, not the audit: {', '.join(ATTACKS)}, or art:ClassName. Repeatable."),
    ] = None,
    knows: Annotated[
        list[str] | None, option(f"{', '.join(LEVELS)}. Repeatable. Default: all.")
    ] = None,
    norm: options.Norm = None,
    eps: options.Eps = None,
    samples: Annotated[int | None, option("Test images. Default: 1,000; 200 if quick.")] = None,
    queries: Annotated[
        int, option("Queries that one attack may spend on one image.")
    ] = FULL_QUERIES,
    members: options.Members = None,
    quick: Annotated[bool, flag("--quick", "A cut-down audit, marked as partial.")] = False,
    oblivious: Annotated[
        bool, flag("--oblivious", "Aim --attack at a baseline's network, ignoring its detector.")
    ] = False,
    seed: options.Seed = 0,
    key: options.Key = None,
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
    """Make adversarial images. With no options, run the whole audit.

    \b
    Example:
      attack=$(advkey attack "$model" --eps 0.3 --samples 200)
    """
    print_path(advkey.attack(**locals()))
