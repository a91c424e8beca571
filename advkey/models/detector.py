"""The baselines' shape: an ordinary classifier, and a detector beside it that may reject."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import torch
from torch import Tensor, nn

from advkey.defenses import DETECTORS
from advkey.defenses.design import Spec
from advkey.models.classifier import Decision
from advkey.models.member import Member
from advkey.models.rules import Rule, all_passed, lead, score_of
from advkey.models.scorer import Scorer
from advkey.registry import build

Scores = Callable[[Tensor], Tensor]  # floats on the 0–1 scale → a row an image

_NOT_YET = 100.0  # ranks an image that is not yet the target below any that is


class Trainer(Protocol):
    def __call__(self, detector: Member, images: Tensor, labels: Tensor, eps: float, /) -> None:
        """Train one network to tell label 1 from label 0, which is attacked within `eps`."""


class Detector(nn.Module):
    """Widens a classifier's row of logits with whatever its rule needs to see."""

    def __init__(self, member: Member) -> None:
        super().__init__()

    def fit(self, member: Member, images: Tensor, labels: Tensor, train: Trainer) -> None:
        """Learn from the trained classifier and its training data."""

    def widened(self, classifier: Scores) -> Scores:
        raise NotImplementedError

    def partly_widened(self, classifier: Scores) -> Callable[..., Tensor] | None:
        """A `Scorer.partial_trunk`, if most of a row is about other classes."""
        return None


def scorer_with(member: Member, detector: Detector | None) -> Scorer:
    scorer = Scorer.of(member)
    if not detector:
        return scorer
    whole, part = detector.widened(scorer.trunk), detector.partly_widened(scorer.trunk)
    return replace(scorer, trunk=whole, partial_trunk=part)


def build_detector(spec: Spec, member: Member) -> Detector:
    detector: Detector = build(DETECTORS, spec, member)
    return detector.to(member.codebook.device).eval()


class DetectorRule(Rule):
    """A row begins with the classifier's logits. Its answer stands if it is trusted enough."""

    lowest_threshold = -1e6

    def __init__(self, codebooks: Tensor) -> None:
        self.classes = codebooks.shape[1]

    @abstractmethod
    def trust(self, logits: Tensor, answers: Tensor) -> Tensor:
        """Members × images."""

    def class_scores(self, logits: Tensor) -> Tensor:
        return self._class_logits(logits).mean(0)

    def decide(self, logits: Tensor) -> Decision:
        nearest = self.class_scores(logits).argmax(1)
        return Decision(nearest, self.trust(logits, nearest).mean(0) - self.threshold)

    def objective(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self._together(lead(self._class_logits(logits), targets), logits, targets)

    def log_likelihood(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The papers' attacks must get past the detector too, so they take the adaptive loss."""
        return self.objective(logits, targets)

    def target_lead(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.objective(logits, targets)

    def _class_logits(self, logits: Tensor) -> Tensor:
        return logits[..., : self.classes]

    def _together(self, leads: Tensor, logits: Tensor, targets: Tensor) -> Tensor:
        return all_passed(torch.cat([leads, self.trust(logits, targets) - self.threshold]), (0,))

    def _in_turn(self, leads: Tensor, logits: Tensor, targets: Tensor) -> Tensor:
        """The class first. A trust that ignores the class would hold the image where it began."""
        arrived = lead(self.class_scores(logits), targets) > 0
        on_the_way = all_passed(leads, (0,)) - _NOT_YET
        return torch.where(arrived, self._together(leads, logits, targets), on_the_way)


class InvalidClassRule(DetectorRule):
    """Zhu's Table III: one more output, trained on images of uniform noise."""

    def trust(self, logits: Tensor, answers: Tensor) -> Tensor:
        return score_of(logits, answers) - logits[..., -1]
