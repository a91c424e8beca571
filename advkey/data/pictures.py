"""Decoding one image with Pillow. It leaves numpy unimported, so that workers start sooner."""

import io
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from advkey.data.depth import FULL, scaled
from advkey.data.files import UNDECODED_SUFFIXES, Unusable, reading
from advkey.data.limits import check_source_size
from advkey.errors import AdvkeyError
from advkey.shape import Crop, Preparation, Shape

ImageLike = str | os.PathLike[str] | bytes | Image.Image

# Pillow's full list includes EPS, which it would hand to Ghostscript to run.
_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "AVIF")
_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
# A caller's picture loads on first use, and two threads may have been given the same one.
_LOADING = threading.Lock()


class _Opened(NamedTuple):
    picture: Image.Image  # ours to change
    is_negative: bool  # 0 is white, which Pillow allows for only in 8 bits
    is_truncated: bool  # 16-bit colour, of which Pillow gives the high bytes


def raster(image: ImageLike, how: Preparation) -> bytes:
    """H×W×C bytes: the image turned upright, flattened onto white, and brought to its shape."""
    (channels, height, width), crop, white = how
    mode = "L" if channels == 1 else "RGB"
    with _opened(image) as opened:
        ImageOps.exif_transpose(opened.picture, in_place=True)
        picture = _eight_bit(opened, white)
        if picture.has_transparency_data:
            paper = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(paper, picture.convert("RGBA"))
        if picture.mode != mode:
            picture = picture.convert(mode)
        if crop:
            picture = _cropped(picture, crop, width, height)
        elif picture.size != (width, height):
            picture = picture.resize((width, height), Image.Resampling.BILINEAR)
        return picture.tobytes()


def rasters(files: Sequence[str], how: Preparation) -> bytes:
    return b"".join(raster(file, how) for file in files)


def faults(files: Sequence[str]) -> list[str]:
    return list(filter(None, map(fault, files)))


def fault(image: ImageLike) -> str | None:
    """Why it cannot be decoded, if it cannot."""
    try:
        with _opened(image) as opened:
            opened.picture.load()
    except AdvkeyError as error:
        return str(error)
    return None


def peak(image: ImageLike) -> float | None:
    """Its largest value, if it has more than 8 bits and is not floats from 0 to 1."""
    with _opened(image) as (picture, _, is_truncated):
        if not (is_truncated or _is_deep(picture)):
            return None
        import numpy as np

        largest = float(np.asarray(picture.convert("RGB") if is_truncated else picture).max())
        if is_truncated:
            return 256 * largest + 255
        return None if picture.mode == "F" and largest <= 1 else largest


def native_shape(image: ImageLike) -> Shape:
    """The shape at which `raster` would lose nothing, from the header where that is enough."""
    with _opened(image) as (picture, _, _):
        width, height = picture.size
        if width != height and _is_sideways(picture):
            width, height = height, width
        return 1 if _is_grey(picture) else 3, height, width


@contextmanager
def _opened(image: ImageLike) -> Iterator[_Opened]:
    name = image if isinstance(image, str | os.PathLike) else "the image"
    # Pillow's decoders have no common error type for a damaged file.
    with reading(name, ValueError, SyntaxError, EOFError, TypeError, Image.DecompressionBombError):
        if isinstance(image, Image.Image):
            check_source_size(name, image.height, image.width)
            with _LOADING:
                traits, copy = _traits(image), ImageOps.exif_transpose(image)
            yield _Opened(copy, *traits)
            return
        file = io.BytesIO(image) if isinstance(image, bytes) else image
        try:
            picture = Image.open(file, formats=_FORMATS)
        except UnidentifiedImageError:
            if str(name).lower().endswith(UNDECODED_SUFFIXES):
                raise Unusable("advkey does not decode its format, so convert it to PNG") from None
            raise ValueError(f"it is not a valid {', '.join(_FORMATS)} image") from None
        with picture:
            check_source_size(name, picture.height, picture.width)
            yield _Opened(picture, *_traits(picture))


def _traits(picture: Image.Image) -> tuple[bool, bool]:
    """Before its pixels are loaded, or it is copied."""
    if _is_deep(picture):
        return getattr(picture, "tag_v2", {}).get(
            ExifTags.Base.PhotometricInterpretation
        ) == 0, False
    tiles = getattr(picture, "tile", ()) if picture.format in ("PNG", "TIFF") else ()
    return False, any(";16" in str(tile.args) for tile in tiles[:1])


def _is_deep(picture: Image.Image) -> bool:
    return picture.mode == "F" or picture.mode.startswith("I")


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


def _eight_bit(opened: _Opened, white: int | None) -> Image.Image:
    """Scale deep greyscale down, which `convert` would clip to white."""
    picture = opened.picture
    if not (opened.is_truncated or _is_deep(picture)):
        return picture
    import numpy as np

    if not opened.is_truncated:
        values = np.asarray(picture)
        pixels = scaled(values, None if picture.mode == "F" and values.max() <= 1 else white)
        return Image.fromarray(~pixels if opened.is_negative else pixels)
    if white not in (None, FULL):
        raise Unusable("16-bit colour is read only at its full range, so convert it to 8 bits")
    scaled(np.asarray(picture.convert("RGB"), np.uint16) << 8 | 255, white)  # refuses if unclear
    return picture


def _is_sideways(picture: Image.Image) -> bool:
    # Pillow already reports a TIFF's size as it will be once upright.
    orientation = picture.getexif().get(ExifTags.Base.Orientation)
    return picture.format != "TIFF" and orientation in _SIDEWAYS_ORIENTATIONS


def _is_grey(picture: Image.Image) -> bool:
    if picture.mode in ("P", "PA"):
        palette = picture.getpalette() or []
        return palette[0::3] == palette[1::3] == palette[2::3]
    return Image.getmodebase(picture.mode) == "L"
