"""Folds a byte table into the convolution that follows it."""

import torch
from torch import Tensor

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
