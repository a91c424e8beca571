from pathlib import Path
from typing import Annotated

import typer

import advkey
from advkey.cli.options import Artifacts, Force, Key, Output, flag, option
from advkey.cli.output import print_path
from advkey.defenses import DEFENSES


def encode_dataset(
    source: Annotated[
        str,
        typer.Argument(
            help="mnist-sample, mnist, fashion-mnist, cifar10, cifar100, gtsrb, imagenette, "
            "or your own folder, .npz, .csv or .parquet."
        ),
    ],
    defense: Annotated[str, option(f"{', '.join(DEFENSES)}.")] = "pseudorandom",
    members: Annotated[int | None, option("Networks in the ensemble. Default: 3; plain 1.")] = None,
    transform: Annotated[
        str | None,
        option(
            "Your own module:Class, or for diversified BASIS/OPERATOR[/REGION], several "
            "separated by commas. Default: dct/flip/bands."
        ),
    ] = None,
    hash: Annotated[
        str | None, option("hmac-sha256, hmac-sha512, or the paper's sha256 or sha512.")
    ] = None,
    code_bits: Annotated[int | None, option("Bits in each multi-bit label.")] = None,
    code_weight: Annotated[int | None, option("Bits set in each label; 0 allows any.")] = None,
    size: Annotated[str | None, option("Resize images to N or HxW.")] = None,
    group_column: Annotated[
        str | None, option("Keep rows that agree in this column, such as a patient, in one split.")
    ] = None,
    dense: Annotated[bool, flag("--dense", "Also store the expanded bytes: 32× a member.")] = False,
    unkeyed: Annotated[bool, flag("--unkeyed", "Build the twin that has no transform.")] = False,
    context: Annotated[
        str | None, option("What sub-keys are derived for. Default: the data's digest and defense.")
    ] = None,
    key: Key = None,
    data: Annotated[Path | None, option("Folder in which data sets by name are kept.")] = None,
    output: Output = None,
    artifacts: Artifacts = None,
    force: Force = False,
) -> None:
    """Import images, and draw each member's transform and labels from the key.

    \b
    Example:
      data=$(advkey encode-dataset mnist-sample --defense pseudorandom --members 3)
    """
    print_path(advkey.encode_dataset(**locals()))
