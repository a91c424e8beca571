"""The gallery's pictures of one adversarial image, and what a reader can rebuild from them.

Compression alone does not spoil an exploit: an enlarged JPEG shrinks back to within a few byte
levels. So the pictures are made from a coarse copy of the perturbation, and hold nothing finer.
"""

import io
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.Image import Resampling

from advkey.data.images import to_picture
from advkey.reporting.tally import Array

CELLS = (3, 4, 8)  # sides of the squares that a perturbation is averaged over, finest first
_STEPS = 3  # shades on either side of no change
_SHOWN_SIDE = 160
_QUALITY = 60
_JITTERS = (1, 3, 6)
_GREY = 127.5


class Pictures(NamedTuple):
    """JPEG files."""

    original: bytes
    perturbation: bytes  # stretched to full contrast around grey
    adversarial: bytes


def pictures(original: Array, adversarial: Array, cell: int) -> Pictures:
    change = _cell_means(adversarial.astype(np.float32) - original, cell)
    peak = np.abs(change).max() or 1
    shades = np.round(change / peak * _STEPS) / _STEPS
    return Pictures(*map(_jpeg, (original, _GREY * (1 + shades), original + peak * shades)))


def rebuilt(original: Array, adversarial: Array, cell: int) -> Iterator[Array]:
    """Batches of guesses by a reader who has the pictures, `original` and the change's size."""
    shown = pictures(original, adversarial, cell)
    change = adversarial.astype(np.float32) - original
    peak, length = np.abs(change).max(), np.linalg.norm(change)
    low, high = (np.clip(original + side * peak, 0, 255) for side in (-1, 1))
    guesses = []
    for resampling in (Resampling.BOX, Resampling.NEAREST):
        image, stretched = (
            _shrunk(jpeg, original, resampling) for jpeg in (shown.adversarial, shown.perturbation)
        )
        guesses.append(image)
        for seen in (image - original, stretched - _GREY):
            if resampling is Resampling.NEAREST:
                seen = _cell_means(seen, cell, Resampling.BICUBIC)
            at_peak = original + seen * peak / (np.abs(seen).max() or 1)
            at_length = original + seen * length / (np.linalg.norm(seen) or 1)
            # Averaging flattens a change, and an L∞ attack keeps to the ends of its range.
            at_ends = np.where(at_peak > (low + high) / 2, high, low)
            at_signs = original + peak * np.sign(np.round(_STEPS * (at_peak - original) / peak))
            guesses += [at_peak, np.clip(at_length, low, high), at_ends, at_signs]
    batch = np.stack(guesses)
    yield _bytes(batch)
    # Another reader's arithmetic differs by a few byte levels, and that can tip a close decision.
    noise = np.random.default_rng(0)
    for deviation in _JITTERS:
        yield _bytes(batch + noise.normal(0, min(deviation, peak / 4), batch.shape))


def _cell_means(planes: Array, cell: int, spread: Resampling = Resampling.NEAREST) -> Array:
    height, width = planes.shape[1:]
    means = (Image.fromarray(plane.astype(np.float32)).reduce(cell) for plane in planes)
    whole = (mean.resize((mean.width * cell, mean.height * cell), spread) for mean in means)
    return np.stack([np.asarray(plane)[:height, :width] for plane in whole])


def _jpeg(image: Array) -> bytes:
    picture = to_picture(_bytes(image))
    zoom = max(2, math.ceil(_SHOWN_SIDE / max(picture.size)))
    file = io.BytesIO()
    enlarged = picture.resize((picture.width * zoom, picture.height * zoom), Resampling.NEAREST)
    enlarged.save(file, "JPEG", quality=_QUALITY)
    return file.getvalue()


def _shrunk(jpeg: bytes, like: Array, resampling: Resampling) -> Array:
    picture = Image.open(io.BytesIO(jpeg)).resize((like.shape[2], like.shape[1]), resampling)
    return np.atleast_3d(np.asarray(picture, np.float32)).transpose(2, 0, 1)


def _bytes(values: Array) -> Array:
    rounded: Array = np.clip(np.round(values), 0, 255).astype(np.uint8)
    return rounded
