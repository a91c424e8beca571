"""Keyed smoothing: one network votes on noisy copies of an image, and a quorum must agree.

A row of logits is each class's smooth score over the copies, and then its share of their votes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from advkey.defenses.design import Design
from advkey.devices import exact_float32
from advkey.models.batches import halving_batches
from advkey.models.classifier import REJECTED, Decision
from advkey.models.ensemble import Ensemble
from advkey.models.noise import NoisyCopies
from advkey.models.rules import Rule, score_of
from advkey.models.scorer import Scorer

_DEFAULT_QUORUM = 0.9
_ROUNDS = 8  # into which `predict` divides the votes, so that it can stop once they are settled
_USUAL_DRAWS = 16  # behind a gradient, unless an attack asks for more


class QuorumRule(Rule):
    """The threshold is the quorum, and a margin is the votes that an answer has to spare."""

    safe_margin = -1e-30

    def __init__(self, codebooks: Tensor, draws: int) -> None:
        self.classes, self.draws = codebooks.shape[1], draws
        self.lowest_threshold = self.threshold = draws // 2 + 1

    def shares(self, logits: Tensor) -> Tensor:
        return logits[0, :, self.classes :]

    def decide(self, logits: Tensor) -> Decision:
        votes, nearest = (self.shares(logits) * self.draws).round().max(1)
        return Decision(nearest, votes - self.threshold)

    def objective(self, logits: Tensor, targets: Tensor) -> Tensor:
        return score_of(logits, targets)[0]

    def class_scores(self, logits: Tensor) -> Tensor:
        return logits[0, :, : self.classes]

    def is_safely_wrong(self, logits: Tensor, labels: Tensor) -> Tensor:
        """A search sees other noise than the model will, so every vote must be wrong."""
        share, nearest = self.shares(logits).max(1)
        return (share == 1) & (nearest != labels)

    def default_threshold(self, logits: Tensor, labels: Tensor) -> float:
        return max(math.ceil(_DEFAULT_QUORUM * self.draws), self.lowest_threshold)

    def _sparing(self, margins: Tensor, rejections: int) -> float:
        return math.ceil(super()._sparing(margins, rejections))


@dataclass(frozen=True)
class OverFreshNoise(Ensemble):
    """What a search follows: the same vote on a few copies whose noise is torch's own."""

    draws: int

    def batch_size(self, images: Tensor, draws: int = 1) -> int:
        return super().batch_size(images, self.draws)


@dataclass(frozen=True)
class Smoothed(OverFreshNoise):
    """Its scorer only lends it a gradient. Its answers come from `votes`."""

    rule: QuorumRule
    network: Callable[[Tensor], Tensor]
    sigma: float
    subkey: bytes = field(repr=False)

    @classmethod
    def of(cls, scorer: Scorer, rule: QuorumRule, sigma: float, subkey: bytes) -> Smoothed:
        averaged = _averaged(scorer.from_encoding, sigma, _USUAL_DRAWS, scorer.rows.device)
        return cls([averaged], rule, _USUAL_DRAWS, scorer.from_encoding, sigma, subkey)

    def over_draws(self, draws: int) -> Ensemble:
        return OverFreshNoise(
            [_averaged(self.network, self.sigma, draws, self.device)], self.rule, draws
        )

    def batch_size(self, images: Tensor, draws: int = 1) -> int:
        return self._one_copy.batch_size(images)

    @cached_property
    def _one_copy(self) -> Ensemble:
        return Ensemble([Scorer.on_values(self.network, self.device)], self.rule)

    def logits(self, images: Tensor) -> Tensor:
        shares = self.votes(images, self.rule.draws) / self.rule.draws
        return torch.cat([(shares + 0.1 / self.rule.draws).log(), shares], 1)[None]

    def predict(self, images: Tensor) -> Tensor:
        most, nearest = self.votes(images, self.rule.draws, int(self.rule.threshold)).max(1)
        return nearest.masked_fill(most < self.rule.threshold, REJECTED)

    @torch.no_grad()
    def votes(self, images: Tensor, draws: int, quorum: int | None = None) -> Tensor:
        """Images × classes. With a `quorum`, an image's count stops once that is settled."""
        with exact_float32(self.device):
            return halving_batches(lambda: self._count(images, draws, quorum))

    def _count(self, images: Tensor, draws: int, quorum: int | None) -> Tensor:
        size = self.batch_size(images)
        votes = torch.zeros(len(images), self.rule.classes, dtype=torch.int64, device=self.device)
        for start in range(0, len(images), size):
            own = votes[start : start + size]
            copies = NoisyCopies(
                images[start : start + size].to(self.device), self.subkey, self.sigma
            )
            open_rows, left = list(range(len(own))), draws
            while left and open_rows:
                count = min(left, size, self._round(own[open_rows], draws, left, quorum))
                for first in range(0, len(open_rows), size // count):
                    rows = open_rows[first : first + size // count]
                    answers = self.network(copies.take(rows, count).flatten(0, 1)).argmax(1)
                    own[rows] += F.one_hot(answers.view(len(rows), count), own.shape[1]).sum(1)
                left -= count
                if quorum:
                    needed = quorum - own.amax(1)
                    open_rows = ((needed > 0) & (needed <= left)).nonzero()[:, 0].tolist()
        return votes

    def _round(self, votes: Tensor, draws: int, left: int, quorum: int | None) -> int:
        """How many more votes to take before looking again."""
        if quorum is None:
            return left
        needed = quorum - votes.amax(1)
        if len(votes) == 1:  # a small batch is mostly overhead
            return int(needed)
        return min(int(needed.max()), max(-(-draws // _ROUNDS), int((left + 1 - needed).min())))


def _averaged(
    network: Callable[[Tensor], Tensor], sigma: float, draws: int, device: torch.device
) -> Scorer:
    def row(inputs: Tensor) -> Tensor:
        noise = torch.randn(len(inputs), draws, *inputs.shape[1:], device=inputs.device)
        logits = network(noise.mul_(sigma).add(inputs[:, None]).flatten(0, 1)).unflatten(
            0, (-1, draws)
        )
        shares = F.one_hot(logits.argmax(2), logits.shape[2]).float().mean(1)
        return torch.cat([logits.log_softmax(2).mean(1), shares], 1)

    return Scorer.on_values(row, device)


def assemble(design: Design, scorers: Sequence[Scorer], rule: Rule, subkey: bytes) -> Ensemble:
    """The members as the design joins them. `subkey` is for its noise, if it has any."""
    if isinstance(rule, QuorumRule):
        return Smoothed.of(scorers[0], rule, design.sigma, subkey)
    return Ensemble(scorers, rule)
