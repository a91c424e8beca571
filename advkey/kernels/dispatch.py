"""Checks a kernel's arguments, so that both paths refuse the same ones, and picks a path."""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from advkey import console
from advkey.kernels import reference
from advkey.kernels.reference import BYTE_VALUES, FOLDED_ROWS

try:
    from advkey.kernels import native

    _BUILT = True
except ImportError:
    _BUILT = False


def backend() -> str:
    """What runs the kernels on the CPU: "c", or "torch" if the extension was not built."""
    return "c" if _BUILT else "torch"


def expand(images: Tensor, table: Tensor, out: Tensor | None = None) -> Tensor:
    """Return `table[images]` for uint8 images and a [256, k] table, with no gradient."""
    if images.dtype != torch.uint8:
        raise ValueError(f"images must be uint8, not {_describe(images)}")
    if table.ndim != 2 or table.shape[0] != BYTE_VALUES:
        raise ValueError(f"table must be [256, k], not {_describe(table)}")
    shape = (*images.shape, table.shape[1])
    if out is None:
        out = table.new_empty(shape)
    elif out.shape != shape or out.dtype != table.dtype:
        raise ValueError(f"out must be {table.dtype} {list(shape)}, not {_describe(out)}")
    elif not out.is_contiguous():
        return out.copy_(expand(images, table))
    kernel = native.expand if _runs_in_c(images) else reference.expand
    kernel(images, table, out)
    return out


def folded_conv(
    images: Tensor,
    folded: Tensor,
    bias: Tensor | None,
    stride: tuple[int, int],
    padding: tuple[int, int],
) -> Tensor:
    """Convolve the table rows of uint8 N×C×H×W images, zero-padded, without building them.

    `folded` comes from `fold`. The result is float32 N×O×H'×W' in channels-last memory, with no
    gradient.
    """
    if folded.dtype != torch.float32 or folded.ndim != 5 or folded.shape[0] != FOLDED_ROWS:
        raise ValueError(f"folded must come from fold, not be {_describe(folded)}")
    _, planes, height, width, channels = folded.shape
    if images.dtype != torch.uint8 or images.ndim != 4 or images.shape[1] != planes:
        raise ValueError(f"images must be uint8 [N, {planes}, H, W], not {_describe(images)}")
    if bias is not None and (bias.dtype != torch.float32 or bias.shape != (channels,)):
        raise ValueError(f"bias must be float32 [{channels}], not {_describe(bias)}")
    if min(stride) < 1 or min(padding) < 0:
        raise ValueError(f"stride {stride} must be positive and padding {padding} not negative")
    if images.shape[2] + 2 * padding[0] < height or images.shape[3] + 2 * padding[1] < width:
        raise ValueError(f"a {height}×{width} kernel must fit in the images, {_describe(images)}")
    kernel = native.folded_conv if _runs_in_c(images) else reference.folded_conv
    return kernel(images, folded, bias, stride, padding).permute(0, 3, 1, 2)


def add_noise(images: Tensor, words: NDArray[np.uint32], last_words: NDArray[np.uint32]) -> Tensor:
    """Noisy copies of uint8 images, as floats on the 0–1 scale that may lie outside it.

    `images` is [N, V], and `words` and the result are [N, copies, V]. A word falls in the first
    cell whose entry of `last_words` is as large. The middle cell adds nothing, the next one level.
    """
    if images.dtype != torch.uint8 or words.ndim != 3 or words.shape[::2] != images.shape:
        raise ValueError(
            f"images must be uint8 [N, V] for words [N, copies, V], not {_describe(images)}"
        )
    return (native.add_noise if _runs_in_c(images) else reference.add_noise)(
        images, words, last_words
    )


def _runs_in_c(images: Tensor) -> bool:
    if images.is_cpu and not _BUILT:
        _note_missing_extension()
    return images.is_cpu and _BUILT


@cache
def _note_missing_extension() -> None:
    console.note(
        "advkey's C extension is not built, so the slower torch encoder is in use. "
        "To build it, install a C compiler and reinstall advkey."
    )


def _describe(tensor: Tensor) -> str:
    return f"{tensor.dtype} {list(tensor.shape)}"
