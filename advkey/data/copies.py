"""Finding identical and near-identical images, so that no split has an answer from another.

Two images are near copies if the gradients of their small grey thumbnails correlate, which a
change of exposure or a lossy re-save leaves alone. Every sum here is of whole numbers that float32
holds exactly, so all machines find the same copies.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from advkey.data.images import Pixels
from advkey.keys import KeyStream

Array = NDArray[Any]

_SIDE = 16
_SMALLEST_SIDE = 10  # below this, unrelated images correlate by chance
_LENGTH = 400  # of a signature, before it is rounded to bytes
# Keeping look-alikes together costs little, so grouping starts loose. Calling one "seen" does not.
_GROUPING = (0.8, 0.85, 0.9, 0.95, 0.98, 0.995)
_LOOK_ALIKE, _SEEN = 0.9, 0.97
_CORE = 0.8  # the share of a true group that still holds together at `_SEEN`
_IDENTICAL = 2.0  # above any correlation
_ROUNDS, _HASH_BITS = 6, 20
_FEWEST_COMPARED, _PAIRS_A_ROUND = 128, 1 << 21
_ROWS_AT_ONCE, _VALUES_AT_ONCE = 8192, 1 << 18


class Signatures:
    """Collects a digest and a signature for each image that passes through `taken_from`."""

    def __init__(self) -> None:
        self.digests: list[bytes] = []
        self.parts: list[Array] = []

    def taken_from(self, chunks: Iterable[Pixels]) -> Iterator[Pixels]:
        for chunk in chunks:
            self.digests += (sha256(image.data).digest()[:16] for image in chunk)
            if min(chunk.shape[2:]) >= _SMALLEST_SIDE:
                self.parts.append(_signatures(chunk))
            yield chunk


@dataclass(frozen=True)
class Copies:
    """Pairs of images, by their numbers among `count`, and how alike each pair is."""

    count: int
    pairs: Array  # 2 × pairs
    likeness: Array
    _roots: dict[float, Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def find(cls, signatures: Signatures, groups: Sequence[str | None]) -> Copies:
        """Images with the same name in `groups` count as identical."""
        found = [_equal_pairs(signatures.digests), _equal_pairs(groups)]
        if signatures.parts:
            found += _near_pairs(np.concatenate(signatures.parts))
        pairs, likeness = (np.concatenate(each, -1) for each in zip(*found, strict=True))
        return cls(len(groups), pairs, likeness)

    def groups(self, labels: Sequence[str]) -> tuple[Array, int]:
        """A number for each image, shared by those that must stay in one split.

        Where much of a class looks alike, loose matches chain into a group too large to hold out.
        Such a group is found again with a stricter test. Also returns how many images it parts.
        """
        sizes = _class_sizes(labels)
        groups, pending, parted = np.arange(self.count), np.ones(self.count, bool), 0
        for likeness in (*_GROUPING, _IDENTICAL):
            found = self._joined(likeness)
            groups[pending] = found[pending]
            most_of_a_class = np.isin(found, found[np.bincount(found)[found] > sizes / 2])
            pending &= most_of_a_class | self._in_crowd(found, sizes)
            if likeness == _LOOK_ALIKE:
                parted = int((pending & (found != self._joined(_IDENTICAL))).sum())
        return groups, parted

    def seen(self, rows: Array, among: Array, labels: Sequence[str]) -> int:
        """How many of `rows` have a copy `among` those others, with the same label."""
        in_crowd = self._in_crowd(self._joined(_LOOK_ALIKE), _class_sizes(labels))
        copies = np.where(in_crowd, self._joined(_GROUPING[-1]), self._joined(_SEEN))
        names, classes = np.unique(labels, return_inverse=True)
        kinds = copies * len(names) + classes
        return int(np.isin(kinds[rows], kinds[among]).sum())

    def _in_crowd(self, groups: Array, class_sizes: Array) -> Array:
        """Which images are in a large group of mere look-alikes, such as handwritten ones.

        Unlike the frames of one object, such a group falls apart under a stricter test.
        """
        sizes, close = np.bincount(groups)[groups], self._joined(_SEEN)
        cores = np.zeros(self.count, np.int64)
        np.maximum.at(cores, groups, np.bincount(close)[close])
        is_large = sizes > np.minimum(class_sizes / 3, np.maximum(50, class_sizes / 20))
        return np.isin(groups, groups[is_large & (cores[groups] < _CORE * sizes)])

    def _joined(self, likeness: float) -> Array:
        """For each image, the lowest number that a chain of pairs this alike leads to."""
        if likeness in self._roots:
            return self._roots[likeness]
        first, second = self.pairs[:, self.likeness >= likeness]
        roots = np.arange(self.count)
        while (apart := roots[first] != roots[second]).any():
            ends = np.sort([roots[first[apart]], roots[second[apart]]], 0)
            np.minimum.at(roots, ends[1], ends[0])
            while (roots != roots[roots]).any():
                roots = roots[roots]
        self._roots[likeness] = roots
        return roots


def _class_sizes(labels: Sequence[str]) -> Array:
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return sizes[classes]


def _signatures(images: Pixels) -> Array:
    down, across = (_cells(size) for size in images.shape[2:])
    few = np.array_split(images, -(-images.size // _VALUES_AT_ONCE))
    sums = np.concatenate([down @ part.sum(1, dtype=np.float32) @ across.T for part in few])
    thumbnails = np.rint(16 * sums / np.outer(down.sum(1), across.sum(1)))
    steps = [np.diff(thumbnails, axis=axis).reshape(len(images), -1) for axis in (1, 2)]
    gradients = np.concatenate(steps, 1, dtype=np.float64)
    lengths = np.sqrt(np.einsum("ij,ij->i", gradients, gradients)).clip(min=1)
    signatures: Array = np.rint(gradients * (_LENGTH / lengths[:, None])).clip(-127, 127)
    return signatures.astype(np.int8)


def _cells(size: int) -> Array:
    """Which of the thumbnail's rows, or columns, each of the image's falls in."""
    side = min(size, _SIDE)
    inside: Array = np.arange(size) * side // size == np.arange(side)[:, None]
    return inside.astype(np.float32)


def _equal_pairs(names: Sequence[object]) -> tuple[Array, Array]:
    firsts: dict[object, int] = {}
    every = ((firsts.setdefault(name, at), at) for at, name in enumerate(names) if name is not None)
    pairs = np.array([pair for pair in every if pair[0] != pair[1]], np.int64).reshape(-1, 2).T
    return pairs, np.full(pairs.shape[1], _IDENTICAL)


def _near_pairs(signatures: Array) -> Iterator[tuple[Array, Array]]:
    """Sort by a random-hyperplane hash, and match each image with the best of those just before."""
    count = len(signatures)
    planes = KeyStream(b"advkey/copies").signs(signatures.shape[1], _ROUNDS * _HASH_BITS)
    planes = planes.astype(np.float32)
    parts = np.array_split(signatures, -(-count // _ROWS_AT_ONCE))
    bits = np.concatenate([part.astype(np.float32) @ planes > 0 for part in parts])
    hashes = bits.reshape(count, _ROUNDS, _HASH_BITS) @ (1 << np.arange(_HASH_BITS))
    compared = min(count, max(_FEWEST_COMPARED, _PAIRS_A_ROUND // count))
    earlier = np.tri(compared, k=-1, dtype=np.float32)
    for order in hashes.T.argsort(kind="stable"):
        for start in range(0, count, compared):
            rows = order[start : start + compared]
            block = signatures[rows].astype(np.float32)
            products = block @ block.T
            lengths = np.sqrt(products.diagonal()).clip(min=1)
            products *= earlier[: len(rows), : len(rows)] / lengths
            best = products.argmax(1)
            likeness = products[np.arange(len(rows)), best] / lengths
            alike = likeness >= _GROUPING[0]
            yield np.stack([rows[alike], rows[best[alike]]]), likeness[alike]
