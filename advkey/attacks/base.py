"""What an attack is, and the ways of batching that several share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Protocol

import torch
import torch.nn.functional as F
from annotated_types import Interval
from torch import Tensor

from advkey.attacks.constraints import Constraint, constraint_for
from advkey.attacks.knowledge import Knowledge
from advkey.attacks.objective import Objective
from advkey.console import in_turn
from advkey.models.ensemble import Ensemble
from advkey.parameters import Values, parameter
from advkey.threat import ThreatModel

NO_TARGET = -1

Steps = Annotated[int, Interval(ge=1, le=1_000_000)]


class Candidates:
    """Images to submit. Whether they win is for the judge to say.

    Args:
        images: N×C×H×W, as bytes or as floats from 0 to 1. They are brought within the budget.
        sources: For each, the index of the image that it was made from. The default is one each,
            in order.
        targets: The class that each aims at, if any.
    """

    def __init__(
        self, images: Tensor, sources: Tensor | None = None, targets: Tensor | None = None
    ) -> None:
        self.images = torch.as_tensor(images)
        in_order = torch.arange(len(images), device=self.images.device)
        self.sources = in_order if sources is None else torch.as_tensor(sources)
        self.targets = (
            torch.full_like(in_order, NO_TARGET) if targets is None else torch.as_tensor(targets)
        )


class Attack(Protocol):
    """A frozen dataclass, whose fields are the parameters that `--set` changes.

    It may have a class method `defaults(knows, quick)`, which returns other defaults for a level
    of knowledge or for `--quick`.
    """

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        """Attack some test images.

        Args:
            knowledge: All that the attacker has at the level `threat.knows`.
            threat: The norm, the budget and the number of queries.
            images: The clean images: uint8, N×C×H×W, on the working device.
            labels: Their true classes.
        """


@dataclass(frozen=True)
class GradientAttack:
    """One of the papers' attacks, which follow a model's gradient for so many steps."""

    steps: Steps = parameter(100, "Gradient steps.")

    @classmethod
    def defaults(cls, knows: str, quick: bool) -> Values:
        return {"steps": cls.steps // 5} if quick else {}

    def model(self, knowledge: Knowledge) -> Ensemble:
        """The one that it searches on."""
        return knowledge.proxy()


@dataclass(frozen=True)
class EachTarget(GradientAttack, ABC):
    """The papers' protocol: a separate attempt at each of an image's wrong classes."""

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        model, ball = self.model(knowledge), constraint_for(threat, images.shape[1:])

        def run(clean: Tensor, targets: Tensor) -> Tensor:
            objective = Objective(model.relaxed_logits, model.rule, clean, targets)
            return ball.to_bytes(self.search(objective, ball), clean)

        return at_each_wrong_class(
            images, labels, model.rule.classes, model.batch_size(images), run
        )

    @abstractmethod
    def search(self, objective: Objective, ball: Constraint) -> Tensor: ...


def at_each_wrong_class(
    images: Tensor, labels: Tensor, classes: int, size: int, run: Callable[[Tensor, Tensor], Tensor]
) -> Candidates:
    """`run(clean, targets)` gives an image for each row of a batch of `size`."""
    sources, targets = (F.one_hot(labels, classes) == 0).nonzero().unbind(1)
    batches = in_turn([*zip(sources.split(size), targets.split(size), strict=True)])
    return Candidates(
        torch.cat([run(images[rows], aims) for rows, aims in batches]), sources, targets
    )


def batch_by_batch(
    model: Ensemble, images: Tensor, labels: Tensor, run: Callable[[Tensor, Tensor], Tensor]
) -> Candidates:
    """One candidate an image, from `run(clean, labels)`."""
    size = model.batch_size(images)
    batches = in_turn([*zip(images.split(size), labels.split(size), strict=True)])
    return Candidates(torch.cat([run(*batch) for batch in batches]))
