"""A user's network or `Classifier` as an ensemble, which is the form that our attacks search on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advkey.devices import exact_float32
from advkey.errors import AdvkeyError
from advkey.manifests.records import DataInfo
from advkey.models.batches import batch_size, halving_batches
from advkey.models.classifier import Classifier, Decision
from advkey.models.ensemble import Ensemble
from advkey.models.rules import SAFE_MARGIN, Rule, lead, score_of
from advkey.models.scorer import Scorer
from advkey.networks.network import Normalise
from advkey.shape import Shape
from advkey.transforms.injection import to_bytes

_SURE_DRAWS = 5  # of a random classifier, which must all be wrong before a search stops


class SoftmaxRule(Rule):
    """Accept the top class if its probability reaches the threshold.

    The members are draws of one network. There are several only for an attack on a random one.
    """

    lowest_threshold = 0.0
    follows_class_scores = True

    def __init__(self, classes: int, threshold: float = 0.0) -> None:
        self.classes, self.threshold = classes, threshold
        self.safe_margin = SAFE_MARGIN * threshold * (1 - threshold)

    def decide(self, logits: Tensor) -> Decision:
        nearest = logits.mean(0).argmax(1)
        return Decision(nearest, score_of(logits.softmax(2), nearest).mean(0) - self.threshold)

    def objective(self, logits: Tensor, targets: Tensor) -> Tensor:
        leads = lead(logits, targets)
        if not self.threshold:
            return leads.mean(0)
        others = logits.masked_fill(F.one_hot(targets, self.classes).bool(), -math.inf)
        odds = score_of(logits, targets) - others.logsumexp(2)
        needed = math.log(self.threshold / max(1 - self.threshold, 1e-7))
        return torch.minimum(leads, odds - needed).mean(0)

    def class_scores(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(2).mean(0)

    def is_safely_wrong(self, logits: Tensor, labels: Tensor) -> Tensor:
        is_accepted = logits.softmax(2).amax(2) - self.threshold >= self.safe_margin
        return (is_accepted & (lead(logits, labels) < -SAFE_MARGIN)).all(0)


class Logits(nn.Module):
    """A user's network, from images on the 0–1 scale to logits whose softmax is its own."""

    def __init__(
        self, network: nn.Module, mean: Sequence[float], std: Sequence[float], takes_log: bool
    ) -> None:
        super().__init__()
        self.normalise, self.network = Normalise(tuple(mean), tuple(std)), network
        self.takes_log = takes_log

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = self.normalise(inputs).contiguous()
        dtype = next((weight.dtype for weight in self.network.parameters()), inputs.dtype)
        scores = self.network(inputs.to(dtype))
        scores = getattr(scores, "logits", scores)  # as transformers' models give them
        if not (isinstance(scores, Tensor) and scores.is_floating_point() and scores.ndim == 2):
            raise AdvkeyError(
                "The network must return one tensor of scores, with a row an image. For a model "
                "that gives only labels, return an object with a method `decide`."
            )
        return scores.float().clamp(min=1e-38).log() if self.takes_log else scores.float()


def network_ensemble(network: Logits, rule: SoftmaxRule, device: torch.device) -> Ensemble:
    return _NetworkEnsemble([Scorer.on_values(network.to(device), device)], rule)


class _NetworkEnsemble(Ensemble):
    def over_draws(self, draws: int) -> Ensemble:
        return Ensemble([*self.scorers] * draws, self.rule)


class _ClassifierRule(Rule):
    """Its logits are the images themselves, which it hands on to a user's classifier."""

    lowest_threshold = 0.0
    safe_margin = -1e-30  # its margins may be no more than 0 for "accepted"

    def __init__(self, classifier: Any, shape: Shape, classes: int, is_random: bool) -> None:
        self._classifier, self._shape, self.classes = classifier, shape, classes
        self._draws = _SURE_DRAWS if is_random else 1

    @torch.no_grad()
    def ask(self, images: Tensor, device: torch.device) -> Decision:
        nearest = torch.empty(len(images), dtype=torch.int64, device=device)
        margin, size = torch.empty(len(images), device=device), batch_size(images, device)
        for start in range(0, len(images), size):
            batch = images[start : start + size].to(device, copy=True)  # it may be changed in place
            at = slice(start, start + size)
            nearest[at], margin[at] = self._checked(self._classifier.decide(batch), len(batch))
        return Decision(nearest, margin)

    def decide(self, logits: Tensor) -> Decision:
        return self.ask(to_bytes(self._images(logits)), logits.device)

    def objective(self, logits: Tensor, targets: Tensor) -> Tensor:
        with torch.set_grad_enabled(logits.requires_grad):
            values = self._classifier.objective(self._images(logits), targets)
        if not (isinstance(values, Tensor) and values.shape == targets.shape):
            raise AdvkeyError("The classifier's `objective` must return one number an image.")
        return values.float()

    def class_scores(self, logits: Tensor) -> Tensor:
        every = torch.arange(self.classes, device=logits.device).expand(logits.shape[1], -1)
        return torch.stack([self.objective(logits, targets) for targets in every.T], 1)

    def is_safely_wrong(self, logits: Tensor, labels: Tensor) -> Tensor:
        draws = (self.decide(logits) for _ in range(self._draws))
        return torch.stack([(margin >= 0) & (nearest != labels) for nearest, margin in draws]).all(
            0
        )

    def log_likelihood(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.objective(logits, targets)

    def target_lead(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.objective(logits, targets)

    def _images(self, logits: Tensor) -> Tensor:
        return logits[0].reshape(-1, *self._shape)

    def _checked(self, decision: object, count: int) -> Decision:
        if isinstance(decision, Decision):
            nearest, margin = map(torch.as_tensor, decision)
            is_index = not nearest.is_floating_point() and nearest.shape == margin.shape == (count,)
            if is_index and ((nearest >= 0) & (nearest < self.classes)).all():
                return Decision(nearest, margin)
        raise AdvkeyError(
            "The classifier's `decide` must return an advkey.Decision with a class from 0 to "
            f"{self.classes - 1} for each image. If it has other classes, name them with --classes."
        )


@dataclass(frozen=True)
class _ClassifierEnsemble(Ensemble):
    rule: _ClassifierRule

    def decide(self, images: Tensor) -> Decision:
        with exact_float32(self.device):
            return halving_batches(lambda: self.rule.ask(images, self.device))

    def over_draws(self, draws: int) -> Ensemble:
        return self  # its objective has its own


def classifier_ensemble(
    classifier: Classifier, data: DataInfo, is_random: bool, device: torch.device
) -> Ensemble:
    if isinstance(classifier, nn.Module):
        classifier.to(device)
    rule = _ClassifierRule(classifier, data.shape, len(data.classes), is_random)
    return _ClassifierEnsemble([Scorer.on_values(nn.Flatten(), device)], rule)
