"""A module a format. Only `read` may import numpy and the like: a cache hit never calls it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from advkey.data.contents import Contents
from advkey.data.formats import cifar, class_folders, csv_list, gtsrb, idx, npz, parquet


class Format(Protocol):
    def matches(self, path: Path) -> bool:
        """Whether this file or folder is in the format, judging by names alone."""

    def files(self, path: Path) -> Sequence[str | Path]:
        """Every file that `read` depends on."""

    def read(self, path: Path) -> Contents: ...


# The first match wins, so the least particular comes last.
FORMATS: tuple[Format, ...] = (
    gtsrb,
    idx,
    cifar,
    npz,
    parquet,
    csv_list,
    class_folders,
)


def format_of(path: Path) -> Format | None:
    return next((candidate for candidate in FORMATS if candidate.matches(path)), None)
