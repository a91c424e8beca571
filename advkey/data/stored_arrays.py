"""Streaming the arrays in an .npz or .npy file, and taking them as images or as labels."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from advkey.data.files import reading
from advkey.data.image_arrays import ImageArray, read_rows
from advkey.data.limits import MAX_UNSTREAMED_BYTES, check_count, check_source_size
from advkey.data.tables import label_text
from advkey.errors import AdvkeyError

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, TokenError)
_CHANNEL_COUNTS = range(1, 5)


def array_names(path: Path) -> list[str]:
    if _is_one_array(path):
        return ["images"]
    with reading(path, *_DAMAGE), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


class StoredArray:
    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        with self._opened() as (_, self.shape, _, self.dtype):
            check_count(self, self.shape[0] if self.shape else 0)

    def __str__(self) -> str:
        return f"'{self.name}' in {self.path}"

    def blocks(self) -> Iterator[NDArray[Any]]:
        with self._opened() as (stream, shape, by_column, dtype):
            if by_column:
                (whole,) = read_rows(stream, (1, *shape[::-1]), dtype)
                yield whole[0].T
            else:
                yield from read_rows(stream, shape, dtype)

    @contextmanager
    def _opened(self) -> Iterator[tuple[IO[bytes], tuple[int, ...], bool, np.dtype[Any]]]:
        with reading(self, *_DAMAGE), ExitStack() as files:
            stream: IO[bytes]
            if _is_one_array(self.path):
                stream, size = files.enter_context(self.path.open("rb")), self.path.stat().st_size
            else:
                archive = files.enter_context(zipfile.ZipFile(self.path))
                stream = files.enter_context(archive.open(f"{self.name}.npy"))
                size = archive.getinfo(stream.name).file_size
            if npy.read_magic(stream) != (1, 0):
                raise ValueError("it is not a plain array")
            shape, by_column, dtype = npy.read_array_header_1_0(stream)
            if dtype.kind not in "biufSU":
                raise AdvkeyError(
                    f"{self} holds {dtype} values. Save numbers or strings: advkey never unpickles."
                )
            stored = size - stream.tell()
            if min(shape, default=1) < 1 or not 0 < stored == prod(shape) * dtype.itemsize:
                raise ValueError("it is empty, or not the size that its header says")
            if (stored if by_column or not shape else stored // shape[0]) > MAX_UNSTREAMED_BYTES:
                raise AdvkeyError(
                    f"{self} cannot be read in pieces of a bounded size. "
                    "Save it through numpy.ascontiguousarray, with an image a row."
                )
            yield stream, shape, by_column, dtype


def as_images(array: StoredArray) -> ImageArray:
    axes = _axes(array)
    shape = (*array.shape, 1)[:4]
    _, channels, height, width = (shape[axis] for axis in axes)
    check_source_size(array, height, width)
    white = 255 if array.dtype == np.uint8 else _white(array)

    def blocks() -> Iterator[NDArray[Any]]:
        for block in array.blocks():
            if white == 1:
                block = np.rint(block.astype(np.float32) * 255)
            block = block.astype(np.uint8 if white else np.uint16, copy=False)
            yield block.reshape(-1, *shape[1:]).transpose(axes)

    return ImageArray((channels, height, width), blocks, str(array))


def unit_floats(array: StoredArray) -> Iterator[NDArray[np.float32]] | None:
    """Blocks of n×C×H×W images, unrounded, if they are floats from 0 to 1."""
    if array.dtype.kind != "f" or _white(array) != 1:
        return None
    shape, axes = (-1, *array.shape[1:], 1)[:4], _axes(array)
    return (block.astype(np.float32).reshape(shape).transpose(axes) for block in array.blocks())


def as_labels(array: StoredArray) -> list[str]:
    labels: list[str] = []
    for block in array.blocks():
        rows = block.reshape(len(block), -1)
        if rows.shape[1] == 1:
            values = rows[:, 0]
            usable = array.dtype.kind != "f" or (np.isfinite(values) & (values == values.round()))
        else:
            values = (rows == 1).argmax(axis=1)
            usable = ((rows == 1).sum(axis=1) == 1) & ((rows != 0).sum(axis=1) == 1)
        if not np.all(usable):
            raise AdvkeyError(
                f"{array}, row {len(labels) + np.argmin(usable)}: not one class. "
                "Save whole numbers, names or one-hot rows."
            )
        labels += map(label_text, values.tolist())
    return labels


def _is_one_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _axes(array: StoredArray) -> tuple[int, int, int, int]:
    """The order of axes that gives N×C×H×W, once N×H×W has gained a last axis of 1."""
    if len(array.shape) == 3:
        return 0, 3, 1, 2
    if len(array.shape) == 4:
        first, last = array.shape[1] in _CHANNEL_COUNTS, array.shape[3] in _CHANNEL_COUNTS
        if first != last:
            return (0, 1, 2, 3) if first else (0, 3, 1, 2)
    raise AdvkeyError(
        f"{array} has shape {array.shape}, which is not clearly images. "
        "Save it as N×H×W, N×H×W×C or N×C×H×W, with 1 to 4 channels and sides of 5 or more."
    )


def _white(array: StoredArray) -> int | None:
    """This takes a pass, as a block might just be dark. For 16 bits, the whole set decides."""
    if array.dtype.name == "uint16":
        return None
    if array.dtype.kind in "SU":
        raise AdvkeyError(f"{array} holds text. Save pixels in it, or list paths in a CSV file.")
    low, high, whole = np.inf, -np.inf, True
    for block in array.blocks():
        low, high = np.minimum(low, block.min()), np.maximum(high, block.max())
        whole = whole and (array.dtype.kind != "f" or np.array_equal(block, block.round()))
    # Resampling in floats can overshoot either end by a rounding error.
    if low >= -0.001 and high <= 1.001 and array.dtype.kind in "bf":
        return 1
    if low >= 0 and high <= 255 and whole:
        return 255
    raise AdvkeyError(
        f"{array} has values from {low:g} to {high:g}. "
        "Save whole numbers from 0 to 255 or floats from 0 to 1, without normalisation."
    )
