"""Choosing the one shape that all of a source's images are prepared to."""

from collections.abc import Iterable
from itertools import chain, islice
from math import sqrt
from statistics import median

from advkey.console import note
from advkey.data.contents import Images
from advkey.shape import Shape

_LARGEST_DEFAULT_SIDE = 224
_DEFAULT_SIDES = (32, 64, 96, 128)
_IMAGES_FOR_TYPICAL_SIZE = 1000


def choose_shape(parts: Iterable[Images], size: tuple[int, int] | None) -> Shape:
    """Colour if any image is; `size`, else the images' own if they agree and are small."""
    parts = list(parts)
    channels = 1
    sizes: set[tuple[int, int]] = set()
    for image_channels, height, width in chain.from_iterable(p.native_shapes() for p in parts):
        channels = max(channels, image_channels)
        sizes.add((height, width))
        must_resize = len(sizes) > 1 or max(height, width) > _LARGEST_DEFAULT_SIDE
        if channels == 3 and (size or must_resize):
            break
    if size is None:
        size = _typical_size(parts[0]) if must_resize else sizes.pop()
        if must_resize:
            cause = "differ in size" if len(sizes) > 1 else "are large"
            note(f"The images {cause}: resizing them to {size[0]}x{size[1]}. --size changes that.")
    return channels, *size


def typical_pixels(images: Images, among: int = 100) -> float:
    """The median number of pixels in the first few images, before any resizing."""
    return median(height * width for _, height, width in islice(images.native_shapes(), among))


def _typical_size(images: Images) -> tuple[int, int]:
    typical = sqrt(typical_pixels(images, _IMAGES_FOR_TYPICAL_SIZE))
    side = min(_DEFAULT_SIDES, key=lambda side: abs(side - typical))
    return side, side
