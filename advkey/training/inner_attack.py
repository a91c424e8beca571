"""The attack within a training step, on the 0–1 scale. It never makes a GPU wait for the host."""

from collections.abc import Callable

import torch
from torch import Tensor

from advkey.attacks.constraints import l2_norm, unit_length
from advkey.attacks.objective import gradients
from advkey.training.graphs import Number
from advkey.transforms.injection import to_bytes

_PATH_LENGTH = 0.75  # all of its steps together, in widths of the region


class Box:
    """L∞. No step is wasted on values within `clip` of black or white, which read alike."""

    def __init__(self, clean: Tensor, eps: Number, clip: float) -> None:
        self._lowest, self._highest = ((clean + e).clamp(clip, 1 - clip) for e in (-eps, eps))
        self.width = self._highest - self._lowest

    def anywhere(self) -> Tensor:
        return self._lowest.addcmul(self.width, torch.rand_like(self.width))

    def moved(self, points: Tensor, gradient: Tensor, size: Number) -> Tensor:
        return (points + size * gradient.sign()).clamp(self._lowest, self._highest)


class Ball:
    """L2."""

    def __init__(self, clean: Tensor, eps: Number) -> None:
        self._clean, self._eps, self.width = clean, eps, 2 * eps

    def anywhere(self) -> Tensor:
        """Not at the edge, since a random direction there spends the budget on nothing."""
        return self.moved(self._clean, torch.randn_like(self._clean), self._eps / 4)

    def moved(self, points: Tensor, gradient: Tensor, size: Number) -> Tensor:
        change = (points + size * unit_length(gradient)).clamp(0, 1) - self._clean
        return self._clean + change * (self._eps / l2_norm(change).clamp(min=1e-12)).clamp(max=1)


def ascend_within(
    region: Box | Ball,
    height: Callable[[Tensor], Tensor],
    points: Tensor,
    steps: int,
    stride: float | None,
) -> Tensor:
    """High byte images, by steps of `stride`, or else by long ones that shrink."""
    for step in range(steps):
        (gradient,) = gradients(height(points := points.detach().requires_grad_()), [points])
        size = stride or region.width * (2 * _PATH_LENGTH * (steps - step) / (steps * (steps + 1)))
        points = region.moved(points.detach(), gradient, size)
    return to_bytes(points)
