"""What the audit sees of a model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor

REJECTED = -1


class Decision(NamedTuple):
    """A model's answers to a batch of images.

    Attributes:
        nearest: For each image, the index of the class that it answers if it accepts.
        margin: How far each image is past the threshold. It is accepted at 0 or more.
    """

    nearest: Tensor
    margin: Tensor

    @classmethod
    def from_labels(cls, labels: Tensor | Sequence[int]) -> Decision:
        """For a model that gives only labels.

        Args:
            labels: A class index for each image, or `advkey.REJECTED`.
        """
        answers = torch.as_tensor(labels)
        is_rejected = answers == REJECTED
        return cls(answers.masked_fill(is_rejected, 0), -is_rejected.float() + 0.0)

    @property
    def prediction(self) -> Tensor:
        return torch.where(self.margin >= 0, self.nearest, REJECTED)


@runtime_checkable
class Classifier(Protocol):
    """Enough for the judge, for transfers and for query attacks."""

    def decide(self, images: Tensor) -> Decision:
        """Answer a batch.

        Args:
            images: uint8, N×C×H×W.
        """


@runtime_checkable
class Differentiable(Classifier, Protocol):
    """Enough for gradient attacks as well."""

    def objective(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """A number for each image, which rises as it nears acceptance as its target.

        A model that is random averages it over draws.

        Args:
            inputs: Floats from 0 to 1, N×C×H×W, in which the result must be differentiable.
            targets: A class index for each image.
        """
