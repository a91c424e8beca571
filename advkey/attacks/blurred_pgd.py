"""PGD on a blurred gradient (Dong et al., 2019), for models whose own is ragged.

Adversarial training leaves such gradients. They miss the wins that need a whole patch to
move together, which Square finds.
"""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from advkey.attacks.base import Steps
from advkey.attacks.constraints import Constraint
from advkey.attacks.knowledge import Knowledge
from advkey.attacks.multi_targeted import MultiTargeted
from advkey.attacks.objective import Best, Objective, StepRule, ascend
from advkey.manifests.records import Count
from advkey.models.ensemble import Ensemble

_LAST_STEP = 0.04  # in radii


@dataclass(frozen=True)
class BlurredPgd(MultiTargeted):
    """PGD from random starts, whose gradient is blurred for the first half of its steps."""

    screening_steps: Steps = 40
    finalists: Count = 2

    def search(
        self,
        knowledge: Knowledge,
        model: Ensemble,
        objective: Objective,
        ball: Constraint,
        steps: int,
    ) -> Best:
        clean = objective.clean
        return ascend(objective, _BlurredSteps(ball, clean, ball.random_point(clean), steps))


@dataclass(frozen=True)
class LongBlurredPgd(BlurredPgd):
    """`blurred-pgd` at several times the length, for when a lesser attack has done better."""

    screening_steps: Steps = 100
    finalists: Count = 4
    steps: Steps = 200
    restarts: Count = 6


class _BlurredSteps(StepRule):
    def move(self, step: int, gradient: Tensor, scores: Tensor) -> None:
        if 2 * step < self.steps:
            gradient = F.avg_pool2d(F.pad(gradient, (1, 1, 1, 1)), 3, 1)
        size = self.ball.stride * (1 - step / self.steps + _LAST_STEP)
        self.point = self.ball.project(self.point + size * self.ball.steepest(gradient), self.clean)
