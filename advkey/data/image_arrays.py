"""Images that are rows of one large array, streamed from disk."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import prod
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from advkey.data.depth import Peak, scaled
from advkey.data.files import Unusable, reading
from advkey.data.images import Pixels, prepare, to_picture
from advkey.data.limits import images_per_chunk
from advkey.shape import Preparation, Shape


@dataclass(frozen=True)
class ImageArray:
    shape: Shape
    """Of one image. Two or four channels end with alpha."""
    blocks: Callable[[], Iterator[NDArray[Any]]]
    """Reads all the images from the start, as n×C×H×W blocks of 8 or 16 bits."""
    name: str = ""  # for messages, if they have 16

    def native_shapes(self) -> Iterator[Shape]:
        channels, height, width = self.shape
        yield 1 if channels < 3 else 3, height, width

    def chunks(self, rows: Sequence[int], how: Preparation) -> Iterator[Pixels]:
        wanted, step, start = np.asarray(rows), images_per_chunk(prod(how.shape)), 0
        for block in self.blocks():
            first, last = np.searchsorted(wanted, [start, start + len(block)])
            chosen = block[wanted[first:last] - start]
            start += len(block)
            if chosen.dtype != np.uint8 and len(chosen):
                with reading(self.name, Unusable):
                    chosen = scaled(chosen, how.white)
            for offset in range(0, len(chosen), step):
                yield _prepared(chosen[offset : offset + step], how)

    def peaks(self) -> Iterator[Peak]:
        deep = takewhile(lambda block: block.dtype != np.uint8, self.blocks())
        for row, peak in enumerate(peak for block in deep for peak in block.max((1, 2, 3))):
            yield float(peak), f"row {row} of {self.name}"

    def faults(self) -> Iterator[str]:
        return iter(())  # an array is damaged as a whole


def spool_images(chunks: Iterable[Pixels], shape: Shape, file: IO[bytes]) -> ImageArray:
    """Add the images to the end of `file`, from which they can be read again and again."""
    start, size = file.seek(0, io.SEEK_END), prod(shape)
    file.writelines(chunk.data for chunk in chunks)
    end, step = file.tell(), images_per_chunk(size) * size

    def blocks() -> Iterator[Pixels]:
        for at in range(start, end, step):
            file.seek(at)
            yield np.frombuffer(file.read(min(step, end - at)), np.uint8).reshape(-1, *shape)

    return ImageArray(shape, blocks)


def read_rows(
    stream: IO[bytes], shape: Sequence[int], dtype: np.dtype[Any]
) -> Iterator[NDArray[Any]]:
    """Read an array a few rows at a time, so that a false `shape` costs no memory."""
    count, *row_shape = shape
    row_bytes = prod(row_shape) * dtype.itemsize
    step = images_per_chunk(row_bytes)
    for start in range(0, count, step):
        length = min(step, count - start) * row_bytes
        data = stream.read(length)
        if len(data) < length:
            raise EOFError("it is shorter than its header says")
        yield np.frombuffer(data, dtype).reshape(-1, *row_shape)
    # Reading to the end is also what makes gzip and zip verify their checksums.
    if stream.read(1):
        raise EOFError("it is longer than its header says")


def _prepared(images: Pixels, how: Preparation) -> Pixels:
    if images.shape[1:] == how.shape and not how.crop:
        return np.ascontiguousarray(images)
    return np.stack([prepare(to_picture(image), *how) for image in images])
