"""Auto-PGD (Croce and Hein, 2020), with every iterate scored as the byte image it rounds to."""

import math

import torch
from torch import Tensor

from advkey.search.balls import Ball, per_image
from advkey.search.goal import Goal, Record, gradients

_NEW_STEP_SHARE = 0.75


def apgd(goal: Goal, ball: Ball, steps: int) -> Record:
    record = Record(goal)
    clean = goal.clean
    point = previous = best_point = ball.random_point(clean)
    best_direction = torch.zeros_like(point)
    rises = torch.zeros(len(clean), device=clean.device)
    last = best = best_at_check = rises - torch.inf
    size = rises + 2 * ball.stride
    halved = rises.bool()
    checks, last_check = _checkpoints(steps), 0

    for step in range(steps + 1):
        inputs, progress, staying = record.visit_with_gradient(ball.to_bytes(point, clean))
        if step == steps or not staying.any():
            break
        direction = ball.steepest(_usable(gradients(progress, [inputs])[0], point))
        progress = progress.detach()
        rises, last = rises + (progress > last), progress
        improved = per_image(progress > best)
        best_point = torch.where(improved, point, best_point)
        best_direction = torch.where(improved, direction, best_direction)
        best = torch.maximum(best, progress)

        if step in checks:
            stalled = ~halved & (best <= best_at_check)
            halved = stalled | (rises < _NEW_STEP_SHARE * (step - last_check))
            size = torch.where(halved, size / 2, size)
            point = torch.where(per_image(halved), best_point, point)
            direction = torch.where(per_image(halved), best_direction, direction)
            rises, best_at_check, last_check = torch.zeros_like(rises), best, step

        ahead = ball.project(point + per_image(size) * direction, clean)
        if step:
            ahead = torch.lerp(2 * point - previous, ahead, _NEW_STEP_SHARE)
        point, previous = ball.project(ahead, clean), point

        if not staying.all():
            clean, point, previous, best_point, best_direction = (
                state[staying] for state in (clean, point, previous, best_point, best_direction)
            )
            rises, last, best, best_at_check, size, halved = (
                state[staying] for state in (rises, last, best, best_at_check, size, halved)
            )
    return record


def _usable(gradient: Tensor, point: Tensor) -> Tensor:
    """Drop the part that points out of a byte's range, which would only waste the step."""
    return gradient.masked_fill(
        ((point <= 0) & (gradient < 0)) | ((point >= 255) & (gradient > 0)), 0
    )


def _checkpoints(steps: int) -> set[int]:
    """The steps at which the step size may halve: ever closer together, as in the paper."""
    shares, gap = [0.22], 0.22
    while shares[-1] < 1:
        gap = max(gap - 0.03, 0.06)
        shares.append(shares[-1] + gap)
    return {math.ceil(share * steps) for share in shares}
