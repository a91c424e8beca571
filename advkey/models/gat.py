"""Generative adversarial training (Yin, Kolouri and Rohde, 2020): a robust detector a class."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advkey.defenses.baselines import require_few_detectors
from advkey.models.detector import Detector, DetectorRule, Scores, Trainer
from advkey.models.member import Member
from advkey.models.rules import score_of
from advkey.models.scorer import Scorer

_UNASKED = -1e30  # below any threshold


class ClassDetectors(Detector):
    """A row is the classifier's logits, then each class's detector's."""

    def __init__(self, member: Member, eps: float) -> None:
        super().__init__(member)
        require_few_detectors(len(member.codebook))
        self._eps = eps
        no_and_yes = torch.tensor([[0], [1]], dtype=torch.uint8)
        self._detectors = [
            Member(member.transform, member.config, no_and_yes) for _ in member.codebook
        ]
        self.detectors = nn.ModuleList(self._detectors)

    def fit(self, member: Member, images: Tensor, labels: Tensor, train: Trainer) -> None:
        learnt = member.network.state_dict()
        for own_class, detector in enumerate(self._detectors):
            fresh = detector.network.state_dict()
            shared = {name: v for name, v in learnt.items() if v.shape == fresh[name].shape}
            detector.network.load_state_dict(fresh | shared)  # all but the last layer
            train(detector, images, (labels == own_class).long(), self._eps)

    def widened(self, classifier: Scores) -> Scores:
        networks = [classifier, *(Scorer.of(d).trunk for d in self._detectors)]
        return lambda images: torch.cat([network(images) for network in networks], 1)

    def partly_widened(self, classifier: Scores) -> Callable[..., Tensor]:
        detectors = [Scorer.of(detector).trunk for detector in self._detectors]

        def scores(images: Tensor, targets: Tensor | None = None) -> Tensor:
            logits = classifier(images)
            is_asked = F.one_hot(logits.argmax(1), len(detectors)).bool()
            if targets is not None:
                is_asked = is_asked.scatter(1, targets[:, None], True)
            rows, classes = is_asked.T.nonzero().flip(1).unbind(1)
            parts = zip(detectors, images[rows].split(is_asked.sum(0).tolist()), strict=True)
            found = torch.cat([detector(part)[:, 0] for detector, part in parts if len(part)])
            trust = torch.full_like(logits, _UNASKED).index_put((rows, classes), found)
            return torch.cat([logits, trust], 1)

        return scores


class GatRule(DetectorRule):
    """Integrated: the classifier answers. Generative: the surest detector does."""

    def __init__(self, codebooks: Tensor, rule: str) -> None:
        super().__init__(codebooks)
        self._is_generative = rule == "generative"
        self.takes_partial_rows = not self._is_generative

    def trust(self, logits: Tensor, answers: Tensor) -> Tensor:
        return score_of(logits[..., self.classes :], answers)

    def _class_logits(self, logits: Tensor) -> Tensor:
        return super()._class_logits(logits[..., self.classes :] if self._is_generative else logits)
