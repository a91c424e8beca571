"""A search for images that transfer: momentum (Dong et al., 2018) and shifted inputs (Xie et al.,
2019) keep it from leaning on the quirks of the one model that it can see."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from advkey.attacks.constraints import Constraint, unit_length
from advkey.attacks.knowledge import Knowledge
from advkey.attacks.multi_targeted import MultiTargeted
from advkey.attacks.objective import Best, Objective, StepRule, ascend
from advkey.models.ensemble import Ensemble

_DECAY = 0.9
_PATH_LENGTH = 8  # all the steps together, in radii
_SHIFT_SHARE = 0.04


@dataclass(frozen=True)
class MomentumPgd(MultiTargeted):
    """PGD with momentum and shifted inputs, which transfers best."""

    def search(
        self,
        knowledge: Knowledge,
        model: Ensemble,
        objective: Objective,
        ball: Constraint,
        steps: int,
    ) -> Best:
        clean = objective.clean

        def shifted_logits(inputs: Tensor, targets: Tensor) -> Tensor:
            scorers = model.towards(targets).scorers
            return torch.stack([scorer.relaxed(_shifted(inputs)) for scorer in scorers])

        moves, best = _MomentumSteps(ball, clean, clean.float(), steps), Best(objective)
        shifted = replace(objective, aimed_logits=shifted_logits)
        images = ascend(shifted, moves, on_bytes=False).images
        best.visit(images, model.logits(images))
        return best


class _MomentumSteps(StepRule):
    pull: Tensor | float = 0.0

    def move(self, step: int, gradient: Tensor, scores: Tensor) -> None:
        ball, steps = self.ball, self.steps
        self.pull = _DECAY * self.pull + unit_length(gradient)
        size = 2 * _PATH_LENGTH * ball.stride * (1 - step / steps) / steps
        self.point = ball.project(self.point + size * ball.steepest(self.pull), self.clean)


def _shifted(inputs: Tensor) -> Tensor:
    reach = max(1, int(_SHIFT_SHARE * min(inputs.shape[2:])))
    return inputs.roll(torch.randint(-reach, reach + 1, (2,)).tolist(), (2, 3))
