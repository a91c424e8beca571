"""The shape of one image, and how a picture is brought to it."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from annotated_types import Interval

Shape = tuple[int, int, int]  # channels, height, width


@dataclass(frozen=True)
class Crop:
    """Resize an image so that its shorter side has `resize` pixels, then keep its centre."""

    resize: Annotated[int, Interval(ge=1, le=2048)]
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"]
    squash: bool = False  # give both sides that length


class Preparation(NamedTuple):
    shape: Shape
    crop: Crop | None = None  # without one, a picture is stretched
    white: int | None = None  # its value in images of more than 8 bits, if the data has any
