"""MNIST's IDX files, gzipped or not: one of images and one of labels for each split."""

import gzip
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from advkey.data.contents import Contents, Part
from advkey.data.files import files_in, reading, split_within
from advkey.data.limits import check_count, check_source_size
from advkey.errors import AdvkeyError

if TYPE_CHECKING:
    from advkey.data.images import Pixels

_NAME = re.compile(r"(.*)(images|labels)[-._]idx\d[-._]ubyte(\.gz)?", re.IGNORECASE)
_UNSIGNED_BYTES = b"\0\0\x08"
_BEST_GZIP_RATIO = 1032


def matches(path: Path) -> bool:
    return bool(files(path))


def files(path: Path) -> list[Path]:
    return list(_by_role(path).values())


def read(path: Path) -> Contents:
    found = _by_role(path)
    parts = {}
    for prefix in dict.fromkeys(prefix for prefix, _ in found):
        images, labels = found.get((prefix, "images")), found.get((prefix, "labels"))
        if not (images and labels):
            missing = "labels" if images else "images"
            raise AdvkeyError(f"{images or labels} has no file of {missing} beside it. Add it.")
        split = split_within(prefix) or "train"
        if split in parts:
            raise AdvkeyError(
                f"{images} is a second set of {split} images. Keep one data set in a folder."
            )
        parts[split] = _part(images, labels)
    return Contents(parts)


def _by_role(path: Path) -> dict[tuple[str, str], Path]:
    # torchvision keeps each file both unpacked and gzipped. The first sorts first, and is quicker.
    found: dict[tuple[str, str], Path] = {}
    for file in files_in(path):
        if name := _NAME.fullmatch(file.name.lower()):
            found.setdefault((name[1], name[2]), file)
    return found


def _part(images: Path, labels: Path) -> Part:
    from advkey.data.image_arrays import ImageArray

    with _opened(images, dimensions=3) as (_, (count, height, width)):
        check_source_size(images, height, width)
    names = [str(label) for block in _blocks(labels, 1) for label in block.tolist()]
    if len(names) != count:
        raise AdvkeyError(
            f"{images} has {count:,} images but {labels.name} has {len(names):,} labels. "
            "Use files from the same data set."
        )
    pixels = ImageArray((1, height, width), lambda: (b[:, None] for b in _blocks(images, 3)))
    return Part(pixels, names)


def _blocks(file: Path, dimensions: int) -> Iterator[Pixels]:
    import numpy as np

    from advkey.data.image_arrays import read_rows

    with _opened(file, dimensions) as (stream, shape):
        yield from read_rows(stream, shape, np.dtype(np.uint8))


@contextmanager
def _opened(file: Path, dimensions: int) -> Iterator[tuple[IO[bytes], tuple[int, ...]]]:
    zipped = file.suffix.lower() == ".gz"
    with (
        reading(file, EOFError, zlib.error),
        gzip.open(file) if zipped else file.open("rb") as stream,
    ):
        layout = struct.Struct(f">4s{dimensions}I")
        header = stream.read(layout.size)
        if len(header) < layout.size or header[:4] != _UNSIGNED_BYTES + bytes([dimensions]):
            raise EOFError(f"it is not an IDX file of bytes in {dimensions} dimension(s)")
        shape = layout.unpack(header)[1:]
        check_count(file, shape[0])
        if prod(shape) > file.stat().st_size * (_BEST_GZIP_RATIO if zipped else 1):
            raise EOFError("it is shorter than its header says")
        yield cast(IO[bytes], stream), shape
