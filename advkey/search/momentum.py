"""A search for images that transfer: momentum (Dong et al., 2018) and shifted inputs (Xie et al.,
2019) keep it from leaning on the quirks of the one model that it can see."""

import torch
from torch import Tensor

from advkey.search.balls import Ball, unit_length
from advkey.search.goal import Goal, Record, gradients

_DECAY = 0.9
_PATH_LENGTH = 8  # all the steps together, in radii
_SHIFT_SHARE = 0.04


def momentum(goal: Goal, ball: Ball, steps: int) -> Record:
    ensemble, clean = goal.ensemble, goal.clean
    point = clean.float()
    pull = torch.zeros_like(point)
    for step in range(steps):
        inputs = (point / 255).requires_grad_()
        logits = torch.stack([scorer.relaxed(_shifted(inputs)) for scorer in ensemble.scorers])
        (gradient,) = gradients(ensemble.rule.progress(logits, goal.targets), [inputs])
        pull = _DECAY * pull + unit_length(gradient)
        size = 2 * _PATH_LENGTH * ball.stride * (1 - step / steps) / steps
        point = ball.project(point + size * ball.steepest(pull), clean)
    record, images = Record(goal), ball.to_bytes(point, clean)
    record.visit(images, ensemble.logits(images))
    return record


def _shifted(inputs: Tensor) -> Tensor:
    reach = max(1, int(_SHIFT_SHARE * min(inputs.shape[2:])))
    return inputs.roll(torch.randint(-reach, reach + 1, (2,)).tolist(), (2, 3))
