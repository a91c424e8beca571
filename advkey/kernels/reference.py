"""The kernels in torch: their test oracle, and their path on CUDA or without a compiler."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

BYTE_VALUES = 256
# The extra rows are zero. Padding looks up the first, and the rest let C load whole vectors.
FOLDED_ROWS = BYTE_VALUES + 16


def fold(rows: Tensor, weight: Tensor) -> Tensor:
    """Work out what each byte value adds to the output at each tap of a convolution.

    `rows` is [256, k]. `weight` is [O, C*k, kh, kw], where input channel c*k + j is column j of
    plane c. The result is float32 [FOLDED_ROWS, C, kh, kw, O], and carries no gradient.
    """
    if rows.ndim != 2 or len(rows) != BYTE_VALUES or rows.shape[1] == 0:
        raise ValueError(f"rows must be [256, k], not {list(rows.shape)}")
    columns = rows.shape[1]
    if weight.ndim != 4 or weight.shape[1] % columns:
        raise ValueError(f"weight must be [O, C*{columns}, kh, kw], not {list(weight.shape)}")
    # In float64, which neither autocast nor TF32 can coarsen.
    by_plane = weight.detach().double().unflatten(1, (-1, columns))
    sums = torch.einsum("vj,ocjyx->vcyxo", rows.detach().double(), by_plane)
    folded = sums.new_zeros((FOLDED_ROWS, *sums.shape[1:]), dtype=torch.float32)
    folded[:BYTE_VALUES] = sums
    return folded


def expand(images: Tensor, table: Tensor, out: Tensor) -> None:
    rows = out.view(images.numel(), table.shape[1])
    torch.index_select(table.detach(), 0, images.flatten().int(), out=rows)


def folded_conv(
    images: Tensor,
    folded: Tensor,
    bias: Tensor | None,
    stride: tuple[int, int],
    padding: tuple[int, int],
) -> Tensor:
    """Return N×H'×W'×O."""
    _, planes, height, width, channels = folded.shape
    taps = planes * height * width
    border = (padding[1], padding[1], padding[0], padding[0])
    padded = functional.pad(images.int(), border, value=BYTE_VALUES)
    windows = padded.unfold(2, height, stride[0]).unfold(3, width, stride[1])
    values = windows.permute(0, 2, 3, 1, 4, 5).flatten(3)
    entries = torch.arange(taps, dtype=torch.int32, device=images.device).add(values, alpha=taps)
    sums = functional.embedding_bag(
        entries.reshape(-1, taps), folded.detach().reshape(-1, channels), mode="sum"
    )
    if bias is not None:
        sums += bias.detach()
    return sums.view(*values.shape[:3], channels)


def add_noise(images: Tensor, words: NDArray[np.uint32], last_words: NDArray[np.uint32]) -> Tensor:
    def signed(values: NDArray[np.uint32]) -> Tensor:
        """In the same order, as torch cannot search unsigned words."""
        return torch.from_numpy(values.view(np.int32)).to(images.device) ^ -(2**31)

    cells = torch.searchsorted(signed(last_words), signed(words), out_int32=True)
    return cells.add_(images[:, None]).sub_(len(last_words) // 2).float().mul_(1 / 255)
