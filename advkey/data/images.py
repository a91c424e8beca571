"""From an image file to the bytes that a model sees, the same in training and prediction."""

import io
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from advkey.data.files import images_among, note_skipped, reading, walk
from advkey.data.limits import check_source_size
from advkey.errors import AdvkeyError

Shape = tuple[int, int, int]
Pixels = NDArray[np.uint8]
ImageLike = str | os.PathLike[str] | bytes | Image.Image

# Pillow's full list includes EPS, which it would hand to Ghostscript to run.
_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP")
_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
# A caller's picture loads on first use, and two threads may have been given the same one.
_LOADING = threading.Lock()


def prepare(image: ImageLike, shape: Shape) -> Pixels:
    """Turn an image upright, flatten it onto white, and stretch it to `shape` (C, H, W)."""
    channels, height, width = shape
    mode = "L" if channels == 1 else "RGB"
    with _opened(image) as picture:
        ImageOps.exif_transpose(picture, in_place=True)
        picture = _eight_bit(picture)
        if picture.has_transparency_data:
            white = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(white, picture.convert("RGBA"))
        if picture.mode != mode:
            picture = picture.convert(mode)
        if picture.size != (width, height):
            picture = picture.resize((width, height), Image.Resampling.BILINEAR)
        rows = np.frombuffer(picture.tobytes(), np.uint8).reshape(height, width, channels)
    return rows.transpose(2, 0, 1).copy()


def native_shape(image: ImageLike) -> Shape:
    """The shape at which `prepare` would lose nothing, from the header where that is enough."""
    with _opened(image) as picture:
        width, height = picture.size
        if width != height and _is_sideways(picture):
            width, height = height, width
        return 1 if _is_grey(picture) else 3, height, width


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
        found += map(Path, images)
    note_skipped("files that are not images", others)
    return found


@contextmanager
def _opened(image: ImageLike) -> Iterator[Image.Image]:
    """Yield a picture that is ours to change."""
    name = image if isinstance(image, str | os.PathLike) else "the image"
    # Pillow's decoders have no common error type for a damaged file.
    with reading(name, ValueError, SyntaxError, EOFError, TypeError, Image.DecompressionBombError):
        if isinstance(image, Image.Image):
            check_source_size(name, image.height, image.width)
            with _LOADING:
                copy = ImageOps.exif_transpose(image)
            yield copy
            return
        file = io.BytesIO(image) if isinstance(image, bytes) else image
        try:
            picture = Image.open(file, formats=_FORMATS)
        except UnidentifiedImageError:
            raise ValueError(f"it is not a valid {', '.join(_FORMATS)} image") from None
        with picture:
            check_source_size(name, picture.height, picture.width)
            yield picture


def _eight_bit(picture: Image.Image) -> Image.Image:
    """Scale deep greyscale down, which `convert` would clip to white."""
    if picture.mode != "F" and not picture.mode.startswith("I"):
        return picture
    values = np.asarray(picture)
    white = 1 if picture.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"its pixel values are not between 0 and {white}")
    scaled = np.rint(values * 255) if picture.mode == "F" else values >> 8
    return Image.fromarray(scaled.astype(np.uint8))


def _is_sideways(picture: Image.Image) -> bool:
    # Pillow already reports a TIFF's size as it will be once upright.
    orientation = picture.getexif().get(ExifTags.Base.Orientation)
    return picture.format != "TIFF" and orientation in _SIDEWAYS_ORIENTATIONS


def _is_grey(picture: Image.Image) -> bool:
    if picture.mode in ("P", "PA"):
        palette = picture.getpalette() or []
        return palette[0::3] == palette[1::3] == palette[2::3]
    return Image.getmodebase(picture.mode) == "L"
