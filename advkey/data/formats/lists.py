"""Tables with a row an image: CSV, JSON Lines or parquet. One file, or a folder with several."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from advkey.data.contents import Contents, Images, Part
from advkey.data.files import TABLE_SUFFIXES, files_in, split_named, split_within, subfolders
from advkey.data.folder_layout import has_classes, note_unlabelled, split_folders
from advkey.data.listing import Columns, Listing
from advkey.errors import AdvkeyError

if TYPE_CHECKING:
    from advkey.data.pictures import ImageLike


class _Row(NamedTuple):
    listing: Listing
    number: int
    place: str
    label: str | None


@dataclass(frozen=True)
class Lists:
    columns: Columns = field(default_factory=Columns)

    def matches(self, path: Path) -> bool:
        tables = _tables(path)
        if not tables or not path.is_dir() or self.columns != Columns():
            return bool(tables)
        # Class folders come first, unless the tables hold the images or are named outright.
        if tables[0].suffix.lower() == ".parquet" and tables[0].stem != "metadata":
            return True
        is_named = any(file.parent == path and split_named(file.stem) == "train" for file in tables)
        return not has_classes(path) or (is_named and not split_folders(path))

    def files(self, path: Path) -> list[str]:
        listings = self._listings(path)
        named = (each.files() for each in listings if not each.holds_images)
        images = (file for rows in named for _, files in rows for file in files)
        return [*(str(each.table.file) for each in listings), *images]

    def read(self, path: Path) -> Contents:
        listings, by_split = self._listings(path), defaultdict(list)
        for listing in listings:
            for number, (split, row) in enumerate(
                zip(listing.splits, listing.labels(), strict=True)
            ):
                by_split[split].append(_Row(listing, number, *row))
        withheld = {None, "-1"} - {row.label for row in by_split.get("train", ()) if row.label}
        if "test" in by_split and {row.label for row in by_split["test"]} <= withheld:
            note_unlabelled(f"the test split of {by_split.pop('test')[0].listing.table.file}")
        elif "test" not in by_split and path.is_dir():
            for folder in subfolders(path):
                if split_within(folder.name) == "test":
                    note_unlabelled(folder)
        every = [row for rows in by_split.values() for row in rows]
        if blank := next((row for row in every if row.label is None), None):
            raise AdvkeyError(f"{blank.place}: no label. Fill it in or remove the row.")
        files = _files([row for row in every if not row.listing.holds_images])
        parts = {
            split: Part(
                _images(rows, files), [str(row.label) for row in rows], column=partial(_cells, rows)
            )
            for split, rows in by_split.items()
        }
        return Contents(parts, class_order=listings[0].class_order)

    def _listings(self, path: Path) -> list[Listing]:
        """A file that is given alone is the whole data set, whatever its name."""
        splits = {file: split_within(str(file.relative_to(path))) for file in _tables(path)}
        if path.is_dir():
            _require_one_set(path, splits)
        return [Listing(file, split, self.columns) for file, split in splits.items()]


LISTS = Lists()


def _tables(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix.lower() in TABLE_SUFFIXES else []

    def tables_in(*folders: Path) -> list[Path]:
        found = (file for folder in folders for file in files_in(folder))
        return [
            f
            for f in found
            if f.suffix.lower() in TABLE_SUFFIXES and "submission" not in f.stem.lower()
        ]

    # The Hub keeps shards under data/, a configuration's name, a split's, or the last two.
    inner = subfolders(path)
    near = tables_in(
        path, *inner, *(f for top in inner for f in subfolders(top) if split_named(f.name))
    )
    if shards := [file for file in near if file.suffix.lower() == ".parquet"]:
        return shards
    top = [file for file in near if file.parent == path]
    for naming in (split_named, split_within):
        if any(naming(file.stem) == "train" for file in top):
            return [file for file in top if naming(file.stem)]
    return [f for f in near if f.parent != path and split_within(f.parent.name)] or top


def _require_one_set(path: Path, splits: dict[Path, str | None]) -> None:
    if any(splits.values()) and (unnamed := [file for file, split in splits.items() if not split]):
        raise AdvkeyError(
            f"It is unclear which split {unnamed[0]} belongs to. "
            "Start its name with train, val or test, or move it away."
        )
    first: dict[str | None, Path] = {}
    for file, split in splits.items():
        other = first.setdefault(split, file)
        if other != file and (other.parent != file.parent or file.suffix.lower() != ".parquet"):
            raise AdvkeyError(
                f"Both {other} and {file} could list the {split or 'train'} images. "
                "Pass the one that you mean, or its folder."
            )
        if shard := re.search(r"(\d{1,6})-of-(\d{1,6})(?!\d)", file.name):
            _require_shards(file, shard, list(splits))


def _require_shards(file: Path, shard: re.Match[str], files: list[Path]) -> None:
    prefix = file.name[: shard.start()]
    pattern = re.compile(rf"{re.escape(prefix)}(\d+)-of-{shard[2]}")
    found = {int(m[1]) for f in files if f.parent == file.parent and (m := pattern.match(f.name))}
    start = int(int(shard[2]) in found)  # some count from 1
    if missing := set(range(start, start + int(shard[2]))) - found:
        name = f"{prefix}{min(missing):0{len(shard[1])}}-of-{shard[2]}"
        raise AdvkeyError(f"{file.parent} lacks the shard {name}. Finish the download.")


def _files(rows: list[_Row]) -> dict[str, str]:
    """The file of each row, by its place."""
    options = {
        p: files for each in dict.fromkeys(r.listing for r in rows) for p, files in each.files()
    }
    seen: dict[str, str] = {}
    for place in (row.place for row in rows):
        file, *others = options[place]
        if others:
            raise AdvkeyError(f"{place}: both {file} and {others[0]} fit. Give the whole path.")
        if not os.path.isfile(file):  # noqa: PTH113 (a `Path` costs more than the call)
            raise AdvkeyError(
                f"{place}: there is no file {file}. Give paths in full, or relative to the "
                "table's folder, or name their column with --path-column."
            )
        if seen.setdefault(file, place) != place:
            raise AdvkeyError(f"{place}: {file} is already listed at {seen[file]}. Keep one row.")
    return {place: file for file, place in seen.items()}


def _images(rows: list[_Row], files: dict[str, str]) -> Images:
    from advkey.data.image_files import EncodedImages, ImageFiles

    if all(row.place in files for row in rows):
        return ImageFiles([files[row.place] for row in rows])

    def at(wanted: Sequence[int]) -> Iterator[tuple[str, ImageLike]]:
        numbers: defaultdict[Listing, set[int]] = defaultdict(set)
        for row in map(rows.__getitem__, wanted):
            numbers[row.listing].add(row.number)
        return (image for listing, own in numbers.items() for image in listing.images(own))

    return EncodedImages(len(rows), at)


def _cells(rows: list[_Row], name: str) -> list[str]:
    cells = {each: each.table.column([name]) for each in dict.fromkeys(r.listing for r in rows)}
    return [cells[row.listing][row.number] for row in rows]
