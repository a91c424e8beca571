"""Our searches as attacks: aim at one wrong class after another, on the level's proxy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from advkey.attacks.judge import wrong_and_accepted
from advkey.attacks.knowledge import Knowledge, KnowsKey, KnowsQueries, Oracle
from advkey.attacks.neighbours import nearest_training_images
from advkey.attacks.task import Attempts, Task
from advkey.defenses.ensemble import Ensemble
from advkey.search.apgd import apgd
from advkey.search.balls import Ball
from advkey.search.byte_search import byte_search
from advkey.search.creep import creep
from advkey.search.goal import Goal, Record
from advkey.search.momentum import momentum

Search = Callable[[Goal, Ball, int], Record]


class Round(NamedTuple):
    """Search for `steps` towards each of the `targets` classes that look most promising so far."""

    targets: int
    steps: int


_ONE_SUBMISSION = [Round(3, 30)]
_TRIED_ONE_BY_ONE = [Round(9, 30)]
_EXACT_APGD = [Round(9, 20), Round(3, 100), Round(1, 100), Round(1, 100)]
_EXACT_BYTES = [Round(9, 30), Round(1, 100)]
_EXACT_CREEP = [Round(3, 30), Round(1, 100)]
_QUICK = [Round(2, 20)]
_LURE_POOL_VALUES = 2**24


def apgd_attack(knows: Knowledge, task: Task) -> Attempts:
    return _attack(knows, task, apgd, _EXACT_APGD)


def momentum_attack(knows: Knowledge, task: Task) -> Attempts:
    return _attack(knows, task, momentum, _TRIED_ONE_BY_ONE)


def creep_attack(knows: Knowledge, task: Task) -> Attempts:
    return _attack(knows, task, creep, _EXACT_CREEP)


def lure_attack(knows: Knowledge, task: Task) -> Attempts:
    """Creep from as near as the budget allows to a real image of the target class."""

    def search(goal: Goal, ball: Ball, steps: int) -> Record:
        wanted = F.one_hot(goal.targets, knows.classes).bool()
        nearest = nearest_training_images(knows, goal.clean, wanted, 1, _LURE_POOL_VALUES)
        return creep(goal, ball, steps, knows.train_images[nearest[:, 0].cpu()].to(wanted.device))

    return _attack(knows, task, search, _EXACT_CREEP)


def byte_attack(knows: Knowledge, task: Task) -> Attempts:
    # With no table in the way, the audit's APGD does the same work better, except in L0.
    is_needed = task.ball.budget.norm == "l0" or any(s.has_table for s in knows.proxy().scorers)
    return _attack(
        knows, task, byte_search, _QUICK if task.in_audit and not is_needed else _EXACT_BYTES
    )


def _attack(knows: Knowledge, task: Task, search: Search, exact: Sequence[Round]) -> Attempts:
    oracle = None
    if isinstance(knows, KnowsKey):
        rounds = exact[:1] if task.quick else exact
    elif isinstance(knows, KnowsQueries):
        oracle, rounds = knows.oracle, _QUICK if task.quick else _TRIED_ONE_BY_ONE
    else:
        rounds = _QUICK if task.quick else _ONE_SUBMISSION
    hunt = _Hunt(knows.proxy(), task, search, oracle, isinstance(knows, KnowsKey))
    for number, (count, steps) in enumerate(rounds):
        ranked = hunt.promise.topk(min(count, knows.classes - 1)).indices
        if number == 0:
            hunt.promise.fill_(-torch.inf)  # from here on, it is how near each target has come
        while ranked.shape[1] and len(rows := hunt.standing()):
            # A few images take several targets at once, since a small batch is mostly overhead.
            width = 1 if oracle else max(1, hunt.batch_size // len(rows))
            for batch in rows.split(hunt.batch_size):
                hunt.pursue(batch, ranked[batch, :width], steps)
            ranked = ranked[:, width:]
    return Attempts.one_each(hunt.images, hunt.targets)


class _Hunt:
    """The best image so far for each of a task's, and how promising each target looks."""

    def __init__(
        self, proxy: Ensemble, task: Task, search: Search, oracle: Oracle | None, is_exact: bool
    ) -> None:
        self.proxy, self.task, self.search = proxy, task, search
        self.oracle, self.is_exact = oracle, is_exact
        self.batch_size = proxy.batch_size(task.images)
        scores = proxy.rule.class_scores(proxy.logits(task.images))
        self.promise = scores.scatter(1, task.labels[:, None], -torch.inf)
        self.images, self.targets = task.images.clone(), self.promise.argmax(1)
        self.best = torch.full_like(scores[:, 0], -torch.inf)  # infinite once an image has fallen

    def standing(self) -> Tensor:
        standing = self.best != torch.inf
        if self.oracle:
            standing &= self.oracle.remaining > 0
        return standing.nonzero()[:, 0]

    def pursue(self, rows: Tensor, aims: Tensor, steps: int) -> None:
        """Search from each row's image towards each of its `aims`."""
        task, width = self.task, aims.shape[1]
        owners, targets = rows.repeat_interleave(width), aims.flatten()
        goal = Goal(self.proxy, task.images[owners], task.labels[owners], targets, self.is_exact)
        record = self.search(goal, task.ball, steps)
        reached = record.progress
        if self.oracle:
            fooled = wrong_and_accepted(self.oracle.ask(record.images, owners), goal.labels)
            reached = reached.masked_fill(fooled, torch.inf)
        self.promise[owners, targets] = reached.maximum(self.promise[owners, targets])
        furthest, place = reached.view(-1, width).max(1)
        better = furthest > self.best[rows]
        chosen = (torch.arange(len(rows), device=rows.device) * width + place)[better]
        rows = rows[better]
        self.images[rows], self.targets[rows] = record.images[chosen], targets[chosen]
        self.best[rows] = furthest[better]
