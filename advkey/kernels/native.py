"""Each kernel in C, given tensors. Importing this fails if the extension was not built."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# After torch, so that the extension finds torch's OpenMP runtime loaded.
from advkey.kernels import _native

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


def add_noise(images: Tensor, words: NDArray[np.uint32], last_words: NDArray[np.uint32]) -> Tensor:
    out = torch.empty(words.shape, dtype=torch.float32)
    _native.add_noise(images.contiguous().numpy(), words, last_words, out.numpy(), resources())
    return out


class PooledConv(torch.autograd.Function):
    """`apply(images, table, fields, padding)`: a convolution by lookups, then 2×2 max pooling.

    `table` is [256, C, kh, kw, O], with its taps in reverse order and nothing for the value 0.
    `fields` is D×H'×W'×O, and image i's sums start from field i mod D. The result is channels-last.
    """

    @staticmethod
    def forward(
        ctx: Any, images: Tensor, table: Tensor, fields: Tensor, padding: tuple[int, int]
    ) -> Tensor:
        _, height, width, channels = fields.shape
        shape = (len(images), height // 2, width // 2, channels)
        pooled, winners = fields.new_empty(shape), fields.new_empty(shape)
        _pooled_conv(images, table[None], fields, padding, pooled, winners, False)
        ctx.save_for_backward(images, winners)
        ctx.table_shape, ctx.fields_shape, ctx.padding = table.shape, fields.shape, padding
        return pooled

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        images, winners = ctx.saved_tensors
        fields = winners.new_zeros(ctx.fields_shape)
        tables = winners.new_zeros(len(fields), *ctx.table_shape)
        _pooled_conv(images, tables, fields, ctx.padding, gradients[0], winners, True)
        return None, tables.sum(0), fields, None


def _pooled_conv(*arguments: Any) -> None:
    arrays: list[Any] = [
        each.contiguous().numpy(force=True) if isinstance(each, Tensor) else each
        for each in (*arguments, resources())
    ]
    _native.pooled_conv(*arrays)


def _bytes(contiguous: Tensor) -> NDArray[np.uint8]:
    """View as bytes, because the buffer protocol has no bfloat16."""
    if contiguous.dtype != torch.uint8:
        # A dimension of size 1 may have any stride, which a change of item size refuses.
        contiguous = contiguous.as_strided((contiguous.numel(),), (1,)).view(torch.uint8)
    return contiguous.numpy()
