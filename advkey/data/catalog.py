"""The data sets that go by name, and fetching one into a folder that is whole or absent."""

import shutil
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from advkey.console import note
from advkey.errors import AdvkeyError

UNPACKED = "unpacked"
_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".zip")


@dataclass(frozen=True)
class Publication:
    url: str
    checksums: dict[str, str]
    """The MD5 of each file under `url`."""
    folders: tuple[str, ...]
    """Where the set lies once unpacked, or as torchvision keeps it."""


CATALOG = {
    "mnist": Publication(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
        ("MNIST/raw",),
    ),
    "fashion-mnist": Publication(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
        ("FashionMNIST/raw",),
    ),
    # The binary batches, because the ones that torchvision's own class fetches are pickles.
    "cifar10": Publication(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
        ("cifar-10-batches-bin",),
    ),
    "cifar100": Publication(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-100-binary.tar.gz": "03b5dce01913d631647c71ecec9e9cb8"},
        ("cifar-100-binary",),
    ),
    # The final training set, as in the paper; torchvision's own class fetches a smaller one.
    "gtsrb": Publication(
        "https://sid.erda.dk/public/archives/daaeac0d7ce1152aea9b61d9f1e19370/",
        {
            "GTSRB_Final_Training_Images.zip": "f33fd80ac59bff73c82d25ab499e03a3",
            "GTSRB_Final_Test_Images.zip": "c7e4e6327067d32654124b0fe9e82185",
            "GTSRB_Final_Test_GT.zip": "fe31e9c9270bbcd7b84b7f21a9d9d9e5",
        },
        (),
    ),
    "imagenette": Publication(
        "https://s3.amazonaws.com/fast-ai-imageclas/",
        {"imagenette2-320.tgz": "3df6f0d01a2c9592104656642f5e78a3"},
        ("imagenette2-320", "imagenette2", "imagenette2-160"),
    ),
}


def download(name: str, folder: Path) -> None:
    """Fill `folder/unpacked`, from the published files in `folder` and the network for the rest."""
    from filelock import FileLock
    from torchvision.datasets.utils import extract_archive

    # A later try finds the files that had arrived here, and does not fetch them again.
    scratch = folder / ".partial"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if (folder / UNPACKED).exists():
                return
            files = [_obtain(name, file, folder, scratch) for file in CATALOG[name].checksums]
            (scratch / UNPACKED).mkdir(parents=True, exist_ok=True)
            for file in files:
                unpack = extract_archive if file.name.endswith(_ARCHIVE_SUFFIXES) else shutil.copy
                unpack(file, scratch / UNPACKED)
            (scratch / UNPACKED).rename(folder / UNPACKED)
            shutil.rmtree(scratch)
    except OSError as error:
        raise AdvkeyError(
            f"Cannot store {name} in {folder}: {error.strerror}. Point --data at another folder."
        ) from error


def _obtain(name: str, file: str, folder: Path, scratch: Path) -> Path:
    from torchvision.datasets.utils import check_integrity, download_url

    published = CATALOG[name]
    if (folder / file).exists():
        if not check_integrity(folder / file, published.checksums[file]):
            raise AdvkeyError(
                f"{folder / file} does not match its published checksum. "
                f"Delete it, or replace it with {published.url}{file}"
            )
        return folder / file
    note(f"Downloading {published.url}{file}")
    try:
        with redirect_stdout(sys.stderr):
            download_url(published.url + file, scratch, file, published.checksums[file])
    except (OSError, HTTPException, RuntimeError) as error:
        raise AdvkeyError(
            f"Cannot download {name}: {error}. Get {', '.join(published.checksums)} from "
            f"{published.url} and put them in {folder}, or point --data at a copy that you have."
        ) from error
    return scratch / file
