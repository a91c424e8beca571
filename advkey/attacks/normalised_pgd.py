"""PGD with normalised gradients and momentum, for models that reject whatever looks attacked.

Signed steps from a random start leave a texture that such a model learns to see, and its gradient
there leads nowhere. This starts from a natural image and moves each pixel in proportion to its
gradient, so that those which do not matter stay as they were.
"""

import math
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from advkey.attacks.base import Steps
from advkey.attacks.constraints import Constraint, unit_length
from advkey.attacks.knowledge import Knowledge, nearest_training_images
from advkey.attacks.multi_targeted import MultiTargeted
from advkey.attacks.objective import Best, Objective, StepRule, ascend
from advkey.manifests.records import Count
from advkey.models.ensemble import Ensemble

_DECAY = 0.8
_FIRST_STEP = 0.25  # in radii
_LONGEST_STEP = 24.0  # in byte levels a pixel, however wide the ball
_MOST_LEAD = 3.0  # of one pixel's step over the typical one's
_POOL_VALUES = 2**24


@dataclass(frozen=True)
class NormalisedPgd(MultiTargeted):
    """PGD from the clean image, in steps proportional to the gradient."""

    targets: Steps = 3
    screening_steps: Steps = 30
    finalists: Count = 1
    restarts: Count = 0

    def search(
        self,
        knowledge: Knowledge,
        model: Ensemble,
        objective: Objective,
        ball: Constraint,
        steps: int,
    ) -> Best:
        start = ball.project(self.start(knowledge, objective).float(), objective.clean)
        return ascend(objective, _NormalisedSteps(ball, objective.clean, start, steps))

    def start(self, knowledge: Knowledge, objective: Objective) -> Tensor:
        return objective.clean


class GuidedPgd(NormalisedPgd):
    """The same, from as near as the budget allows to a real image of the target class."""

    def start(self, knowledge: Knowledge, objective: Objective) -> Tensor:
        wanted = F.one_hot(objective.targets, knowledge.classes).bool()
        nearest = nearest_training_images(knowledge, objective.clean, wanted, 1, _POOL_VALUES)
        return knowledge.train_images[nearest[:, 0].cpu()].to(wanted.device)


class _NormalisedSteps(StepRule):
    pull: Tensor | float = 0.0

    def move(self, step: int, gradient: Tensor, scores: Tensor) -> None:
        ball, side = self.ball, math.sqrt(self.clean[0].numel())
        self.pull = _DECAY * self.pull + unit_length(gradient)
        direction, longest = unit_length(self.pull), _LONGEST_STEP * side
        if ball.threat.norm == "linf":
            direction, longest = (direction * side).clamp(-_MOST_LEAD, _MOST_LEAD), _LONGEST_STEP
        size = min(_FIRST_STEP * ball.stride, longest) * (1 - step / self.steps)
        self.point = ball.project(self.point + size * direction, self.clean)
