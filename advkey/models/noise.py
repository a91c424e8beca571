"""Gaussian noise in whole byte levels, drawn from an HMAC of the image that it is added to.

A stored model's answers follow from every detail here, so none of it may change.
"""

import hmac
import math
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray
from torch import Tensor

from advkey import kernels

_WORDS = 2**32
_REACH = 6.5  # in deviations: less than half a word's chance lies beyond it


@cache
def last_words(sigma: float) -> NDArray[np.uint32]:
    """For each level of noise, lowest first, the largest 32-bit word that gives it."""
    counts = np.array([round(_WORDS * below) for below in _lower_half(sigma)], np.int64)
    counts = counts[counts > 0]
    return np.array(np.concatenate([counts, _WORDS - counts[::-1], [_WORDS]]) - 1, np.uint32)


@cache
def sampler_error(sigma: float) -> float:
    """The total variation between one value of our noise and a rounded Gaussian, at most."""
    exact = np.array(_lower_half(sigma))
    # Each edge between two cells is out by some chance, which is all that moves across it.
    return float(2 * (np.abs(np.round(_WORDS * exact) / _WORDS - exact).sum() + 0.5 / _WORDS))


def _lower_half(sigma: float) -> list[float]:
    """The chance that a rounded Gaussian is at most each level, up to the level −1."""
    scale = 255 * sigma * math.sqrt(2)
    levels = range(math.ceil(_REACH * 255 * sigma) + 1, 0, -1)
    return [math.erfc((level - 0.5) / scale) / 2 for level in levels]


class NoisyCopies:
    """For each image, an endless run of copies: AES-256-CTR under HMAC-SHA-256(sub-key, image)."""

    def __init__(self, images: Tensor, subkey: bytes, sigma: float) -> None:
        self._images, self._table = images.flatten(1), last_words(sigma)
        self._shape = images.shape[1:]
        seeds = (hmac.digest(subkey, row.tobytes(), "sha256") for row in self._images.cpu().numpy())
        counter = modes.CTR(bytes(16))
        self._streams = [Cipher(algorithms.AES(seed), counter).encryptor() for seed in seeds]

    def take(self, rows: Sequence[int], count: int) -> Tensor:
        """The next `count` copies of these images, in order: rows × count × C×H×W, as floats."""
        words = np.empty((len(rows), count, self._images.shape[1]), "<u4")
        zeros = _zeros(words[0].nbytes)
        for row, own in zip(rows, words, strict=True):
            self._streams[row].update_into(zeros, own.data.cast("B"))
        images = self._images if len(rows) == len(self._images) else self._images[list(rows)]
        noisy = kernels.add_noise(images, words.astype(np.uint32, copy=False), self._table)
        return noisy.view(len(rows), count, *self._shape)


@lru_cache(maxsize=8)
def _zeros(count: int) -> bytes:
    return bytes(count)
