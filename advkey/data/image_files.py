"""Images that are each in a file of their own."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from math import prod

from advkey.data.images import Pixels, from_rasters
from advkey.data.limits import images_per_chunk
from advkey.data.pictures import native_shape, rasters
from advkey.errors import AdvkeyError
from advkey.jobs.worker import Worker, WorkerDied
from advkey.shape import Crop, Shape

_FILES_PER_BATCH = 256
_FILES_SURVEYED = 1000
_MAX_WORKERS = 8
_BATCHES_WORTH_A_WORKER = 4


@dataclass(frozen=True)
class ImageFiles:
    files: Sequence[str]

    def native_shapes(self) -> Iterator[Shape]:
        """Opening a small file costs as much as decoding it, so a large split is only sampled."""
        return map(native_shape, self.files[:: -(-len(self.files) // _FILES_SURVEYED)])

    def chunks(
        self, rows: Sequence[int], shape: Shape, crop: Crop | None = None
    ) -> Iterator[Pixels]:
        files = [self.files[row] for row in rows]
        per_batch = min(_FILES_PER_BATCH, images_per_chunk(prod(shape)))
        batches = [files[start : start + per_batch] for start in range(0, len(files), per_batch)]
        for answer in decode(batches, shape, crop):
            yield from_rasters(answer, shape)


def decode(batches: Sequence[Sequence[str]], shape: Shape, crop: Crop | None) -> Iterator[bytes]:
    """Each batch's rasters, in order. Small images hold the GIL, so threads would not help."""
    calls = [partial(rasters, files, shape, crop) for files in batches]
    count = min(_usable_cores(), _MAX_WORKERS, len(batches) // _BATCHES_WORTH_A_WORKER)
    if count < 2:
        yield from (call() for call in calls)
        return
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker())) for _ in range(count)]
        for worker, call in zip(workers, calls, strict=False):
            worker.send(call)
        for number, files in enumerate(batches):
            try:
                answer = workers[number % count].receive()
            except WorkerDied:
                raise AdvkeyError(
                    f"The image decoder stopped at or soon after {files[0]}. "
                    "Free some memory, or look for a damaged file there."
                ) from None
            if number + count < len(calls):
                workers[number % count].send(calls[number + count])
            yield answer


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
