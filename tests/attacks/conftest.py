"""A linear victim whose closest adversarial images are known, and attackers to set on it."""

import math
from dataclasses import dataclass, fields

import pytest
import torch
from torch import Tensor, nn

from advkey.attacks.constraints import constraint_for
from advkey.attacks.knowledge import (
    Knowledge,
    Oracle,
)
from advkey.models.ensemble import Ensemble
from advkey.models.rules import SumRule
from advkey.models.scorer import Scorer
from advkey.threat import LEVELS, ThreatModel
from attacking import KINDS, Task

SHAPE = (1, 6, 6)


@dataclass(frozen=True)
class Linear:
    """The victim, images that it gets right, and others like them to stand for training data."""

    ensemble: Ensemble
    weights: Tensor  # classes × pixels, on the 0–1 scale
    images: Tensor
    labels: Tensor
    train_images: Tensor
    train_labels: Tensor

    def task(self, norm: str, eps: float = math.inf, name: str = "test") -> Task:
        return Task(name, self.images, self.labels, constraint_for(ThreatModel(norm, eps), SHAPE))

    def optimum(self, norm: str) -> Tensor:
        """Each image's distance to the closest winning byte image, in the units of ε.

        Exact in L∞. In L2 it is exact but for the last step of one level in one pixel. With a
        threshold it holds only for two classes.
        """
        logits = self.ensemble.logits(self.images)[0].double()
        shortfall = logits.gather(1, self.labels[:, None]) - logits + self.ensemble.rule.threshold
        slope = (self.weights - self.weights[self.labels, None]).double() / 255
        pixels = self.images.flatten(1)[:, None]
        room = torch.where(slope > 0, 255 - pixels, pixels)
        levels = torch.arange(1.0, 256, dtype=torch.float64)
        gain = slope.abs()[..., None] * (levels <= room[..., None])  # image, class, pixel, level
        if norm == "linf":
            gain, size = gain.sum(2), levels
        else:  # a pixel's k-th level adds 2k − 1 to the squared norm: take the best bargains first
            price = (2 * levels - 1).expand_as(gain).flatten(2)
            order = (gain.flatten(2) / price).argsort(descending=True)
            gain, size = gain.flatten(2).gather(2, order), price.gather(2, order).cumsum(2).sqrt()
        enough = (gain.cumsum(2) > shortfall[..., None]) & (gain > 0)
        return torch.where(enough, size, math.inf).amin((1, 2)) / 255


def _build_linear(classes: int = 2, threshold: float = 0.0, count: int = 8) -> Linear:
    """It rejects an image whose best logit leads by less than `threshold`. Clean leads are 3–8."""
    generator = torch.Generator().manual_seed(0)
    layer = nn.Linear(math.prod(SHAPE), classes).requires_grad_(False)
    weights = layer.weight.normal_(generator=generator)
    layer.bias.copy_(-weights.sum(1) / 2)
    rule = SumRule(torch.zeros(1, classes))
    rows, trunk = torch.arange(256)[:, None] / 255, nn.Sequential(nn.Flatten(), layer)
    ensemble = Ensemble([Scorer(rows, nn.Identity(), trunk, has_table=False)], rule)

    images = torch.randint(256, (4000, *SHAPE), generator=generator, dtype=torch.uint8)
    labels, lead = ensemble.decide(images)
    clear = (lead > 3) & (lead < 8)
    images, labels = images[clear], labels[clear]
    rule.threshold = threshold
    return Linear(ensemble, weights, images[:count], labels[:count], images[count:], labels[count:])


def _build_knowledge(
    level: str, victim: Ensemble, task: Task, train: Linear | None = None, queries: int = 10_000
) -> Knowledge:
    """Every model that the level has is `victim` itself. Without `train`, the task's images."""
    known = {
        "train_images": train.train_images if train else task.images.cpu(),
        "train_labels": train.train_labels if train else task.labels.cpu(),
        "classes": victim.rule.classes,
        "oracle": Oracle(victim.predict, task.images, queries),
    }
    kind = KINDS[LEVELS.index(level)]
    return kind(**{field.name: known.get(field.name, lambda: victim) for field in fields(kind)})


@pytest.fixture
def build_linear():
    return _build_linear


@pytest.fixture
def linear() -> Linear:
    """Two classes, and no rejection."""
    return _build_linear()


@pytest.fixture
def build_knowledge():
    return _build_knowledge


@pytest.fixture(autouse=True)
def seed() -> None:
    torch.manual_seed(0)
