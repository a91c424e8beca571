"""Images that are each in a file of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from advkey.data.images import Pixels, from_rasters
from advkey.data.limits import images_per_chunk
from advkey.data.pictures import native_shape
from advkey.data.workers import decode
from advkey.shape import Shape

_FILES_PER_BATCH = 256
_FILES_SURVEYED = 1000


@dataclass(frozen=True)
class ImageFiles:
    files: Sequence[str]

    def native_shapes(self) -> Iterator[Shape]:
        """Opening a small file costs as much as decoding it, so a large split is only sampled."""
        return map(native_shape, self.files[:: -(-len(self.files) // _FILES_SURVEYED)])

    def chunks(self, rows: Sequence[int], shape: Shape) -> Iterator[Pixels]:
        files = [self.files[row] for row in rows]
        per_batch = min(_FILES_PER_BATCH, images_per_chunk(prod(shape)))
        batches = [files[start : start + per_batch] for start in range(0, len(files), per_batch)]
        for answer in decode(batches, shape):
            yield from_rasters(answer, shape)
