"""From an image file to the bytes that a model sees, the same in training and prediction."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from advkey.data.files import images_among, note_skipped, reading, require_regular, walk
from advkey.data.pictures import ImageLike, raster
from advkey.errors import AdvkeyError
from advkey.shape import Crop, Preparation, Shape

Pixels = NDArray[np.uint8]


def prepare(
    image: ImageLike, shape: Shape, crop: Crop | None = None, white: int | None = None
) -> Pixels:
    """One image as C×H×W. The result depends on nothing but the arguments."""
    pixels: Pixels = from_rasters(raster(image, Preparation(shape, crop, white)), shape)[0]
    return pixels


def from_rasters(rasters: bytes, shape: Shape) -> Pixels:
    channels, height, width = shape
    interleaved = np.frombuffer(rasters, np.uint8).reshape(-1, height, width, channels)
    return interleaved.transpose(0, 3, 1, 2).copy()


def to_picture(pixels: Pixels) -> Image.Image:
    """The Pillow image for C×H×W bytes."""
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def find_images(paths: Iterable[Path]) -> list[Path]:
    """Files as given, and the images anywhere under each folder in sorted order."""
    found: list[Path] = []
    others: list[str] = []
    for path in paths:
        if not path.exists():
            raise AdvkeyError(f"{path} does not exist. Pass image files or folders of them.")
        images = images_among(walk(path), others) if path.is_dir() else [str(path)]
        if not images:
            raise AdvkeyError(f"{path} holds no images. Pass image files or folders of them.")
        for image in map(Path, images):
            if path.is_dir():  # a pipe that is named outright has a writer
                with reading(image):
                    require_regular(image, image.stat())
            found.append(image)
    note_skipped("files that are not images", others)
    return found
