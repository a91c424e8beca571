"""A CSV file of paths and labels, with an optional split column; or a folder with `train.csv`."""

import os
from collections import defaultdict
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from advkey.data.contents import Contents, Part
from advkey.data.files import files_in, split_named
from advkey.data.formats.class_folders import split_folders
from advkey.data.tables import IMAGE_COLUMNS, LABEL_COLUMNS, SPLIT_COLUMNS, Table, label_text
from advkey.errors import AdvkeyError

_SUFFIXES = (".csv", ".tsv")


class _Row(NamedTuple):
    line: int
    image: str
    label: str
    split: str
    table: Table


def matches(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in _SUFFIXES
    has_train_list = any(split_named(file.stem) == "train" for file in _lists(path))
    return has_train_list and not split_folders(path)


def files(path: Path) -> list[str]:
    lists = _lists(path)
    return [*map(str, lists), *(image for file in lists for image in _images(Table(file)))]


def read(path: Path) -> Contents:
    from advkey.data.image_files import ImageFiles

    by_split: defaultdict[str, list[_Row]] = defaultdict(list)
    seen: dict[str, str] = {}
    for file in _lists(path):
        for row in _rows(Table(file), split_named(file.stem) if path.is_dir() else None):
            place = f"{file}, line {row.line}"
            if not os.path.isfile(row.image):  # noqa: PTH113 (a `Path` costs more than the call)
                raise AdvkeyError(
                    f"{place}: there is no file {row.image}. "
                    "Give paths in full, or relative to the CSV file's folder."
                )
            if seen.setdefault(row.image, place) != place:
                raise AdvkeyError(
                    f"{place}: {row.image} is already listed at {seen[row.image]}. Keep one row."
                )
            by_split[row.split].append(row)
    parts = {}
    for split, rows in by_split.items():
        images, labels = ImageFiles([row.image for row in rows]), [row.label for row in rows]
        parts[split] = Part(images, labels, column=partial(_cells, rows))
    return Contents(parts)


def _cells(rows: list[_Row], name: str) -> list[str]:
    tables = dict.fromkeys(row.table for row in rows)
    cells = {table: dict(zip(table.rows, table.column([name]), strict=True)) for table in tables}
    return [label_text(cells[row.table][row.line]) for row in rows]


def _lists(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [f for f in files_in(path) if f.suffix.lower() in _SUFFIXES and split_named(f.stem)]


def _images(table: Table) -> list[str]:
    folder = str(table.file.parent)
    # A list written on Windows has backslashes, and Windows reads slashes just as well.
    cells = (cell.replace("\\", "/") for cell in table.column(IMAGE_COLUMNS))
    return [os.path.normpath(os.path.join(folder, cell)) for cell in cells]  # noqa: PTH118


def _rows(table: Table, split: str | None) -> list[_Row]:
    images, labels = _images(table), map(label_text, table.column(LABEL_COLUMNS))
    splits = [split or "train"] * len(table.rows)
    if table.has(SPLIT_COLUMNS):
        cells = zip(table.rows, table.column(SPLIT_COLUMNS), strict=True)
        splits = [_split(table, line, cell) for line, cell in cells]
    return list(map(_Row, table.rows, images, labels, splits, repeat(table)))


def _split(table: Table, line: int, cell: str) -> str:
    if split := split_named(cell):
        return split
    raise AdvkeyError(f"{table.file}, line {line}: '{cell}' is no split. Use train, val or test.")
