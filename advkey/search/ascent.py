"""Adversarial training's inner attack: a few signed steps within an L∞ distance."""

from collections.abc import Callable

import torch
from torch import Tensor

from advkey.search.goal import gradients
from advkey.transforms.injection import to_bytes


def ascend(
    height: Callable[[Tensor], Tensor], images: Tensor, eps: float, steps: int, stride: float | None
) -> Tensor:
    """Byte images near `images` that are higher. `eps` and `stride` are on the 0–1 scale."""
    clean = images / 255
    lowest, highest = (clean - eps).clamp(min=0), (clean + eps).clamp(max=1)
    spread = eps * torch.rand_like(clean[:, :1, :1, :1])
    points = (clean + spread * (2 * torch.rand_like(clean) - 1)).clamp(0, 1)
    for step in range(steps):
        (gradient,) = gradients(height(points.requires_grad_()), [points])
        size = stride or 3 * eps * (steps - step) / (steps * (steps + 1))
        points = points.detach().add(gradient.sign(), alpha=size).clamp(lowest, highest)
    return to_bytes(points)
