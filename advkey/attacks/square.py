"""The Square attack (Andriushchenko et al., 2020): random search on scores, with no gradient."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.attacks.base import Candidates, Steps
from advkey.attacks.constraints import Constraint, L2Ball, constraint_for, l2_norm, per_image
from advkey.attacks.knowledge import Knowledge
from advkey.attacks.random_search import random_search
from advkey.errors import AdvkeyError
from advkey.parameters import Values, parameter
from advkey.threat import ThreatModel

_FIRST_SHARE = 0.8  # of the image that the first squares cover
_HALVINGS = (0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8)  # when that share halves
_SMALLEST_SIDE = 3  # that of the smallest square in L2
_TILES = 5  # a side, in the start for L2


@dataclass(frozen=True)
class Square:
    """The Square attack: random search on scores, with no gradient."""

    steps: Steps = parameter(5000, "Squares to try on each image that may yet fall.")

    @classmethod
    def defaults(cls, knows: str, quick: bool) -> Values:
        return {"steps": 500} if quick else {}

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        if min(images.shape[2:]) < _SMALLEST_SIDE:
            raise AdvkeyError(f"square needs images of at least {_SMALLEST_SIDE} pixels a side.")
        ball = constraint_for(threat, images.shape[1:])
        moves = _L2Moves(ball) if isinstance(ball, L2Ball) else _LinfMoves(ball)
        return Candidates(random_search(knowledge.proxy(), moves, self.steps, images, labels))


class _LinfMoves:
    """Points are byte images at corners of the ball."""

    def __init__(self, ball: Constraint) -> None:
        self._ball = ball

    def start(self, clean: Tensor) -> Tensor:
        """Vertical stripes."""
        return self._corner(clean, _signs(clean, 1, clean.shape[3]))

    def moved(self, points: Tensor, clean: Tensor, done: float) -> Tensor:
        square, signs = _anywhere(clean, _side(clean, done)), _signs(clean, 1, 1)
        is_same = (self._corner(clean[square], signs) == points[square]).flatten(1).all(1)
        moved = points.clone()
        moved[square] = self._corner(clean[square], signs.where(per_image(~is_same), -signs))
        return moved

    def to_bytes(self, points: Tensor, clean: Tensor) -> Tensor:
        return points

    def _corner(self, clean: Tensor, signs: Tensor) -> Tensor:
        return (clean + signs * self._ball.radius).clamp_(0, 255).round_().to(torch.uint8)


class _L2Moves:
    """Points are floats. A move takes the change out of one square, and spends it in another."""

    def __init__(self, ball: Constraint) -> None:
        self._ball = ball

    def start(self, clean: Tensor) -> Tensor:
        height, width = clean.shape[2:]
        change, side = clean * 0.0, max(_SMALLEST_SIDE, min(height, width) // _TILES)
        for top in range(height % side // 2, height - side + 1, side):
            for left in range(width % side // 2, width - side + 1, side):
                change[..., top : top + side, left : left + side] = _peaks(clean, side)
        return self._on_sphere(change, clean)

    def moved(self, points: Tensor, clean: Tensor, done: float) -> Tensor:
        change, side = points - clean, max(_side(clean, done), _SMALLEST_SIDE)
        filled, emptied = _anywhere(clean, side), _anywhere(clean, side)
        pattern = _peaks(clean, side) + _unit_planes(change[filled])
        unused = (self._ball.radius**2 - l2_norm(change).square()).clamp(min=0) / clean.shape[1]
        before = change.square().sum((2, 3), keepdim=True)
        change[filled] = change[emptied] = 0
        freed = (before - change.square().sum((2, 3), keepdim=True)).clamp(min=0)
        change[filled] = _unit_planes(pattern) * (freed + unused).sqrt()
        return self._on_sphere(change, clean)

    def to_bytes(self, points: Tensor, clean: Tensor) -> Tensor:
        return self._ball.to_bytes(points, clean)

    def _on_sphere(self, change: Tensor, clean: Tensor) -> Tensor:
        return (clean + change * (self._ball.radius / l2_norm(change).clamp(min=1e-9))).clamp(
            0, 255
        )


def _side(images: Tensor, done: float) -> int:
    (height, width), share = images.shape[2:], _FIRST_SHARE / 2 ** bisect_left(_HALVINGS, done)
    return min(max(1, round(math.sqrt(share * height * width))), height - 1, width - 1)


def _anywhere(images: Tensor, side: int) -> tuple[slice, ...]:
    """All images try the same square, each with its own signs."""
    top, left = (int(torch.randint(length - side + 1, ())) for length in images.shape[2:])
    return slice(None), slice(None), slice(top, top + side), slice(left, left + side)


def _signs(images: Tensor, *shape: int) -> Tensor:
    """For each image and colour."""
    return torch.randint(2, (*images.shape[:2], *shape), device=images.device) * 2.0 - 1


def _peaks(images: Tensor, side: int) -> Tensor:
    """The paper's η: a peak beside a trough, turned and signed at random."""

    def peak(width: int) -> Tensor:
        down, across = ((torch.arange(length) - length // 2).abs() for length in (side, width))
        heights = (torch.arange(side // 2 + 1, 0, -1) ** -2.0).cumsum(0).flip(0)
        return heights[torch.maximum(down[:, None], across)]

    both = torch.cat([peak(side // 2), -peak(side - side // 2)], 1).to(images.device)
    return _unit_planes(both.T if torch.rand(()) < 0.5 else both) * _signs(images, 1, 1)


def _unit_planes(planes: Tensor) -> Tensor:
    unit: Tensor = planes / planes.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-9)
    return unit
