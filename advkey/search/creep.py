"""A search for models that reject whatever looks attacked.

Signed steps from a random start leave a texture that such a model learns to see, and its gradient
there leads nowhere. This starts from a natural image and moves each pixel in proportion to its
gradient, so that those which do not matter stay as they were.
"""

import math

import torch
from torch import Tensor

from advkey.search.balls import Ball, LinfBall, unit_length
from advkey.search.goal import Goal, Record, gradients

_DECAY = 0.8
_FIRST_STEP = 0.25  # in radii
_LONGEST_STEP = 24.0  # in byte levels a pixel, however wide the ball
_MOST_LEAD = 3.0  # of one pixel's step over the typical one's


def creep(goal: Goal, ball: Ball, steps: int, starts: Tensor | None = None) -> Record:
    record, clean = Record(goal), goal.clean
    point = ball.project((clean if starts is None else starts).float(), clean)
    pull, side = torch.zeros_like(point), math.sqrt(clean[0].numel())
    is_linf = isinstance(ball, LinfBall)
    first_step = min(_FIRST_STEP * ball.stride, _LONGEST_STEP * (1 if is_linf else side))

    for step in range(steps + 1):
        inputs, progress, staying = record.visit_with_gradient(ball.to_bytes(point, clean))
        if step == steps or not staying.any():
            break
        (gradient,) = gradients(progress, [inputs])
        pull = _DECAY * pull + unit_length(gradient)
        direction = unit_length(pull)
        if is_linf:
            direction = (direction * side).clamp(-_MOST_LEAD, _MOST_LEAD)
        point = ball.project(point + first_step * (1 - step / steps) * direction, clean)
        if not staying.all():
            clean, point, pull = clean[staying], point[staying], pull[staying]
    return record
