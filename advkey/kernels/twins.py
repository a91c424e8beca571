"""Each kernel in torch: the CUDA path, the fallback without a compiler, and the tests' oracle."""

import torch
from torch import Tensor
from torch.nn import functional

from advkey.kernels.folding import BYTE_VALUES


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
