"""The adaptive attacks on a vote over keyed noise: raise a wrong class's share, then redraw."""

import math
from dataclasses import dataclass

import torch
from scipy.stats import binom
from torch import Tensor

from advkey.attacks.base import Candidates, Steps
from advkey.attacks.constraints import Constraint, unit_length
from advkey.attacks.judge import wrong_and_accepted
from advkey.attacks.knowledge import Knowledge, KnowsKey, KnowsQueries, KnowsWeights, Oracle
from advkey.attacks.multi_targeted import MultiTargeted
from advkey.attacks.objective import Best, Objective, StepRule, ascend, within_range
from advkey.errors import AdvkeyError
from advkey.manifests.records import Count
from advkey.models.ensemble import Ensemble
from advkey.models.smoothed import OverFreshNoise, QuorumRule
from advkey.parameters import Values, parameter
from advkey.threat import ThreatModel

_DECAY = 0.6
_FIRST_STEP = 2.0  # in radii, if there were one step
_VOTES = (64, 1024)  # that estimate a wrong class's share: for every image, then for the hopeful
_LEAST_HOPE = 0.02  # of a win within the tries
_NUDGED = 8  # values that each try moves by a level
_LONG_ROUND = 256
_TRIES_AT_ONCE = 256


@dataclass(frozen=True)
class Eot(MultiTargeted):
    """PGD on the mean over fresh draws of noise (Athalye et al., 2018), towards a quorum."""

    targets: Steps = 3
    screening_steps: Steps = 8
    finalists: Count = 1
    steps: Steps = 40
    restarts: Count = 0
    reach: Steps = 1000  # a lucky draw can win from far short of a quorum

    @classmethod
    def defaults(cls, knows: str, quick: bool) -> Values:
        return {"targets": 2, "screening_steps": 5, "steps": 15} if quick else {}

    def search(
        self,
        knowledge: Knowledge,
        model: Ensemble,
        objective: Objective,
        ball: Constraint,
        steps: int,
    ) -> Best:
        """Scores are too noisy to choose among iterates, so it takes the last."""
        moves, best = (
            _ShrinkingSteps(ball, objective.clean, objective.clean.float(), steps),
            Best(objective),
        )
        images = ascend(objective, moves, on_bytes=False).images
        best.visit(images, knowledge.proxy().logits(images))
        return best


class _ShrinkingSteps(StepRule):
    pull: Tensor | float = 0.0

    def move(self, step: int, gradient: Tensor, scores: Tensor) -> None:
        ball = self.ball
        self.pull = _DECAY * self.pull + unit_length(within_range(gradient, self.point))
        size = _FIRST_STEP * ball.stride * (1 - step / self.steps) / math.sqrt(self.steps)
        self.point = ball.project(self.point + size * ball.steepest(self.pull), self.clean)


@dataclass(frozen=True)
class Redraw(Eot):
    """`eot`, then small changes that draw the noise anew until a wrong answer gets its quorum."""

    tries: Steps = parameter(30_000, "With the key: images tried offline for each, at most.")

    @classmethod
    def defaults(cls, knows: str, quick: bool) -> Values:
        return super().defaults(knows, quick) | ({"tries": 1000} if quick else {})

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        assert isinstance(knowledge, KnowsQueries)
        proxy, oracle = knowledge.proxy(), knowledge.oracle
        if not isinstance(proxy.rule, QuorumRule):
            raise AdvkeyError("redraw is for a smoothed model. Use eot, or the audit.")
        found = super().__call__(knowledge, threat, images, labels)
        if isinstance(knowledge, KnowsKey):
            oracle = Oracle(knowledge.networks().predict, images, self.tries)
        rows = torch.arange(len(images), device=images.device)[oracle.remaining > 0]
        rows = rows[~wrong_and_accepted(oracle.ask(found.images[rows], rows), labels[rows])]
        rows = rows[(found.images[rows] != images[rows]).flatten(1).any(1)]
        for votes in _VOTES:
            rows = rows[_is_hopeful(proxy, found.images[rows], labels[rows], votes, oracle.limit)]
        tries = 8
        while len(rows := rows[oracle.remaining[rows] > 0]):
            won = [_try(oracle, found.images, images, labels, row, tries) for row in rows.tolist()]
            # A surrogate's hope is often false, and a rejection does not say how near it came.
            if tries >= _LONG_ROUND and not any(won) and not isinstance(knowledge, KnowsWeights):
                break
            rows, tries = rows[~torch.tensor(won, device=rows.device)], 2 * tries
        knowledge.oracle.spent = oracle.spent  # a proof is held against offline tries too
        return found


def _is_hopeful(proxy: Ensemble, images: Tensor, labels: Tensor, votes: int, tries: int) -> Tensor:
    """Whether so many tries might win, if the best wrong class's share is on the high side."""
    assert isinstance(proxy.rule, QuorumRule) and isinstance(proxy, OverFreshNoise)
    if not len(images):
        return labels.bool()
    rule, repeats = proxy.rule, -(-votes // proxy.draws)
    shares = torch.stack([rule.shares(proxy.logits(images)) for _ in range(repeats)]).mean(0)
    share = shares.scatter(1, labels[:, None], 0).amax(1) + 1 / math.sqrt(votes)
    chance = binom.sf(rule.threshold - 1, rule.draws, share.clamp(max=1).double().cpu().numpy())
    return torch.from_numpy(chance * tries >= _LEAST_HOPE).to(images.device)


def _try(oracle: Oracle, best: Tensor, clean: Tensor, labels: Tensor, row: int, tries: int) -> bool:
    """Put a winning variant in `best[row]`, if one turns up. Each steps back towards the image."""
    change = (best[row].short() - clean[row]).flatten()
    (moved,) = change.nonzero(as_tuple=True)
    tries = min(tries, int(oracle.remaining[row]))
    for start in range(0, tries, _TRIES_AT_ONCE):
        count = min(_TRIES_AT_ONCE, tries - start)
        places = moved[torch.randint(len(moved), (count, _NUDGED), device=moved.device)]
        sizes = (
            change.abs()
            .repeat(count, 1)
            .scatter_add_(1, places, -torch.ones_like(places, dtype=change.dtype))
        )
        variants = (
            (clean[row].flatten() + change.sign() * sizes.clamp_(min=0))
            .byte()
            .view(count, *clean.shape[1:])
        )
        if (
            won := wrong_and_accepted(
                oracle.ask(variants, labels.new_full((count,), row)), labels[row]
            )
        ).any():
            best[row] = variants[won][0]
            return True
    return False
