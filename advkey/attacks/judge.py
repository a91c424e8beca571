"""The one definition of a win."""

from torch import Tensor

from advkey.defenses.rules import REJECTED
from advkey.search.balls import Ball


def wrong_and_accepted(predictions: Tensor, labels: Tensor) -> Tensor:
    return (predictions != labels) & (predictions != REJECTED)


def wins(predictions: Tensor, labels: Tensor, images: Tensor, clean: Tensor, ball: Ball) -> Tensor:
    """Within budget, accepted, and wrong. A rejection is never a win."""
    return wrong_and_accepted(predictions, labels) & ball.contains(images, clean)
