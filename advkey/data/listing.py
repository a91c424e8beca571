"""What the rows of one table say: each one's image, label and split."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from advkey.data.files import canonical, is_image, split_named, split_within, stem, walk
from advkey.data.tables import CsvTable, JsonLinesTable, Table, label_text, plain
from advkey.errors import AdvkeyError

if TYPE_CHECKING:
    from advkey.data.pictures import ImageLike


# The usual names of a column, the surest first.
_IMAGE_NAMES = (
    ["path"],
    ["filepath", "imagepath", "imgpath", "image", "img", "filename", "file", "imagename"],
    ["pixels"],
    ["imageid", "imgid", "idcode", "id"],
)
LABEL_NAMES = (
    ["label"],
    ["labels", "finelabel", "class", "classid", "classname", "category"],
    ["target", "diagnosis", "emotion", "breed", "species"],
)
_SPLIT_NAMES = (["split"], ["subset"])
_LOOSE_SPLIT_NAMES = ("set", "usage", "partition", "dataset")  # which may mean something else
_SPLIT_FLAGS = {
    "isvalid": ("train", "val"),
    "istest": ("train", "test"),
    "istrain": ("test", "train"),
}
_TRUTHS = {"0": 0, "false": 0, "1": 1, "true": 1}


@dataclass(frozen=True)
class Columns:
    """Those that the user named."""

    path: str | None = None
    label: str | None = None


class Listing:
    """`split` is the one that the file's name gives, if any."""

    def __init__(self, file: Path, split: str | None, columns: Columns) -> None:
        self.table, self._split, self._columns = _open_table(file), split, columns

    @cached_property
    def splits(self) -> list[str]:
        table = self.table
        if (name := table.find(*_SPLIT_NAMES)) and not self._split:
            return [_split_in(place, cell) for place, (cell,) in table.rows([name])]
        for name in table.header if self._split != "test" else ():
            word = plain(name)
            if word in (*_SPLIT_FLAGS, *_LOOSE_SPLIT_NAMES, "split", "subset"):
                cells = [label_text(cell).lower() for _, (cell,) in table.rows([name])]
                if word in _SPLIT_FLAGS and set(cells) <= _TRUTHS.keys():
                    return [_SPLIT_FLAGS[word][_TRUTHS[cell]] for cell in cells]
                if all(map(split_named, cells)):
                    return [_split_in(name, cell) for cell in cells]
        return [self._split or "train" for _ in table.rows(table.header[:1])]

    @cached_property
    def class_order(self) -> list[str]:
        return self.table.names_in(self._label_column or "")

    def labels(self) -> Iterator[tuple[str, str | None]]:
        """Each row's place and class. A table of test images may have no classes."""
        if (column := self._label_column) is not None:
            for place, (value,) in self.table.rows([column]):
                yield place, self._label(place, value)
        elif (one_hot := self._one_hot()) is not None:
            yield from one_hot
        elif set(self.splits) == {"test"}:
            yield from ((place, None) for place, _ in self.table.rows(self.table.header[:1]))
        else:
            raise self.table.lacks(self._columns.label or "label", " Name it with --label-column.")

    @cached_property
    def holds_images(self) -> bool:
        """In its own cells, and not as the names of files."""
        if self._pixel_columns:
            return True
        first = next(self.table.rows([self._image_column]))[1][0]
        if isinstance(first, dict):
            return first.get("bytes") is not None
        return isinstance(first, bytes) or plain(self._image_column) == "pixels"

    def images(self, rows: Container[int]) -> Iterator[tuple[str, ImageLike]]:
        """The place and the image of each of these rows, if it `holds_images`."""
        for row, (place, cells) in enumerate(
            self.table.rows(self._pixel_columns or [self._image_column])
        ):
            if row in rows:
                yield place, self._image(place, cells)

    def files(self) -> Iterator[tuple[str, list[str]]]:
        """Each row's place, and the files that it could mean. With none, the one that it names."""
        folder = str(self.table.file.parent)
        for row, (place, (cell,)) in enumerate(self.table.rows([self._image_column])):
            if (cell := cell.get("path") if isinstance(cell, dict) else cell) is None:
                raise AdvkeyError(
                    f"{place}: no {self._image_column}. Fill it in or remove the row."
                )
            # A list written on Windows has backslashes, and Windows reads slashes just as well.
            name = str(cell).replace("\\", "/")
            whole = os.path.normpath(os.path.join(folder, name))  # noqa: PTH118
            if os.path.isfile(whole):  # noqa: PTH113 (a `Path` costs more than the call)
                yield place, [whole]
            else:
                yield place, self._search(canonical(name), self.splits[row]) or [whole]

    def _search(self, name: str, split: str) -> list[str]:
        """Images beneath the table whose path ends so, with or without its suffix."""
        ending, inside = (
            "/" + name.removeprefix("./"),
            self._nearby.get(name.rpartition("/")[2], []),
        )
        found = [
            each
            for each in inside
            if ending in (each[1][-len(ending) :], stem(each[1])[-len(ending) :])
        ]
        own = [file for file, path in found if _split_of(path) == split]
        others = (
            file for file, path in found if not (self._reuses_ids and _split_of(path) == "test")
        )
        return own or list(others)

    @cached_property
    def _reuses_ids(self) -> bool:
        """Whether ids start again in a test folder, whose images must then stand in for none."""
        return any(
            len({_split_of(path) == "test" for _, path in alike}) > 1
            for alike in self._nearby.values()
        )

    @cached_property
    def _nearby(self) -> dict[str, list[tuple[str, str]]]:
        """By name, and by name without a suffix: each image, and its path from the table."""
        folder, nearby = self.table.file.parent, defaultdict(list)
        for file in filter(is_image, walk(folder)):
            path = "/" + canonical(os.path.relpath(file, folder).replace(os.sep, "/"))
            for name in (path, stem(path)):
                nearby[name.rpartition("/")[2]].append((file, path))
        return nearby

    @cached_property
    def _pixel_columns(self) -> list[str]:
        numbered = [c for c in self.table.header if re.fullmatch(r"pixel\d+|\d+x\d+", plain(c))]
        return numbered if len(numbered) > 1 and not self._columns.path else []

    @cached_property
    def _image_column(self) -> str:
        given = self._columns.path
        usual = (
            _IMAGE_NAMES
            if self.table.file.suffix.lower() != ".parquet"
            else (["image"], *_IMAGE_NAMES)
        )
        if (name := self.table.find(*([[given]] if given else usual))) is None:
            raise self.table.lacks(given or "path", " Name it with --path-column.")
        if not given and plain(name) in _IMAGE_NAMES[-1]:  # an id may only number the rows
            header = self.table.header
            _, cells = next(self.table.rows(header))
            files = [c for c, cell in zip(header, cells, strict=True) if is_image(str(cell))]
            if files and name not in files:
                raise AdvkeyError(
                    f"{self.table.file}: both '{name}' and '{files[0]}' could name the images. "
                    "Choose one with --path-column."
                )
        return name

    @cached_property
    def _label_column(self) -> str | None:
        given = self._columns.label
        return self.table.find(*([[given]] if given else LABEL_NAMES))

    def _label(self, place: str, value: object) -> str | None:
        if (names := self.class_order) and isinstance(value, int):
            # Hugging Face writes −1 for a label that is withheld.
            value = names[value] if 0 <= value < len(names) else None
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return None
        if not isinstance(value, int | float | str):
            raise AdvkeyError(
                f"{place}: '{self._label_column}' is not one class. Give each image one."
            )
        return label_text(value) or None

    def _one_hot(self) -> list[tuple[str, str | None]] | None:
        """If every other column holds only 0 and 1, each is a class."""
        taken = (*_SPLIT_FLAGS, *_LOOSE_SPLIT_NAMES, "split", "subset", "", "unnamed0")
        images = self._pixel_columns or [self._image_column]
        classes = [c for c in self.table.header if c not in images and plain(c) not in taken]
        if self._columns.label or len(classes) < 2:
            return None
        rows = []
        for place, cells in self.table.rows(classes):
            marks = [_TRUTHS.get(label_text(cell).lower()) for cell in cells]
            if None in marks:
                return None
            rows.append((place, [name for name, mark in zip(classes, marks, strict=True) if mark]))
        for place, marked in rows:
            if len(marked) > 1:
                raise AdvkeyError(
                    f"{place}: both '{marked[0]}' and '{marked[1]}' are marked. Give each image "
                    "one class, or choose a column with --label-column."
                )
        return [(place, label_text(marked[0]) if marked else None) for place, marked in rows]

    def _image(self, place: str, cells: list[Any]) -> ImageLike:
        first = cells[0].get("bytes") if isinstance(cells[0], dict) else cells[0]
        if isinstance(first, bytes):
            return first
        pixels = (
            cells if self._pixel_columns else first.split() if isinstance(first, str) else first
        )
        if not isinstance(pixels, list):
            raise AdvkeyError(f"{place}: '{self._image_column}' does not hold an image.")
        return _square_picture(place, pixels)


def _open_table(file: Path) -> Table:
    if file.suffix.lower() == ".parquet":
        from advkey.data.parquet_table import ParquetTable

        return ParquetTable(file)
    return JsonLinesTable(file) if file.suffix.lower() == ".jsonl" else CsvTable(file)


def _split_of(path: str) -> str | None:
    return split_within(path.rpartition("/")[0])


def _split_in(place: str, cell: object) -> str:
    if split := split_named(str(cell)):
        return split
    raise AdvkeyError(f"{place}: '{cell or ''}' is no split. Use train, val or test.")


def _square_picture(place: str, cells: list[Any]) -> ImageLike:
    import numpy as np
    from PIL import Image

    side = math.isqrt(len(cells))
    try:
        values = np.array(cells, float).reshape(side, side)
        if side and np.isin(values, np.arange(256)).all():
            return Image.fromarray(values.astype(np.uint8))
    except ValueError, TypeError:
        pass
    raise AdvkeyError(
        f"{place}: its {len(cells):,} pixels are not a square grey image of whole numbers from 0 "
        "to 255. Save other images in an .npz file."
    )
