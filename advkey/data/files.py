"""Finding files, with the standard library alone, in the same order on every machine."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from unicodedata import normalize

from advkey.console import note
from advkey.errors import AdvkeyError

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".webp", ".avif"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm"),
)
# Images all the same, so that leaving them out would lose data.
UNDECODED_SUFFIXES = (
    *(
        ".heic",
        ".heif",
        ".jxl",
        ".jp2",
        ".exr",
        ".psd",
        ".tga",
        ".dcm",
        ".dicom",
        ".nii",
        ".nii.gz",
    ),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
)
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".txt")
_SYSTEM_LITTER = {"__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"}
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "publictest"), "val"),
    **dict.fromkeys(("test", "testing", "t10k", "privatetest"), "test"),
}


class Unreadable(AdvkeyError):
    """One file's fault."""


class Unusable(ValueError):
    """Why a sound file cannot be taken, and what to do. `reading` adds its name."""


@contextmanager
def reading(name: object, *damage: type[Exception]) -> Iterator[None]:
    """Report a system error, or one of a decoder's `damage` errors, as a fault of that file."""
    faults: tuple[type[Exception], ...] = (OSError, *damage)
    try:
        yield
    except faults as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        advice = "" if isinstance(error, Unusable) else ". Restore or remove it"
        raise Unreadable(
            f"Cannot read {name}: {cause.rstrip('.') or 'it is damaged'}{advice}."
        ) from error


def require_regular(file: str | Path, status: os.stat_result) -> None:
    """Opening a named pipe or a device would wait for ever."""
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise AdvkeyError(f"{file} is a pipe, a socket or a device, and not a file. Remove it.")


@contextmanager
def text_file(file: Path, *damage: type[Exception]) -> Iterator[IO[str]]:
    with reading(file, *damage):
        require_regular(file, file.stat())
        try:
            with file.open(encoding="utf-8-sig") as lines:
                yield lines
        except UnicodeDecodeError:
            raise AdvkeyError(f"{file} is not UTF-8 text. Save it again as UTF-8.") from None


def read_text(file: Path) -> str:
    with text_file(file) as text:
        return text.read()


def canonical(name: str) -> str:
    """One spelling of a name: macOS stores accents apart from their letters, others do not."""
    return normalize("NFC", name)


def split_named(word: str) -> str | None:
    return _SPLIT_WORDS.get(word.lower())


def split_within(name: str) -> str | None:
    """The split that a name such as `x_train`, `trainset` or `test-00000-of-00002` belongs to."""
    words = re.findall("[a-z]+(?:10k)?", name.lower())
    bare = (re.sub("(data)?(set)?$|im(age|g)s?$", "", word, count=1) for word in words)
    return next(filter(None, map(split_named, bare)), None)


def _visible_entries(folder: str | Path) -> list[os.DirEntry[str]]:
    with reading(folder), os.scandir(folder) as entries:
        visible = [e for e in entries if e.name[0] != "." and e.name not in _SYSTEM_LITTER]
    return sorted(visible, key=lambda entry: canonical(entry.name))


def subfolders(path: Path) -> list[Path]:
    return [Path(e) for e in _visible_entries(path) if e.is_dir()] if path.is_dir() else []


def files_in(path: Path) -> list[Path]:
    return [Path(e) for e in _visible_entries(path) if not e.is_dir()] if path.is_dir() else []


def walk(folder: str | Path, ancestors: tuple[str, ...] = ()) -> list[str]:
    """Every visible file under `folder`. Strings, as 60,000 `Path`s would slow a cache hit."""
    real = os.path.realpath(folder)
    if real in ancestors:
        raise AdvkeyError(f"{folder} links back to a folder that holds it. Remove the link.")
    found = []
    for entry in _visible_entries(folder):
        if entry.is_dir():
            found += walk(entry.path, (*ancestors, real))
        else:
            found.append(entry.path)
    return found


def is_image(file: str) -> bool:
    return file.lower().endswith(IMAGE_SUFFIXES + UNDECODED_SUFFIXES)


def stem(file: str) -> str:
    """Without its suffix, but with its folder."""
    return file.rpartition(".")[0]


def images_among(files: Iterable[str], others: list[str]) -> list[str]:
    """Return the images, and add the rest to `others` so that they can be reported.

    A camera's raw file beside its JPEG is one of the rest.
    """
    decodable = {file: file.lower().endswith(IMAGE_SUFFIXES) for file in files}
    stems = set() if all(decodable.values()) else {stem(f) for f, can in decodable.items() if can}
    images: list[str] = []
    for file, can in decodable.items():
        (images if can or (is_image(file) and stem(file) not in stems) else others).append(file)
    return images


def some_of(names: Sequence[object], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def note_skipped(what: str, names: Sequence[object]) -> None:
    if names:
        note(f"Skipped {what}: {some_of(names)}.")
