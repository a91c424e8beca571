"""Parquet with an image column, as Hugging Face stores it: a file, or a folder of shards."""

from collections import defaultdict
from pathlib import Path

from advkey.data.contents import Contents, Part
from advkey.data.files import split_named, split_within, subfolders
from advkey.errors import AdvkeyError


def matches(path: Path) -> bool:
    return bool(files(path))


def files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".parquet" else []
    inner = [f for f in subfolders(path) if f.name == "data" or split_named(f.name)]
    return [file for folder in (path, *inner) for file in sorted(folder.glob("[!.]*.parquet"))]


def read(path: Path) -> Contents:
    from advkey.data.image_columns import ImageColumn, Shard

    splits = {file: _split(path, file) for file in files(path)}
    if any(splits.values()) and not all(splits.values()):
        unnamed = next(file for file, split in splits.items() if not split)
        raise AdvkeyError(
            f"It is unclear which split {unnamed} belongs to. "
            "Start its name with train, val or test, or move it away."
        )
    shards: defaultdict[str, list[Shard]] = defaultdict(list)
    for file, split in splits.items():
        shards[split or "train"].append(Shard(file))
    tables = {split: ImageColumn(members) for split, members in shards.items()}
    parts = {split: Part(own, own.labels(), column=own.column) for split, own in tables.items()}
    return Contents(parts, class_order=next(iter(shards.values()))[0].class_names)


def _split(path: Path, file: Path) -> str | None:
    """By its name or its folder's. A file given alone is the whole data set, whatever its name."""
    return split_within(str(file.relative_to(path)))
