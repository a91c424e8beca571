"""Images that Pillow decodes: each in a file of its own, or in a cell of a table."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain
from math import prod

import numpy as np

from advkey.data.depth import Peak
from advkey.data.files import Unreadable
from advkey.data.images import Pixels, from_rasters, prepare
from advkey.data.limits import images_per_chunk
from advkey.data.pictures import ImageLike, fault, faults, native_shape, peak, rasters
from advkey.errors import AdvkeyError
from advkey.jobs.worker import Worker, WorkerDied
from advkey.shape import Preparation, Shape

_FILES_PER_BATCH = 256
_SURVEYED_FOR_SHAPE, _SURVEYED_FOR_DEPTH = 1000, 100
_MAX_WORKERS = 8
_BATCHES_WORTH_A_WORKER = 4


@dataclass(frozen=True)
class EncodedImages:
    count: int
    at: Callable[[Sequence[int]], Iterator[tuple[str, ImageLike]]]
    """The images at some ascending rows, each after its place, for messages."""

    def native_shapes(self) -> Iterator[Shape]:
        """Opening a small file costs as much as decoding it, so a large split is only sampled."""
        return self._each(native_shape, self._spread(_SURVEYED_FOR_SHAPE))

    def chunks(self, rows: Sequence[int], how: Preparation) -> Iterator[Pixels]:
        prepared = self._each(lambda image: prepare(image, *how), rows)
        return map(np.stack, batched(prepared, images_per_chunk(prod(how.shape)), strict=False))

    def peaks(self) -> Iterator[Peak]:
        """A stray deep image that the sample misses is still refused later, if it is unclear."""
        if any(each is not None for each in self._each(peak, self._spread(_SURVEYED_FOR_DEPTH))):
            every = ((_decoded(peak, *each), each[0]) for each in self.at(range(self.count)))
            yield from ((value, place) for value, place in every if value is not None)

    def faults(self) -> Iterator[str]:
        every = ((place, fault(image)) for place, image in self.at(range(self.count)))
        return (f"{place}: {why}" for place, why in every if why)

    def _spread(self, most: int) -> range:
        return range(0, self.count, -(-self.count // most))

    def _each[Result](
        self, read: Callable[[ImageLike], Result], rows: Sequence[int]
    ) -> Iterator[Result]:
        return (_decoded(read, *each) for each in self.at(rows))


class ImageFiles(EncodedImages):
    def __init__(self, files: Sequence[str]) -> None:
        super().__init__(len(files), lambda rows: ((files[row], files[row]) for row in rows))

    def chunks(self, rows: Sequence[int], how: Preparation) -> Iterator[Pixels]:
        batches = self._batches(rows, images_per_chunk(prod(how.shape)))
        return (
            from_rasters(each, how.shape) for each in decode(partial(rasters, how=how), batches)
        )

    def faults(self) -> Iterator[str]:
        return chain.from_iterable(decode(faults, self._batches(range(self.count), self.count)))

    def _batches(self, rows: Sequence[int], most: int) -> list[tuple[str, ...]]:
        files, size = [file for file, _ in self.at(rows)], min(most, _FILES_PER_BATCH)
        return list(batched(files, size, strict=False))


def _decoded[Result](read: Callable[[ImageLike], Result], place: str, image: ImageLike) -> Result:
    try:
        return read(image)
    except Unreadable as error:
        if image is place:  # a file, which the message already names
            raise
        raise Unreadable(f"{place}: {error}") from error


def decode[Result](
    read: Callable[[Sequence[str]], Result], batches: Sequence[Sequence[str]]
) -> Iterator[Result]:
    """Each batch's result, in order. Small images hold the GIL, so threads would not help."""
    calls = [partial(read, files) for files in batches]
    count = min(os.process_cpu_count() or 1, _MAX_WORKERS, len(batches) // _BATCHES_WORTH_A_WORKER)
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
