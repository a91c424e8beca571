"""Generative adversarial training (Yin, Kolouri and Rohde, 2020): a robust detector a class."""

import torch
from torch import Tensor, nn

from advkey.defenses.baselines import require_few_detectors
from advkey.models.detector import Detector, DetectorRule, Scores, Trainer
from advkey.models.member import Member
from advkey.models.rules import score_of
from advkey.models.scorer import Scorer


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


class GatRule(DetectorRule):
    """Integrated: the classifier answers. Generative: the surest detector does."""

    def __init__(self, codebooks: Tensor, rule: str) -> None:
        super().__init__(codebooks)
        self._is_generative = rule == "generative"

    def trust(self, logits: Tensor, answers: Tensor) -> Tensor:
        return score_of(logits[..., self.classes :], answers)

    def _class_logits(self, logits: Tensor) -> Tensor:
        return super()._class_logits(logits[..., self.classes :] if self._is_generative else logits)
