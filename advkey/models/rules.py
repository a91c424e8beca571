"""Rules turn the members' scores (members × images × outputs) into a class or a rejection."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from advkey.models.classifier import Decision

CUT_OFF = math.log(9)  # the logit at which a sigmoid reads 0.9
KAPPA = 0.1  # Zhu VII-A
SAFE_MARGIN = 1e-3  # well above the rounding by which two ways to run a network differ
_FEWEST_REJECTED = 0.01


class Rule(ABC):
    classes: int
    lowest_threshold: float  # below this, the rule would stop being itself
    threshold = 0.0
    safe_margin = SAFE_MARGIN
    any_member_can_reject = False
    takes_partial_rows = False  # those of a `Scorer.partial_trunk`
    follows_class_scores = False  # for one member, `objective` ranks the classes as they do
    confidence = 0.0  # Carlini and Wagner's κ, where its paper names one

    @abstractmethod
    def decide(self, logits: Tensor) -> Decision: ...

    @abstractmethod
    def objective(self, logits: Tensor, targets: Tensor) -> Tensor:
        """A smooth score for attacks: it rises as each image nears acceptance as its target."""

    @abstractmethod
    def class_scores(self, logits: Tensor) -> Tensor:
        """Images × classes, differentiable: how well each class fits."""

    def is_safely_wrong(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Whether a search may stop, since the judge is sure to agree."""
        nearest, margin = self.decide(logits)
        return (margin > self.safe_margin) & (nearest != labels)

    def log_likelihood(self, logits: Tensor, targets: Tensor) -> Tensor:
        """What the papers' PGD raises: minus the loss that the networks were trained with."""
        return -F.cross_entropy(self.class_scores(logits), targets, reduction="none")

    def confidences(self, logits: Tensor) -> Tensor:
        """The scores that Carlini and Wagner's attack compares, as some × images × classes."""
        return self.class_scores(logits)[None]

    def target_lead(self, logits: Tensor, targets: Tensor) -> Tensor:
        """What their attack raises: how far each target is ahead of the best other class."""
        return lead(self.confidences(logits), targets).sum(0)

    def fit(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Learn from validation images, and return what must be stored, by name."""
        return {}

    def load(self, stored: Mapping[str, Tensor]) -> None:
        """Take up what `fit` returned."""
        return

    def default_threshold(self, logits: Tensor, labels: Tensor) -> float:
        return 0.0

    def calibrate(self, logits: Tensor, reject_rate: float) -> float:
        """The highest threshold that is expected to reject at most this share of new images.

        The n margins here cut a new image's into n + 1 equally likely ranges. With too few for
        even the lowest range to be rejected, it is the lowest threshold there is.
        """
        margins = self.decide(logits).margin
        return self._sparing(margins, math.floor(reject_rate * (len(margins) + 1) + 1e-6) - 1)

    def match(self, logits: Tensor, labels: Tensor, accuracy: float) -> float:
        """The highest threshold that is expected to leave this accuracy on new images."""
        nearest, margins = self.decide(logits)
        right = margins[nearest == labels]
        return self._sparing(right, len(right) - max(1, math.ceil(accuracy * (len(labels) + 1))))

    def _sparing(self, margins: Tensor, rejections: int) -> float:
        if rejections < 0:
            return self.lowest_threshold
        kept = margins.sort().values[rejections].item() + self.threshold
        return max(kept - 1e-5, self.lowest_threshold)  # the slack keeps that image accepted


class DistanceRule(Rule):
    """Zhu's: round each bit to 0, ½ or 1; every member must be within τ of one class's code."""

    lowest_threshold = -CUT_OFF
    confidence = KAPPA

    def __init__(self, codebooks: Tensor, tau: float, ties: str) -> None:
        self.signs = codebooks.float() * 2 - 1  # members × classes × bits
        self.classes, bits = codebooks.shape[1:]
        self.tau, self.ties = tau, ties
        # A bit costs ½ if it is short of its own cut-off, and ½ more if it is past the other.
        self._halves_allowed = min(int(2 * tau), 2 * bits - 1)
        self.any_member_can_reject = tau < 0.5

    def decide(self, logits: Tensor) -> Decision:
        nearest = self.class_scores(logits).argmax(1)
        vetoed = torch.zeros_like(nearest, dtype=torch.bool)
        if self.tau >= 0.5:  # now several codes can be within τ, and the nearest must win
            agreement = (logits.sign() * (logits.abs() > CUT_OFF)) @ self.signs.mT
            best, choices = agreement.max(2)
            vetoed = (choices != choices[0]).any(0)
            if self.ties == "reject":
                vetoed |= ((agreement == best[..., None]).sum(2) > 1).any(0)
            nearest = torch.where(vetoed, nearest, choices[0])
        aligned = self._aligned(logits, nearest)
        slack = torch.cat([aligned - CUT_OFF, aligned + CUT_OFF], 2)
        least = slack.topk(self._halves_allowed + 1, largest=False).values  # ONNX has no kthvalue
        margin = least[..., -1].amin(0) - self.threshold
        return Decision(nearest, margin.masked_fill(vetoed, -math.inf))

    def objective(self, logits: Tensor, targets: Tensor) -> Tensor:
        return all_passed(self._aligned(logits, targets) - CUT_OFF - self.threshold, (0, 2))

    def class_scores(self, logits: Tensor) -> Tensor:
        return (logits @ self.signs[: len(logits)].mT).mean(0) / 2

    def log_likelihood(self, logits: Tensor, targets: Tensor) -> Tensor:
        return -F.softplus(-self._aligned(logits, targets)).sum((0, 2))

    def confidences(self, logits: Tensor) -> Tensor:
        """Minus each member's L2 distance to each code (Zhu VII-A)."""
        codes = (self.signs[:, None] + 1) / 2
        distances: Tensor = (logits.sigmoid()[:, :, None] - codes).norm(dim=3)
        return -distances

    def _aligned(self, logits: Tensor, classes: Tensor) -> Tensor:
        """Logits signed so that positive means "as in this class's code"."""
        return logits * self.signs[: len(logits), classes]


class SumRule(Rule):
    """Taran's: add the soft outputs. The margin is the log-odds of the best over the second."""

    lowest_threshold = 0.0
    follows_class_scores = True

    def __init__(self, codebooks: Tensor, aggregate: str = "sum") -> None:
        self.classes, self._is_learnt = codebooks.shape[1], aggregate == "learnt"
        self.log_weights = torch.zeros(codebooks.shape[:2], device=codebooks.device)

    def decide(self, logits: Tensor) -> Decision:
        best = self.class_scores(logits).topk(2)
        return Decision(best.indices[:, 0], best.values[:, 0] - best.values[:, 1] - self.threshold)

    def objective(self, logits: Tensor, targets: Tensor) -> Tensor:
        # The sum alone goes flat in a member that is sure of itself, so each is pushed as well.
        members = -F.softplus(-lead(logits, targets)).mean(0)
        return lead(self.class_scores(logits), targets) - self.threshold + members

    def class_scores(self, logits: Tensor) -> Tensor:
        return (logits.log_softmax(2) + self.log_weights[:, None]).logsumexp(0)

    def fit(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Weigh each member's vote for each class by how well that fits held-out images."""
        if not self._is_learnt:
            return {}
        self.log_weights = torch.zeros_like(self.log_weights, requires_grad=True)
        optimiser = torch.optim.Adam([self.log_weights], lr=0.05)
        for _ in range(200):
            optimiser.zero_grad()
            prior = self.log_weights.square().sum() / len(labels)
            (F.cross_entropy(self.class_scores(logits), labels) + prior).backward()
            optimiser.step()
        self.log_weights = self.log_weights.detach()
        return {"log_weights": self.log_weights}

    def load(self, stored: Mapping[str, Tensor]) -> None:
        self.log_weights = stored.get("log_weights", self.log_weights).to(self.log_weights.device)


class LikelihoodRule(Rule):
    """Ours: read the bits as independent, and accept the likeliest code if it is likely enough.

    A class's score is minus the logarithm of its code's mean cross-entropy over the members, so
    any one member that doubts can reject, and the score never saturates.
    """

    lowest_threshold = -1e6
    follows_class_scores = True

    def __init__(self, codebooks: Tensor) -> None:
        self.codebooks, self.classes = codebooks, codebooks.shape[1]

    def decide(self, logits: Tensor) -> Decision:
        best, nearest = self.class_scores(logits).max(1)
        return Decision(nearest, best - self.threshold)

    def objective(self, logits: Tensor, targets: Tensor) -> Tensor:
        return score_of(self.class_scores(logits)[None], targets)[0]

    def class_scores(self, logits: Tensor) -> Tensor:
        surprise = -code_log_likelihoods(logits, self.codebooks[: len(logits)]).mean(0)
        return -surprise.clamp(min=1e-30).log()

    def default_threshold(self, logits: Tensor, labels: Tensor) -> float:
        """Reject as many held-out images as it would get wrong if it had to answer."""
        error = (self.decide(logits).nearest != labels).float().mean().item()
        return self.calibrate(logits, min(max(error, _FEWEST_REJECTED), 0.5))


def code_log_likelihoods(logits: Tensor, codebook: Tensor) -> Tensor:
    """… × images × classes, taking each output as the log-odds of an independent bit."""
    ones = codebook.mT.float()
    with torch.autocast(logits.device.type, enabled=False):
        # Not logsigmoid, whose form in ONNX loses all precision far from 0.
        return -(F.softplus(-logits) @ ones + F.softplus(logits) @ (1 - ones))


def lead(scores: Tensor, targets: Tensor) -> Tensor:
    """How far each target's score is ahead of the best other class."""
    is_target = F.one_hot(targets, scores.shape[-1]).bool()
    return (scores * is_target).sum(-1) - scores.masked_fill(is_target, -math.inf).amax(-1)


def score_of(scores: Tensor, classes: Tensor) -> Tensor:
    """Members × images: each image's score for its own entry in `classes`."""
    return scores.gather(2, classes.expand(len(scores), -1)[..., None])[..., 0]


def all_passed(margins: Tensor, dims: tuple[int, ...]) -> Tensor:
    """Minus the logarithm of the summed hinges, so the gradient lives on when all have passed."""
    hinges = torch.where(margins > 20, -margins, F.softplus(-margins.clamp(max=20)).log())
    return -hinges.logsumexp(dims)
