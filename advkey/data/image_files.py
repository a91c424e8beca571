"""Images that are each in a file of their own."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from advkey.data.images import Pixels, from_rasters
from advkey.data.limits import images_per_chunk
from advkey.data.pictures import Shape, native_shape
from advkey.data.workers import decode

_FILES_PER_BATCH = 256
_FILES_SURVEYED_IN_PROCESS = 32


@dataclass(frozen=True)
class ImageFiles:
    files: Sequence[str]

    def native_shapes(self) -> Iterator[Shape]:
        # The first few often settle the question, and then no worker need start.
        yield from map(native_shape, self.files[:_FILES_SURVEYED_IN_PROCESS])
        rest = self.files[_FILES_SURVEYED_IN_PROCESS:]
        for answer in decode(_batched(rest, _FILES_PER_BATCH), None):
            yield from map(tuple, json.loads(answer))

    def chunks(self, rows: Sequence[int], shape: Shape) -> Iterator[Pixels]:
        files = [self.files[row] for row in rows]
        per_batch = min(_FILES_PER_BATCH, images_per_chunk(prod(shape)))
        for answer in decode(_batched(files, per_batch), shape):
            yield from_rasters(answer, shape)


def _batched(files: Sequence[str], size: int) -> list[Sequence[str]]:
    return [files[start : start + size] for start in range(0, len(files), size)]
