"""Each kernel in C, given tensors. Importing this fails if the extension was not built."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# After torch, so that the extension finds torch's OpenMP runtime loaded.
from advkey.kernels import _native
from advkey.kernels.folding import BYTE_VALUES

WIDEST_LEVEL = len(_native.levels()) - 1


def resources() -> tuple[int, int, bool]:
    return WIDEST_LEVEL, torch.get_num_threads(), True


def expand(images: Tensor, table: Tensor, out: Tensor) -> None:
    if out.numel() == 0:
        return
    pixels = images.numpy().ravel()
    rows = _bytes(table.contiguous()).reshape(len(table), -1)
    _native.expand(pixels, rows, _bytes(out).reshape(len(pixels), -1), resources())
    # Lets autograd notice when a buffer that it saved has been overwritten.
    torch.autograd.graph.increment_version(out)


def folded_conv(
    images: Tensor,
    folded: Tensor,
    bias: Tensor | None,
    stride: tuple[int, int],
    padding: tuple[int, int],
) -> Tensor:
    """Return N×H'×W'×O."""
    count, _, height, width = images.shape
    _, _, kernel_height, kernel_width, channels = folded.shape
    rows = (height + 2 * padding[0] - kernel_height) // stride[0] + 1
    columns = (width + 2 * padding[1] - kernel_width) // stride[1] + 1
    out = folded.new_empty((count, rows, columns, channels))
    _native.folded_conv(
        images.contiguous().numpy(),
        folded.contiguous().numpy(force=True),
        None if bias is None else bias.contiguous().numpy(force=True),
        stride,
        padding,
        out.numpy(),
        resources(),
    )
    return out


def tally_windows(images: Tensor, field: Tensor) -> Tensor:
    height, width = (field.shape[axis] - images.shape[axis + 1] + 1 for axis in (1, 2))
    out = field.new_empty((images.shape[1], height, BYTE_VALUES, width, field.shape[3]))
    pixels, values = images.contiguous().numpy(), field.contiguous().numpy(force=True)
    _native.tally_windows(pixels, values, out.numpy(), resources())
    return out


def _bytes(contiguous: Tensor) -> NDArray[np.uint8]:
    """View as bytes, because the buffer protocol has no bfloat16."""
    if contiguous.dtype != torch.uint8:
        # A dimension of size 1 may have any stride, which a change of item size refuses.
        contiguous = contiguous.as_strided((contiguous.numel(),), (1,)).view(torch.uint8)
    return contiguous.numpy()
