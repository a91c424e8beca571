"""The attacks that are made for L0: one on gradients, and one on scores."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.attacks.base import Candidates, Steps
from advkey.attacks.constraints import Constraint, L0Ball, constraint_for, per_image, unit_length
from advkey.attacks.knowledge import Knowledge
from advkey.attacks.multi_targeted import MultiTargeted
from advkey.attacks.objective import Best, Objective, StepRule, ascend
from advkey.attacks.random_search import random_search
from advkey.models.ensemble import Ensemble
from advkey.parameters import Values, parameter
from advkey.threat import ThreatModel

_STEP = 0.25  # of a colour's range, and of a typical place's score
_PATIENCE = 3  # steps with the same places, after which they are drawn again

_FIRST_SHARE = 0.8  # of the pixels that a move replaces, before it is divided
_DIVISORS = (2, 4, 5, 6, 8, 10, 12, 15, 20)
_UNTIL = (0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8)


@dataclass(frozen=True)
class SparsePgd(MultiTargeted):
    """Sparse-PGD (Zhong, Huang and Liu, 2024), which learns the places apart from the colours."""

    screening_steps: Steps = 60
    steps: Steps = 300

    def search(
        self,
        knowledge: Knowledge,
        model: Ensemble,
        objective: Objective,
        ball: Constraint,
        steps: int,
    ) -> Best:
        assert isinstance(ball, L0Ball)
        return ascend(objective, _SparseSteps(ball, objective.clean, steps))


class _SparseSteps(StepRule):
    """Half of the steps take the paper's unprojected gradient, and then half its projected one."""

    ball: L0Ball

    def __init__(self, ball: L0Ball, clean: Tensor, steps: int) -> None:
        self.colours = (clean + 255 * (2 * torch.rand_like(clean * 1.0) - 1)).clamp(0, 255)
        self.places = torch.randn_like(self.colours[:, :1])
        self.chosen, self.idle = ball.keep_best(self.places), clean.new_zeros(len(clean))
        super().__init__(ball, clean, torch.where(self.chosen, self.colours, clean), steps)

    def move(self, step: int, gradient: Tensor, scores: Tensor) -> None:
        soft = self.places.sigmoid()
        worth = (gradient * (self.colours - self.clean)).sum(1, keepdim=True) * soft * (1 - soft)
        places = self.places + _STEP * math.sqrt(soft[0].numel()) * unit_length(worth)
        pull = gradient.sign() if 2 * step < self.steps else gradient.sign() * self.chosen
        self.colours = (self.colours + 255 * _STEP * pull).clamp(0, 255)
        chosen = self.ball.keep_best(places)
        self.idle = (self.idle + 1) * (chosen == self.chosen).flatten(1).all(1) % (_PATIENCE + 1)
        self.places = torch.where(
            per_image(self.idle == _PATIENCE), torch.randn_like(places), places
        )
        self.chosen, self.point = chosen, torch.where(chosen, self.colours, self.clean)


@dataclass(frozen=True)
class SparseRs:
    """Sparse-RS (Croce et al., 2022): random search on scores, with no gradient."""

    steps: Steps = parameter(10_000, "Changes to try on each image that may yet fall.")

    @classmethod
    def defaults(cls, knows: str, quick: bool) -> Values:
        return {"steps": 1000} if quick else {}

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        moves = _PixelMoves(int(constraint_for(threat, images.shape[1:]).radius))
        return Candidates(random_search(knowledge.proxy(), moves, self.steps, images, labels))


@dataclass(frozen=True)
class _PixelMoves:
    """A point has a column for each changed pixel: its place, and then 0 or 1 for each colour."""

    pixels: int

    def start(self, clean: Tensor) -> Tensor:
        places = torch.rand_like(clean[:, :1].flatten(2) * 1.0).topk(self.pixels).indices
        return torch.cat([places, self._colours(clean, self.pixels)], 1)[:, :, None]

    def moved(self, points: Tensor, clean: Tensor, done: float) -> Tensor:
        count = max(1, int(self.pixels * _FIRST_SHARE / _DIVISORS[bisect_left(_UNTIL, done)]))
        old, new = (
            torch.randperm(size, device=clean.device)[:count]
            for size in (self.pixels, clean[0, 0].numel())
        )
        moved, places = points.clone(), points[:, 0, 0]
        is_taken = (places[:, :, None] == new).any(1)
        moved[:, 0, 0, old] = torch.where(is_taken, places[:, old], new)
        colours = self._colours(clean, count)
        if count == 1:  # a try that changes nothing would be wasted
            at = moved[:, :1, 0, old].expand(colours.shape)
            is_same = (colours * 255 == clean.flatten(2).gather(2, at)).all(1, keepdim=True)
            colours = torch.where(is_same, 1 - colours, colours)
        moved[:, 1:, 0, old] = colours
        return moved

    def to_bytes(self, points: Tensor, clean: Tensor) -> Tensor:
        places, colours = points[:, :1, 0], (points[:, 1:, 0] * 255).to(torch.uint8)
        return clean.flatten(2).scatter(2, places.expand(colours.shape), colours).view(clean.shape)

    def _colours(self, clean: Tensor, count: int) -> Tensor:
        return torch.randint(2, (*clean.shape[:2], count), device=clean.device)
