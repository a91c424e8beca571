"""PGD as Zhu runs it (eq. 3): a random start, even steps, and the last iterate."""

from dataclasses import replace

import torch
from torch import Tensor

from advkey.search.aim import Aim, Loss, cross_entropy
from advkey.search.balls import Ball

_PATH_LENGTH = 2.5  # all the steps together, in radii: enough to cross the ball from any start


def pgd(
    aim: Aim, ball: Ball, steps: int, loss: Loss = cross_entropy, is_done: Loss | None = None
) -> Tensor:
    """With `is_done`, every iterate is tried as bytes, and an image leaves once that holds."""
    found, active = aim.clean.clone(), torch.arange(len(aim.clean), device=aim.clean.device)
    points = ball.random_point(aim.clean)
    size = _PATH_LENGTH * ball.stride / steps
    for _ in range(steps):
        tried = ball.to_bytes(points, aim.clean) if is_done else points
        direction, logits = aim.descent(loss, tried)
        points = ball.project(points + size * ball.steepest(direction), aim.clean)
        if is_done and (done := is_done(aim.rule, logits, aim.targets)).any():
            found[active[done]] = tried[done]
            if done.all():
                return found
            active, points = active[~done], points[~done]
            aim = replace(aim, clean=aim.clean[~done], targets=aim.targets[~done])
    found[active] = ball.to_bytes(points, aim.clean)
    return found
