"""Our two searches as attacks: aim at one wrong class after another, on the level's proxy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from advkey.attacks.judge import wrong_and_accepted
from advkey.attacks.knowledge import Knowledge, KnowsKey, KnowsQueries
from advkey.attacks.task import Attempts, Task
from advkey.search.apgd import apgd
from advkey.search.balls import Ball
from advkey.search.byte_search import byte_search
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
_QUICK = [Round(2, 20)]


def apgd_attack(knows: Knowledge, task: Task) -> Attempts:
    return _attack(knows, task, apgd, _EXACT_APGD)


def momentum_attack(knows: Knowledge, task: Task) -> Attempts:
    return _attack(knows, task, momentum, _TRIED_ONE_BY_ONE)


def byte_attack(knows: Knowledge, task: Task) -> Attempts:
    # With no table in the way, APGD does the same work better, except in L0.
    is_needed = task.ball.budget.norm == "l0" or any(s.has_table for s in knows.proxy().scorers)
    return _attack(knows, task, byte_search, _EXACT_BYTES if is_needed else _QUICK)


def _attack(knows: Knowledge, task: Task, search: Search, exact: Sequence[Round]) -> Attempts:
    proxy, is_exact = knows.proxy(), isinstance(knows, KnowsKey)
    oracle = knows.oracle if isinstance(knows, KnowsQueries) and not is_exact else None
    rounds = (
        exact
        if is_exact
        else _QUICK
        if task.quick
        else _TRIED_ONE_BY_ONE
        if oracle
        else _ONE_SUBMISSION
    )
    if task.quick:
        rounds = rounds[:1]

    everyone = torch.arange(len(task.images), device=task.images.device)
    promise = proxy.rule.class_scores(proxy.logits(task.images))
    promise[everyone, task.labels] = -torch.inf
    images, targets = task.images.clone(), promise.argmax(1)
    best = torch.full_like(promise[:, 0], -torch.inf)  # infinite once an image has fallen

    for count, steps in rounds:
        ranked = promise.topk(min(count, knows.classes - 1)).indices
        if (count, steps) == rounds[0]:
            promise.fill_(-torch.inf)  # from here on, it is how near each target has come
        for aims in ranked.T:
            standing = best != torch.inf
            if oracle:
                standing &= oracle.remaining > 0
            for batch in everyone[standing].split(proxy.batch_size(task.images)):
                if not len(batch):
                    continue
                goal = Goal(proxy, task.images[batch], task.labels[batch], aims[batch], is_exact)
                record = search(goal, task.ball, steps)
                reached = record.progress
                if oracle:
                    fooled = wrong_and_accepted(oracle.ask(record.images, batch), goal.labels)
                    reached = reached.masked_fill(fooled, torch.inf)
                promise[batch, goal.targets] = reached.maximum(promise[batch, goal.targets])
                better = reached > best[batch]
                kept = batch[better]
                images[kept], targets[kept] = record.images[better], goal.targets[better]
                best[kept] = reached[better]
    return Attempts.one_each(images, targets)
