"""The quickest way to run a member while it trains."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from advkey import kernels
from advkey.models.member import Member

Forward = Callable[[Tensor, float], Tensor]  # (byte images, noise) → logits

_IMAGES_A_DRAW = 25


def fastest_forward(member: Member) -> Forward:
    return partial(folded_logits, member) if can_fold(member) else member


def can_fold(member: Member) -> bool:
    config, table = member.config, member.table
    if table is None or config.decoder or config.arch not in ("lenet", "lenet-wide"):
        return False
    return table.is_cpu and kernels.backend() == "c"


def folded_logits(member: Member, images: Tensor, noise: float) -> Tensor:
    """As `member(images, noise)`.

    The first layer is linear, so it takes a noisy black image apart from what each pixel adds.
    Each image gets noise of the full distribution, but a few share one draw. That leaves the
    expected gradient as it was, and saves most of a step's time.
    """
    from advkey.kernels.native import PooledConv

    body: Any = member.network.body
    first, _, _, *rest = body  # a convolution, then pooling and a ReLU, whose order is free
    assert member.table is not None
    rows, planes = member.table / 255, images.shape[1]
    draws, (channels, height, width) = -(-len(images) // _IMAGES_A_DRAW), member.input_shape
    black = torch.randn(draws, height, width, channels).mul_(noise).add_(rows[0].repeat(planes))
    with torch.autocast("cpu", enabled=False):
        fields = first(black.movedim(-1, 1)).movedim(1, -1)
        taps = first.weight.flip(2, 3).unflatten(1, (planes, -1))
        table = torch.einsum("vj,ocjyx->vcyxo", rows - rows[0], taps)
    features = F.relu(PooledConv.apply(images, table, fields, first.padding)).movedim(-1, 1)
    for layer in rest:
        features = layer(features)
    logits: Tensor = member.network.gain(features)
    return logits
