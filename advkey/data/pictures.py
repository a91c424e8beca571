"""Decoding one image with Pillow. It leaves numpy unimported, so that workers start sooner."""

import io
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from advkey.data.files import reading
from advkey.data.limits import check_source_size
from advkey.shape import Crop, Shape

ImageLike = str | os.PathLike[str] | bytes | Image.Image

# Pillow's full list includes EPS, which it would hand to Ghostscript to run.
_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP")
_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
# A caller's picture loads on first use, and two threads may have been given the same one.
_LOADING = threading.Lock()


def raster(image: ImageLike, shape: Shape, crop: Crop | None = None) -> bytes:
    """H×W×C bytes: the image turned upright, flattened onto white, and brought to `shape`.

    Without a `crop`, it is stretched.
    """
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
        if crop:
            picture = _cropped(picture, crop, width, height)
        elif picture.size != (width, height):
            picture = picture.resize((width, height), Image.Resampling.BILINEAR)
        return picture.tobytes()


def rasters(files: Sequence[str], shape: Shape, crop: Crop | None) -> bytes:
    return b"".join(raster(file, shape, crop) for file in files)


def native_shape(image: ImageLike) -> Shape:
    """The shape at which `raster` would lose nothing, from the header where that is enough."""
    with _opened(image) as picture:
        width, height = picture.size
        if width != height and _is_sideways(picture):
            width, height = height, width
        return 1 if _is_grey(picture) else 3, height, width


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


def _cropped(picture: Image.Image, crop: Crop, width: int, height: int) -> Image.Image:
    """With the rounding of torchvision's `Resize` and `CenterCrop`, which timm uses too."""
    across, down = (
        crop.resize if crop.squash else int(crop.resize * side / min(picture.size))
        for side in picture.size
    )
    check_source_size("A resized image", down, across)
    picture = picture.resize((across, down), Image.Resampling[crop.interpolation.upper()])
    left, top = round((across - width) / 2), round((down - height) / 2)
    return picture.crop((left, top, left + width, top + height))


def _eight_bit(picture: Image.Image) -> Image.Image:
    """Scale deep greyscale down, which `convert` would clip to white."""
    if picture.mode != "F" and not picture.mode.startswith("I"):
        return picture
    import numpy as np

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
