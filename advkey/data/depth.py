"""Which value is white in images of more than 8 bits. Their files do not say."""

from collections.abc import Iterable
from statistics import median_low
from typing import TYPE_CHECKING, Any

from advkey.console import note
from advkey.data.files import Unusable
from advkey.errors import AdvkeyError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Peak = tuple[float, str]  # an image's largest value, and its name

FULL = 65535
_WHITES = (255, 1023, 4095, 16383, FULL)


def white_for(bits: int | None) -> int | None:
    if bits is not None and not 8 <= bits <= 16:
        raise AdvkeyError("--bit-depth is from 8 to 16.")
    return None if bits is None else 2**bits - 1


def choose_white(peaks: Iterable[Peak]) -> int | None:
    """The least usual depth that holds every image, unless that would leave many nearly black."""
    if not (lit := sorted(peak for peak in peaks if peak[0])):
        return None
    white = next((white for white in _WHITES if lit[-1][0] <= white), FULL)
    for dark, share in ((lit[0], 64), (median_low(lit), 16)):
        if dark[0] * share <= white + 1:
            raise AdvkeyError(
                f"It is unclear which value is white: {dark[1]} goes up to {dark[0]:g}, and "
                f"{lit[-1][1]} up to {lit[-1][0]:g}. Save all at one depth, or give --bit-depth."
            )
    note(f"Taking {white} as white, for {white.bit_length()} bits. --bit-depth changes that.")
    return white


def scaled(values: NDArray[Any], white: int | None) -> NDArray[np.uint8]:
    """As bytes. With no `white`, only values that can mean one thing are taken."""
    low, high = values.min(), values.max()
    if white is None and values.dtype.kind == "f" and high <= 1:
        white = 1
    elif white is None and 0 < high <= _WHITES[-2]:
        raise Unusable(
            f"its values go up to {high:g}, so it is unclear whether it is a dark 16-bit image. "
            "Say which with --bit-depth"
        )
    white = white or FULL
    if not (low >= 0 and high <= white):
        raise Unusable(f"its pixel values are not between 0 and {white}. See --bit-depth")
    levels: NDArray[Any] = values // 256 if white == FULL else (values * (255 / white)).round()
    return levels.astype("u1")
