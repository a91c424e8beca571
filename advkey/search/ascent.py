"""Adversarial training's inner attack: a few signed steps within an L∞ distance."""

from collections.abc import Callable

import torch
from torch import Tensor

from advkey.search.goal import gradients
from advkey.transforms.injection import to_bytes

_PATH_LENGTH = 0.75  # all the steps together, in widths of a pixel's range


def ascend(
    height: Callable[[Tensor], Tensor],
    lowest: Tensor,
    highest: Tensor,
    steps: int,
    stride: float | None,
    start: Tensor | None,
) -> Tensor:
    """High byte images between two bounds. With no `start`, from anywhere between them.

    All are on the 0–1 scale.
    """
    width = highest - lowest
    points = lowest.addcmul(width, torch.rand_like(width)) if start is None else start
    for step in range(steps):
        (gradient,) = gradients(height(points.requires_grad_()), [points])
        size = stride or width * (2 * _PATH_LENGTH * (steps - step) / (steps * (steps + 1)))
        points = (points.detach() + size * gradient.sign()).clamp(lowest, highest)
    return to_bytes(points)
