"""The set of images within a budget. Everything here is in byte levels, 0 to 255."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from advkey.threat import ThreatModel

TOLERANCE = 1e-9  # for the rounding in ε itself, such as 8/255
_RETRACTED_AT_ONCE = 32


def per_image(values: Tensor) -> Tensor:
    """One number an image, shaped to broadcast against N×C×H×W."""
    return values.view(-1, 1, 1, 1)


def l2_norm(changes: Tensor) -> Tensor:
    return per_image(changes.flatten(1).norm(dim=1))


def unit_length(changes: Tensor) -> Tensor:
    return changes / l2_norm(changes).clamp(min=1e-30)


class Constraint(ABC):
    unit = 255  # byte levels to one unit of ε

    def __init__(self, threat: ThreatModel, shape: tuple[int, ...]) -> None:
        self.threat = threat
        self.radius = min(threat.eps * self.unit, self._diameter(shape))

    def distance(self, images: Tensor, clean: Tensor) -> Tensor:
        """Between byte images, in the units of ε. In float64 the sums of squares are exact."""
        return self._size(images.double() - clean) / self.unit

    def contains(self, images: Tensor, clean: Tensor) -> Tensor:
        return self.distance(images, clean) <= self.threat.eps + TOLERANCE

    def project(self, points: Tensor, clean: Tensor) -> Tensor:
        """Bring float points inside both the ball and the range of a byte."""
        return (clean + self._shrink(points - clean)).clamp(0, 255)

    def to_bytes(self, points: Tensor, clean: Tensor) -> Tensor:
        """A byte image near each point that is within the budget."""
        return self.project(points.float(), clean).round().to(torch.uint8)

    def random_point(self, clean: Tensor) -> Tensor:
        noise = torch.rand(clean.shape, device=clean.device) * 2 - 1
        return self.project(clean + noise * self.stride, clean)

    @property
    def stride(self) -> float:
        """The length of step, along `steepest`, that reaches the ball's edge."""
        return self.radius

    @abstractmethod
    def steepest(self, gradient: Tensor) -> Tensor:
        """The unit step that gains most."""

    @abstractmethod
    def _size(self, changes: Tensor) -> Tensor: ...

    @abstractmethod
    def _shrink(self, changes: Tensor) -> Tensor: ...

    @abstractmethod
    def _diameter(self, shape: tuple[int, ...]) -> float: ...


class LinfBall(Constraint):
    def steepest(self, gradient: Tensor) -> Tensor:
        return gradient.sign()

    def _size(self, changes: Tensor) -> Tensor:
        return changes.flatten(1).abs().amax(1)

    def _shrink(self, changes: Tensor) -> Tensor:
        return changes.clamp(-self.radius, self.radius)

    def _diameter(self, shape: tuple[int, ...]) -> float:
        return 255


class L2Ball(Constraint):
    def project(self, points: Tensor, clean: Tensor) -> Tensor:
        # Clip first as well, so that no budget goes to changes that a byte cannot make.
        return super().project(points.clamp(0, 255), clean)

    def to_bytes(self, points: Tensor, clean: Tensor) -> Tensor:
        changes = (self.project(points.float(), clean) - clean).flatten(1)
        sizes = changes.abs().round()
        # Rounding outwards may overshoot. Take it back where the point was nearest to halfway.
        while len(over := ((excess := self._excess(sizes)) > 0).nonzero()[:, 0]):
            outward = (sizes[over] - changes[over].abs()).masked_fill_(sizes[over] == 0, -math.inf)
            places = outward.topk(min(_RETRACTED_AT_ONCE, sizes.shape[1])).indices
            saving = (2 * sizes[over[:, None], places] - 1).clamp(min=0)
            needed = (saving.cumsum(1) - saving < excess[over, None]) & (saving > 0)
            sizes[over[:, None], places] -= needed.float()
        return (clean + sizes.copysign(changes).view(clean.shape)).to(torch.uint8)

    def _excess(self, sizes: Tensor) -> Tensor:
        return sizes.square().sum(1, dtype=torch.float64) - (self.radius**2 + TOLERANCE)

    def steepest(self, gradient: Tensor) -> Tensor:
        return unit_length(gradient)

    def _size(self, changes: Tensor) -> Tensor:
        return l2_norm(changes).flatten()

    def _shrink(self, changes: Tensor) -> Tensor:
        return changes * (self.radius / l2_norm(changes)).clamp(max=1)

    def _diameter(self, shape: tuple[int, ...]) -> float:
        return 255 * math.sqrt(math.prod(shape))


class L0Ball(Constraint):
    """Counts places: a pixel is one change however many of its colours move."""

    unit = 1

    def project(self, points: Tensor, clean: Tensor) -> Tensor:
        return super().project(points.clamp(0, 255), clean)

    def keep_best(self, worth: Tensor) -> Tensor:
        """A mask of the places, as many as the budget allows, whose colours are worth most."""
        places = worth.sum(1, keepdim=True)
        best = places.flatten(1).topk(int(self.radius)).indices
        kept = torch.zeros_like(places, dtype=torch.bool).flatten(1).scatter(1, best, True)
        return kept.view(places.shape)

    @property
    def stride(self) -> float:
        return 255

    def steepest(self, gradient: Tensor) -> Tensor:
        return gradient / per_image(gradient.flatten(1).abs().amax(1)).clamp(min=1e-30)

    def _size(self, changes: Tensor) -> Tensor:
        return (changes != 0).any(1).sum((1, 2)).double()

    def _shrink(self, changes: Tensor) -> Tensor:
        return changes * self.keep_best(changes.square())

    def _diameter(self, shape: tuple[int, ...]) -> float:
        return shape[-2] * shape[-1]


def constraint_for(threat: ThreatModel, shape: tuple[int, ...]) -> Constraint:
    """`shape` is that of one image."""
    kinds: dict[str, type[Constraint]] = {"linf": LinfBall, "l2": L2Ball, "l0": L0Ball}
    return kinds[threat.norm](threat, shape)
