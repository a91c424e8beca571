"""Auto-PGD (Croce and Hein, 2020), with every iterate scored as the byte image it rounds to."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.attacks.constraints import Constraint, per_image
from advkey.attacks.knowledge import Knowledge
from advkey.attacks.multi_targeted import MultiTargeted
from advkey.attacks.objective import Best, Objective, StepRule, ascend, within_range
from advkey.models.ensemble import Ensemble

_NEW_STEP_SHARE = 0.75


@dataclass(frozen=True)
class AutoPgd(MultiTargeted):
    """Targeted Auto-PGD, on an objective that knows the rejection rule."""

    def search(
        self,
        knowledge: Knowledge,
        model: Ensemble,
        objective: Objective,
        ball: Constraint,
        steps: int,
    ) -> Best:
        return ascend(objective, _AdaptiveSteps(ball, objective.clean, steps))


class _AdaptiveSteps(StepRule):
    def __init__(self, ball: Constraint, clean: Tensor, steps: int) -> None:
        super().__init__(ball, clean, ball.random_point(clean), steps)
        self.previous = self.best_point = self.point
        self.best_direction = torch.zeros_like(self.point)
        self.rises = torch.zeros(len(clean), device=clean.device)
        self.last = self.best = self.best_at_check = self.rises - torch.inf
        self.size, self.halved = self.rises + 2 * ball.stride, self.rises.bool()
        self.checks, self.last_check = _checkpoints(steps), 0

    def move(self, step: int, gradient: Tensor, scores: Tensor) -> None:
        ball, point = self.ball, self.point
        direction = ball.steepest(within_range(gradient, point))
        self.rises, self.last = self.rises + (scores > self.last), scores
        improved = per_image(scores > self.best)
        self.best_point = torch.where(improved, point, self.best_point)
        self.best_direction = torch.where(improved, direction, self.best_direction)
        self.best = torch.maximum(self.best, scores)
        if step in self.checks:
            stalled = ~self.halved & (self.best <= self.best_at_check)
            self.halved = stalled | (self.rises < _NEW_STEP_SHARE * (step - self.last_check))
            self.size = torch.where(self.halved, self.size / 2, self.size)
            point = torch.where(per_image(self.halved), self.best_point, point)
            direction = torch.where(per_image(self.halved), self.best_direction, direction)
            self.rises = torch.zeros_like(self.rises)
            self.best_at_check, self.last_check = self.best, step
        ahead = ball.project(point + per_image(self.size) * direction, self.clean)
        if step:
            ahead = torch.lerp(2 * point - self.previous, ahead, _NEW_STEP_SHARE)
        self.point, self.previous = ball.project(ahead, self.clean), point


def _checkpoints(steps: int) -> set[int]:
    """The steps at which the step size may halve: ever closer together, as in the paper."""
    shares, gap = [0.22], 0.22
    while shares[-1] < 1:
        gap = max(gap - 0.03, 0.06)
        shares.append(shares[-1] + gap)
    return {math.ceil(share * steps) for share in shares}
