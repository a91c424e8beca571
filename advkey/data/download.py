"""Fetching a data set through torchvision, into a folder that is whole or absent."""

import shutil
import sys
from contextlib import redirect_stdout
from http.client import HTTPException
from pathlib import Path

from advkey.console import note
from advkey.data.catalog import CATALOG
from advkey.errors import AdvkeyError

UNPACKED = "unpacked"
_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".zip")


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
