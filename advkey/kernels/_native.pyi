from numpy import float32, uint8, uint32
from numpy.typing import NDArray

# The widest of levels() to use, by index; how many threads; whether they may be OpenMP's.
type _Resources = tuple[int, int, bool]

def levels() -> tuple[str, ...]: ...
def expand(
    pixels: NDArray[uint8], table: NDArray[uint8], out: NDArray[uint8], resources: _Resources, /
) -> None: ...
def folded_conv(
    images: NDArray[uint8],
    folded: NDArray[float32],
    bias: NDArray[float32] | None,
    stride: tuple[int, int],
    padding: tuple[int, int],
    out: NDArray[float32],
    resources: _Resources,
    /,
) -> None: ...
def pooled_conv(
    images: NDArray[uint8],
    tables: NDArray[float32],
    fields: NDArray[float32],
    padding: tuple[int, int],
    pooled: NDArray[float32],
    winners: NDArray[float32],
    is_backward: bool,
    resources: _Resources,
    /,
) -> None: ...
def add_noise(
    images: NDArray[uint8],
    words: NDArray[uint32],
    last_words: NDArray[uint32],
    out: NDArray[float32],
    resources: _Resources,
    /,
) -> None: ...
