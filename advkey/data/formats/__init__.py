"""A module a format. Only `read` may import numpy and the like: a cache hit never calls it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from advkey.data.contents import Contents
from advkey.registry import Registry


class Format(Protocol):
    def matches(self, path: Path) -> bool:
        """Whether this file or folder is in the format, judging by names alone."""

    def files(self, path: Path) -> Sequence[str | Path]:
        """Every file that `read` depends on."""

    def read(self, path: Path) -> Contents: ...


# The first match wins. Class folders would match nearly any folder, so they come last of all.
_NAMES = ("gtsrb", "idx", "cifar", "npz", "lists", "class_folders")
_PATHS = {name: f"advkey.data.formats.{name}" for name in _NAMES}
DATA_FORMATS = Registry("format", _PATHS | {"lists": "advkey.data.formats.lists:LISTS"})


def format_of(path: Path) -> Format | None:
    def names() -> Iterator[str]:
        yield from _NAMES[:-1]
        yield from DATA_FORMATS.names()[len(_NAMES) :]
        yield _NAMES[-1]

    return next((found for found in map(DATA_FORMATS.load, names()) if found.matches(path)), None)
