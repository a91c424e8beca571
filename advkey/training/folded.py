"""Training a network that convolves raw digests, without ever building them."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advkey import kernels
from advkey.defenses.member import Member

_IMAGES_A_DRAW = 16


def can_fold(member: Member) -> bool:
    network = member.network
    if member.table is None or member.blueprint.decoder or not network.is_built_in:
        return False
    first = network.body[0] if isinstance(network.body, nn.Sequential) else None
    in_c = member.table.is_cpu and kernels.backend() == "c"
    return in_c and type(first) is nn.Conv2d and first.stride == (1, 1)


def folded_logits(member: Member, images: Tensor, noise: float) -> Tensor:
    """As `member(images, noise)`. The first layer is linear, so it takes the noise apart.

    Each image gets noise of the full distribution, but a few share one draw. That leaves the
    expected gradient as it was, and saves most of a step's time.
    """
    body: Any = member.network.body
    first, *rest = body
    assert member.table is not None
    features = _Folded.apply(images, member.table / 255, first.weight, first.bias, first.padding)
    if noise:
        draws, (channels, height, width) = -(-len(images) // _IMAGES_A_DRAW), member.input_shape
        fields = torch.randn(draws, height, width, channels).movedim(-1, 1)
        heard = F.conv2d(fields, first.weight * noise, padding=first.padding).float()
        shares = F.one_hot(torch.arange(len(images)) % draws).float()
        flat = features.movedim(1, -1)
        with torch.autocast("cpu", enabled=False):
            summed = torch.addmm(flat.flatten(1), shares, heard.movedim(1, -1).flatten(1))
        features = summed.view(flat.shape).movedim(-1, 1)
    for layer in rest:
        features = layer(features)
    logits: Tensor = member.network.gain(features)
    return logits


class _Folded(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        images: Tensor,
        rows: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        padding: tuple[int, int],
    ) -> Tensor:
        ctx.save_for_backward(images, rows)
        ctx.kernel, ctx.padding = weight.shape[2:], padding
        return kernels.folded_conv(images, kernels.fold(rows, weight), bias, (1, 1), padding)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (images, rows), gradient = ctx.saved_tensors, gradients[0].movedim(1, -1)
        down, across = (size - 1 - pad for size, pad in zip(ctx.kernel, ctx.padding, strict=True))
        sums = kernels.tally_windows(images, F.pad(gradient, (0, 0, across, across, down, down)))
        weight = torch.einsum("cyvxo,vj->ocjyx", sums, rows).flip(3, 4).flatten(1, 2)
        bias = gradient.sum((0, 1)).sum(0) if ctx.needs_input_grad[3] else None
        return None, None, weight, bias, None
