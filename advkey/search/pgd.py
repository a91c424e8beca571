"""Targeted PGD as Zhu runs it (eq. 3): a random start, even steps, and the last iterate."""

from torch import Tensor

from advkey.search.aim import Aim, Loss, cross_entropy
from advkey.search.balls import Ball

PATH_LENGTH = 2.5  # all the steps together, in radii: enough to cross the ball from any start


def pgd(aim: Aim, ball: Ball, steps: int, loss: Loss = cross_entropy) -> Tensor:
    points = ball.random_point(aim.clean)
    size = PATH_LENGTH * ball.stride / steps
    for _ in range(steps):
        direction, _ = aim.descent(loss, points)
        points = ball.project(points + size * ball.steepest(direction), aim.clean)
    return ball.to_bytes(points, aim.clean)
