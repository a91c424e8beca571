"""From a name or a path to the files behind it, with the standard library alone."""

import os
import sys
import time
from dataclasses import dataclass
from difflib import get_close_matches
from hashlib import sha256
from pathlib import Path

from advkey.data.catalog import CATALOG, UNPACKED, download
from advkey.data.files import reading, require_regular
from advkey.data.folder_layout import split_folders, unwrapped
from advkey.data.formats import Format, class_folders, format_of
from advkey.data.formats.lists import Lists
from advkey.data.listing import Columns
from advkey.errors import AdvkeyError, refuse_pasted_key

SAMPLE = "mnist-sample"
NAMES = (SAMPLE, *CATALOG)

_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst", ".7z", ".rar")
_NO_TABLE = (
    "--path-column and --label-column are for a CSV, JSON Lines or parquet file, and {} has none."
)


@dataclass(frozen=True)
class Source:
    name: str
    path: Path
    format: Format
    known_set: str | None = None
    """The data set that was asked for by name."""

    def stamp(self) -> str:
        """A digest that changes whenever a file that the import reads does, and reads no image."""
        lines, changed = [self.known_set or ""], 0
        for file in self.format.files(self.path):
            try:
                status = os.stat(file)  # noqa: PTH116 (a `Path` costs more than the call)
            except OSError, ValueError:
                continue  # The import will say what is wrong with it, and knows more about why.
            require_regular(file, status)
            lines.append(f"{file}\0{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
            changed = max(changed, status.st_ctime_ns)
        _outlast_tick(changed)
        return sha256("\0".join(lines).encode(errors="backslashreplace")).hexdigest()


def _outlast_tick(changed_ns: int) -> None:
    """Until the file system's clock moves on, a further change would leave the same times."""
    tick = 0.02 if changed_ns % 10**9 else 2.0  # whole seconds betray a coarse clock
    if 0 <= (age := time.time() - changed_ns / 1e9) < tick:
        time.sleep(tick - age)


def locate(source: str, data_dir: Path | None, columns: Columns | None = None) -> Source:
    """Find a data set by name, downloading it if need be, or by path. A name wins over a path."""
    for given in (source, data_dir):
        refuse_pasted_key(given)
    if columns and source in NAMES:
        raise AdvkeyError(_NO_TABLE.format(source))
    if source == SAMPLE:
        return _at(Path(__file__).with_name("sample"), SAMPLE)
    if source in CATALOG:
        return _named(source, _absolute(data_dir or default_data_dir()))
    path = _absolute(Path(source))
    with reading(path):
        if source and path.exists():
            return _at(path, path.name if path.is_dir() else path.stem, columns)
    nearest = get_close_matches(source.lower(), NAMES, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"The names are {', '.join(NAMES)}."
    raise AdvkeyError(f"'{source}' is neither a file, a folder nor a data set's name. {hint}")


def _absolute(path: Path) -> Path:
    # Not `resolve`: a link's own name and folder say what it is and where its images are.
    return Path(os.path.abspath(path.expanduser()))  # noqa: PTH100


def _at(path: Path, name: str, columns: Columns | None = None) -> Source:
    if path.is_file() and path.name.lower().endswith(_ARCHIVES):
        raise AdvkeyError(f"{path} is an archive: unpack it, and pass the folder.")
    found = Lists(columns) if columns else format_of(path)
    if found is class_folders or columns:  # any other format knows its own folders
        path = unwrapped(path)
        found = found if columns else format_of(path)
    if found and found.matches(path):
        return Source(name, path, found)
    raise AdvkeyError(
        _NO_TABLE.format(path)
        if columns
        else f"{path} is not in a layout that advkey reads. Pass a folder with a subfolder a "
        "class, a .csv, .jsonl, .parquet or .npz file, or a folder of IDX files, CIFAR's binary "
        "batches (not the Python ones, which are pickles) or GTSRB."
    )


def _named(name: str, data_dir: Path) -> Source:
    with reading(data_dir):
        if found := kept_copy(name, data_dir):
            return found
    download(name, data_dir / name)
    if found := kept_copy(name, data_dir):
        return found
    raise AdvkeyError(f"{data_dir / name / UNPACKED} is incomplete. Delete it and try again.")


def kept_copy(name: str, data_dir: Path) -> Source | None:
    for root in (data_dir / name / UNPACKED, data_dir / name, data_dir):
        for folder in (*(root / inner for inner in CATALOG[name].folders), root):
            found = format_of(folder)
            # Any folder of folders looks like classes, a store of other data sets included.
            if found and (found is not class_folders or split_folders(folder)):
                return Source(name, folder, found, name)
    return None


def default_data_dir() -> Path:
    variable, fallback = {
        "win32": ("LOCALAPPDATA", "~/AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "~/Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", "~/.cache"))
    return Path(os.environ.get(variable) or fallback, "advkey", "data")
