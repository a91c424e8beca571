"""Carlini and Wagner's attacks (2017) in L2, L0 and L∞, on bytes.

The paper restarts Adam for each value of its constant, its bound τ or its set of free pixels.
Here they move between the steps of one run.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from advkey.attacks.base import EachTarget, Steps
from advkey.attacks.constraints import Constraint, per_image, unit_length
from advkey.attacks.objective import Objective
from advkey.models.rules import KAPPA, Rule, lead

_MOMENTUM, _SQUARE_MOMENTUM = 0.5, 0.95
_FIRST_RATE, _LAST_RATE = 0.3, 0.01  # steps, as shares of the largest change that has worked
_FIRST_SCALE = 128.0  # stands for that change until something has worked
_FIRST_CONSTANT, _CONSTANT_FACTOR = 255.0, 1.4
_FIRST_CUT = 0.3
_PATIENCE = 6
# In L2 an angle moves by a fixed step until something has worked, and by less afterwards.
_TANH_L2_RATE = 0.05 * 127.5
_SQUEEZE = 0.999999
_WIDEST_ANGLE = math.atanh(_SQUEEZE)


class CarliniWagner(EachTarget):
    """Carlini and Wagner's attack towards each wrong class, clipped to the range of a byte."""

    def search(self, objective: Objective, ball: Constraint) -> Tensor:
        return carlini_wagner(objective, ball, self.steps)


@dataclass(frozen=True)
class TanhCarliniWagner(EachTarget):
    """The same through tanh, as Taran ran it. A pixel then takes longer to move."""

    steps: Steps = 200

    def search(self, objective: Objective, ball: Constraint) -> Tensor:
        return carlini_wagner(objective, ball, self.steps, tanh=True)


def hinged_lead(rule: Rule, logits: Tensor, targets: Tensor) -> Tensor:
    """Minus Zhu's equation 4: a member is left alone once the target leads by κ."""
    return (lead(rule.confidences(logits), targets) - KAPPA).clamp(max=0).sum(0)


def carlini_wagner(
    objective: Objective, ball: Constraint, steps: int, *, tanh: bool = False, zhu: bool = False
) -> Tensor:
    """The closest success in `ball`'s norm, else the last iterate. Either may be outside it.

    Args:
        objective: The model, the images and their targets.
        ball: Its norm chooses the attack.
        steps: How many gradients to take.
        tanh: Stay in range by the reference code's change of variables, under which black and
            white pixels are slow to move. Otherwise clip, which frees every pixel.
        zhu: Start at random, and count a lead of κ as a success, accepted or not (Zhu VI-D and
            VII-A). Otherwise start from the image, and succeed as soon as it is accepted.
    """
    clean, rule = objective.clean, objective.rule
    score = partial(hinged_lead, rule) if zhu else rule.target_lead
    norm = _NORMS[ball.threat.norm](clean)
    changes = mean = square = torch.zeros_like(clean, dtype=torch.float32)
    if zhu:
        changes = ball.random_point(clean) - clean
    if tanh:
        angles = to_angles(clean + changes)
        changes = from_angles(angles) - clean
    best, smallest = clean, changes.new_full((len(clean),), torch.inf)
    scale = torch.full_like(smallest, _FIRST_SCALE)

    for step in range(1, steps + 1):
        points = clean + changes
        images = points.round().to(torch.uint8)
        direction, logits = objective.gradient(score, images)
        direction = unit_length(direction)  # sigmoids saturate
        if zhu:
            succeeded = score(logits, objective.targets) == 0
        else:
            nearest, margin = rule.decide(logits)
            succeeded = (nearest == objective.targets) & (margin > rule.safe_margin)
        sizes = smallest.clone()
        sizes[succeeded] = (ball.distance(images[succeeded], clean[succeeded]) * ball.unit).float()
        improved = succeeded & (sizes < smallest)
        best = torch.where(per_image(improved | smallest.isinf()), images, best)
        smallest = torch.where(improved, sizes, smallest)
        scale = torch.where(improved, changes.flatten(1).abs().amax(1), scale)

        left = (1 + math.cos(math.pi * step / steps)) / 2
        norm.adapt(_Step(succeeded, improved, smallest, direction, changes, left))
        push = norm.push(direction, changes)
        if tanh:  # times its slope
            push = push * (points * (255 - points)).mul_(127.5**-2)
        mean = mean.lerp(push, 1 - _MOMENTUM)
        square = square.lerp(push.square(), 1 - _SQUARE_MOMENTUM)
        unbias = math.sqrt(1 - _SQUARE_MOMENTUM**step) / (1 - _MOMENTUM**step)
        rate = scale * norm.rate(left)
        if tanh and isinstance(norm, _L2):
            rate = _TANH_L2_RATE * torch.where(smallest.isinf(), 1, 0.05 + 0.5 * left)
        move = per_image(rate * unbias) * mean / square.sqrt().add_(1e-12)
        if tanh:
            angles = angles.add(move, alpha=1 / 127.5).clamp_(-_WIDEST_ANGLE, _WIDEST_ANGLE)
            free = from_angles(angles).sub_(clean)
            if (changes := norm.confine(free)) is not free:
                angles = torch.where(changes == free, angles, to_angles(clean + changes))
                changes = from_angles(angles).sub_(clean)
        else:
            changes = (clean + norm.confine(changes + move)).clamp(0, 255) - clean
    return best


def to_angles(points: Tensor) -> Tensor:
    """The numbers whose tanh gives these byte levels. They are finite at 0 and 255."""
    return ((points / 127.5 - 1) * _SQUEEZE).atanh()


def from_angles(angles: Tensor) -> Tensor:
    return (2 * angles).sigmoid_().mul_(255)


class _Step(NamedTuple):
    succeeded: Tensor
    improved: Tensor
    smallest: Tensor  # the size of the best success, in levels or pixels; infinite before one
    direction: Tensor
    changes: Tensor
    left: float  # falls from 1 to 0 over the run


class _Norm(ABC):
    """How one of the three attacks keeps its changes small."""

    @abstractmethod
    def adapt(self, step: _Step) -> None:
        """Learn from one step."""

    def rate(self, left: float) -> float:
        return _LAST_RATE + (_FIRST_RATE - _LAST_RATE) * left

    def push(self, direction: Tensor, changes: Tensor) -> Tensor:
        return direction

    def confine(self, changes: Tensor) -> Tensor:
        return changes


class _L2(_Norm):
    """Descend ½‖δ‖² + c·f, where c rises after a failure and falls after a success."""

    def __init__(self, clean: Tensor) -> None:
        self._constant = torch.full((len(clean),), _FIRST_CONSTANT, device=clean.device)

    def adapt(self, step: _Step) -> None:
        factor = _CONSTANT_FACTOR ** torch.where(step.smallest.isinf(), 1, 0.03 + 0.3 * step.left)
        self._constant *= torch.where(step.succeeded, 1 / factor, factor)

    def push(self, direction: Tensor, changes: Tensor) -> Tensor:
        return per_image(self._constant) * direction - changes


class _Tightening(_Norm):
    """Ask for less than the best so far, and for a smaller cut when that keeps failing."""

    def __init__(self, clean: Tensor) -> None:
        self._bound = torch.full((len(clean),), torch.inf, device=clean.device)
        self._cut = torch.full_like(self._bound, _FIRST_CUT)
        self._waited = torch.zeros_like(self._bound)

    def adapt(self, step: _Step) -> None:
        smallest = step.smallest
        self._waited = (self._waited + 1).masked_fill(step.improved | smallest.isinf(), 0)
        self._cut = torch.where(self._stuck, self._cut / 2, self._cut)
        self._bound = (smallest * (1 - self._cut)).floor().minimum(smallest - 1).clamp(min=0)

    @property
    def _stuck(self) -> Tensor:
        return self._waited % _PATIENCE == _PATIENCE - 1


class _Linf(_Tightening):
    def confine(self, changes: Tensor) -> Tensor:
        return changes.clamp(-per_image(self._bound), per_image(self._bound))


class _L0(_Tightening):
    """After each success, put back the pixels whose changes are worth least: g·δ."""

    def __init__(self, clean: Tensor) -> None:
        super().__init__(clean)
        self._clean = clean
        self._ranks = torch.zeros_like(clean[:, :1], dtype=torch.int64)

    def adapt(self, step: _Step) -> None:
        super().adapt(step)
        # The paper never frees a pixel again. When stuck, rank by what each could give instead.
        room = 255.0 * (step.direction > 0) - self._clean
        changes = torch.where(per_image(self._stuck), room, step.changes)
        due = step.improved | self._stuck
        places = (step.direction * changes)[due].abs().sum(1, keepdim=True)
        order = places.flatten(1).argsort(dim=1, descending=True, stable=True)
        self._ranks[due] = order.argsort(dim=1).view(places.shape)

    def rate(self, left: float) -> float:
        return _FIRST_RATE  # the few pixels left have far to go, right to the end

    def confine(self, changes: Tensor) -> Tensor:
        return changes * (self._ranks < per_image(self._bound))


_NORMS: dict[str, type[_L2 | _Linf | _L0]] = {"l2": _L2, "linf": _Linf, "l0": _L0}
