"""Aiming at one wrong class after another (Gowal et al., 2019), on the level's proxy."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from advkey.attacks.base import Candidates, Steps
from advkey.attacks.constraints import Constraint, constraint_for
from advkey.attacks.judge import wrong_and_accepted
from advkey.attacks.knowledge import Knowledge, KnowsKey, Oracle
from advkey.attacks.objective import Best, Objective
from advkey.attacks.precision import for_search
from advkey.console import in_turn, report_done
from advkey.devices import fast_float32
from advkey.manifests.records import Count
from advkey.models.ensemble import Ensemble
from advkey.parameters import Values, parameter
from advkey.threat import KEYLESS_LEVELS, ThreatModel

_FEW_TARGETS = 3  # more are first ranked by a short search
_RANKING_SHARE = 4  # it takes one in so many of the screening steps
_FEWEST_TRIED, _MOST_TRIED = 4, 16  # of the nearest targets, and as many of the rest
_MOST_RENEWALS = 10
_TRANSFERRING = 1 / 8  # of a surrogate's most promising targets, none is dropped
_PAIRS_A_WIN = 64  # times `reach`: the searches that each transfer pays for


@dataclass(frozen=True)
class MultiTargeted(ABC):
    targets: Steps = parameter(9, "Wrong classes to aim at, the likeliest first.")
    screening_steps: Steps = parameter(20, "Steps towards each of them, to choose the finalists.")
    finalists: Count = parameter(3, "Targets that get a full search. With 0, all of them do.")
    steps: Steps = parameter(100, "Steps of a full search.")
    restarts: Count = parameter(3, "Further full searches. A win starts their count again.")
    reach: Steps = parameter(2, "Drop a target that needs this many times the best gain so far.")

    @classmethod
    def defaults(cls, knows: str, quick: bool) -> Values:
        """Short of the key, a longer search only fits the attacker's own model more closely."""
        one_round: Values = {"finalists": 0, "restarts": 0}
        if knows == "key":
            return one_round | {"steps": cls.screening_steps} if quick else {}
        if quick:
            return one_round | {"targets": 2, "steps": 20}
        return one_round | {"targets": 3 if knows in KEYLESS_LEVELS else 9, "steps": 30}

    @abstractmethod
    def search(
        self,
        knowledge: Knowledge,
        model: Ensemble,
        objective: Objective,
        ball: Constraint,
        steps: int,
    ) -> Best:
        """`model` is the level's proxy, perhaps in a lower precision."""

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        rounds = [(self.targets, self.screening_steps if self.finalists else self.steps)]
        if min(self.targets, knowledge.classes - 1) > _FEW_TARGETS:
            rounds.insert(0, (self.targets, -(-rounds[0][1] // _RANKING_SHARE)))
        if self.finalists:
            rounds.append((self.finalists, self.steps))
        state = _Progress(self, knowledge, constraint_for(threat, images.shape[1:]), images, labels)
        fast = for_search(knowledge.proxy(), images, labels)
        for count, steps in in_turn(rounds):
            state.sweep(fast, count, steps)
        # What is left is near the threshold, where rounding matters.
        fruitless = 0
        for _ in range(self.restarts * _MOST_RENEWALS):
            fruitless = 0 if state.sweep(knowledge.proxy(), 1, self.steps) else fruitless + 1
            if fruitless == self.restarts:
                break
        return Candidates(state.images, targets=state.targets)


class _Progress:
    """The best image so far for each clean one, and how promising each target looks."""

    def __init__(
        self,
        attack: MultiTargeted,
        knowledge: Knowledge,
        ball: Constraint,
        clean: Tensor,
        labels: Tensor,
    ) -> None:
        self._search, self._reach, self._ball = (
            partial(attack.search, knowledge),
            attack.reach,
            ball,
        )
        self._model, self._clean, self._labels = knowledge.proxy(), clean, labels
        self._is_exact = isinstance(knowledge, KnowsKey)
        self._oracle: Oracle | None = None if self._is_exact else getattr(knowledge, "oracle", None)
        scores = self._model.rule.class_scores(self._model.logits(clean))
        self._promise = scores.scatter(1, labels[:, None], -torch.inf)
        self.images, self.targets = clean.clone(), self._promise.argmax(1)
        self._best = torch.full_like(scores[:, 0], -torch.inf)  # infinite once an image is broken
        self._has_searched, self._lowest_transfer = False, math.inf

    def sweep(self, model: Ensemble, count: int, steps: int) -> bool:
        """Search towards each image's `count` best targets, and say whether any image fell.

        Some are always tried. The most that any has gained shows which others are within reach,
        so a model whose gradients mislead, and whose gains are large, has none dropped.
        """
        before, ranked = self._promise.topk(min(count, self._promise.shape[1] - 1))
        waiting, broken = self._unbroken().expand(ranked.shape).clone(), self._best.isposinf().sum()
        ranks = _ranks(before, waiting)
        goal, is_tried, gain = self._goal(before[waiting]), _always_tried(ranks, waiting), 0.0
        is_paid_by_wins = self._has_searched and self._oracle is not None
        if not self._has_searched:
            self._promise.fill_(-torch.inf)  # from here on, it is how near each target has come
        self._has_searched, size = True, model.batch_size(self._clean)
        while True:
            is_far = before < min(goal, self._lowest_transfer) - self._reach * gain
            if is_paid_by_wins:  # a surrogate's score says which transfer first, not how many will
                paid = _PAIRS_A_WIN * (self._best.isposinf().sum() + 1)
                is_far |= ranks >= self._reach * paid
            due = waiting & self._unbroken() & (is_tried | ~is_far)
            if self._oracle:  # one query at a time, as the next may be needless or over budget
                due &= due.cumsum(1) == 1
            places, rows = due.T.nonzero()[:size].unbind(1)
            if not len(rows):
                return bool(self._best.isposinf().sum() > broken)
            report_done(1 - float(waiting.float().mean()))
            reached = self._pursue(model, rows, ranked[rows, places], steps)
            gains = reached.where(reached.isfinite(), goal) - before[rows, places]
            waiting[rows, places], gain = False, max(gain, gains.nan_to_num(0).max().item())

    def _goal(self, promises: Tensor) -> float:
        """A score that is no higher than a win needs. With no way to tell a win, it is -∞."""
        if not (self._has_searched and len(promises) and (self._is_exact or self._oracle)):
            return -math.inf
        above = 0 if self._is_exact else int(_TRANSFERRING * len(promises))
        return promises.topk(above + 1).values[-1].item()

    def _unbroken(self) -> Tensor:
        going = self._best != torch.inf
        if self._oracle:
            going &= self._oracle.remaining > 0
        return going[:, None]

    def _pursue(self, model: Ensemble, rows: Tensor, targets: Tensor, steps: int) -> Tensor:
        """Search from each row's image towards its target, and return the scores reached."""
        labels, is_judges_own = self._labels[rows], model is self._model and rows.is_cpu
        objective = Objective(
            model.relaxed_logits,
            model.rule,
            self._clean[rows],
            targets,
            labels if self._is_exact else None,
            exact_logits=None if is_judges_own else self._model.logits,
            aimed_logits=lambda inputs, aims: model.towards(aims).relaxed_logits(inputs),
        )
        with fast_float32(model.device):
            found = self._search(model, objective, self._ball, steps)
        reached = found.scores
        if self._oracle:
            fooled = wrong_and_accepted(self._oracle.ask(found.images, rows), labels)
            lowest = reached.masked_fill(~fooled, torch.inf).min().item()
            self._lowest_transfer = min(self._lowest_transfer, lowest)
            reached = reached.masked_fill(fooled, torch.inf)
        self._promise[rows, targets] = reached.maximum(self._promise[rows, targets])
        furthest = self._best.scatter_reduce(0, rows, reached, "amax")
        is_better = (reached == furthest[rows]) & (reached > self._best[rows])
        # One search for each image, since a tie would write two results to one place.
        places = torch.arange(len(rows), device=rows.device).masked_fill(~is_better, -1)
        chosen = torch.full_like(self._labels, -1).scatter_reduce(0, rows, places, "amax")
        chosen = chosen[chosen >= 0]
        self.images[rows[chosen]], self.targets[rows[chosen]] = (
            found.images[chosen],
            targets[chosen],
        )
        self._best = furthest
        return reached


def _ranks(promises: Tensor, waiting: Tensor) -> Tensor:
    """From 0 for the most promising target of any image."""
    open_ones = promises.masked_fill(~waiting, -torch.inf).flatten()
    return open_ones.argsort(descending=True, stable=True).argsort().view(promises.shape)


def _always_tried(ranks: Tensor, waiting: Tensor) -> Tensor:
    """A mask of the most promising targets, and of others that are evenly spread among the rest."""
    total = int(waiting.sum())
    count = min(max(_FEWEST_TRIED, total // _MOST_TRIED), _MOST_TRIED)
    return (ranks < count) | (ranks % max(1, total // count) == 0)
