"""CIFAR's binary batches: records of one or two label bytes, then 3×32×32 pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

from advkey.data.contents import Contents, Part
from advkey.data.files import read_text, reading
from advkey.data.limits import check_count
from advkey.errors import AdvkeyError

if TYPE_CHECKING:
    from advkey.data.images import Pixels

_SHAPE = (3, 32, 32)


@dataclass(frozen=True)
class _Edition:
    train: str
    test: str
    names: str
    label_bytes: int
    """The last of them is the class; CIFAR-100 puts a coarser one before it."""


_EDITIONS = (
    _Edition("data_batch_*.bin", "test_batch.bin", "batches.meta.txt", label_bytes=1),
    _Edition("train.bin", "test.bin", "fine_label_names.txt", label_bytes=2),
)


def matches(path: Path) -> bool:
    return bool(_editions(path))


def files(path: Path) -> list[Path]:
    edition = _editions(path)[0]
    patterns = (edition.train, edition.test, edition.names)
    return [file for pattern in patterns for file in sorted(path.glob(pattern))]


def read(path: Path) -> Contents:
    edition, *others = _editions(path)
    if others:
        raise AdvkeyError(f"{path} has both CIFAR-10 and CIFAR-100 batches. Keep one in a folder.")
    names = [str(number) for number in range(256)]
    if (path / edition.names).exists():
        names = list(filter(None, map(str.strip, read_text(path / edition.names).splitlines())))
    parts = {
        split: _part(batches, edition, names)
        for split, pattern in (("train", edition.train), ("test", edition.test))
        if (batches := sorted(path.glob(pattern)))
    }
    return Contents(parts, class_order=names)


def _editions(path: Path) -> list[_Edition]:
    return [edition for edition in _EDITIONS if path.is_dir() and any(path.glob(edition.train))]


def _part(batches: list[Path], edition: _Edition, names: list[str]) -> Part:
    from advkey.data.image_arrays import ImageArray

    labels: list[str] = []
    for batch in batches:
        for records in _records(batch, edition):
            numbers = records[:, edition.label_bytes - 1].tolist()
            if max(numbers) >= len(names):
                raise AdvkeyError(
                    f"{batch} has label {max(numbers)}, but {edition.names} names only "
                    f"{len(names)} classes. Restore whichever is damaged."
                )
            labels += [names[number] for number in numbers]

    def blocks() -> Iterator[Pixels]:
        for batch in batches:
            for records in _records(batch, edition):
                yield records[:, edition.label_bytes :].reshape(-1, *_SHAPE)

    return Part(ImageArray(_SHAPE, blocks), labels)


def _records(batch: Path, edition: _Edition) -> Iterator[Pixels]:
    import numpy as np

    from advkey.data.image_arrays import read_rows

    length = edition.label_bytes + prod(_SHAPE)
    with reading(batch, EOFError), batch.open("rb") as stream:
        count, extra = divmod(batch.stat().st_size, length)
        if extra:
            raise EOFError(f"it is not a whole number of CIFAR's {length:,}-byte records")
        check_count(batch, count)
        yield from read_rows(stream, (count, length), np.dtype(np.uint8))
