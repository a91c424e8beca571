"""Aiming at one wrong class after another (Gowal et al., 2019), on the level's proxy."""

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
from advkey.devices import fast_float32
from advkey.manifests.records import Count
from advkey.parameters import Values, parameter
from advkey.threat import KEYLESS_LEVELS, ThreatModel


@dataclass(frozen=True)
class MultiTargeted(ABC):
    targets: Steps = parameter(9, "Wrong classes to aim at, the likeliest first.")
    screening_steps: Steps = parameter(20, "Steps towards each of them, to choose the finalists.")
    finalists: Count = parameter(3, "Targets that get a full search. With 0, all of them do.")
    steps: Steps = parameter(100, "Steps of a full search.")
    restarts: Count = parameter(2, "Further full searches towards the most promising target.")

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
        self, knowledge: Knowledge, objective: Objective, ball: Constraint, steps: int
    ) -> Best: ...

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        rounds = [(self.targets, self.steps)]
        if self.finalists:
            rounds = [(self.targets, self.screening_steps), (self.finalists, self.steps)]
        state = _Progress(self, knowledge, constraint_for(threat, images.shape[1:]), images, labels)
        for number, (count, steps) in enumerate(rounds + [(1, self.steps)] * self.restarts):
            ranked = state.promise.topk(min(count, knowledge.classes - 1)).indices
            if number == 0:
                state.promise.fill_(-torch.inf)  # from here on, it is how near each target has come
            while ranked.shape[1] and len(rows := state.unbroken()):
                # A few images take several targets at once, since a small batch is mostly overhead.
                width = 1 if state.oracle else max(1, state.batch_size // len(rows))
                for batch in rows.split(state.batch_size):
                    state.pursue(batch, ranked[batch, :width], steps)
                ranked = ranked[:, width:]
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
        self._search, self._ball = partial(attack.search, knowledge), ball
        self._model, self._clean, self._labels = knowledge.proxy(), clean, labels
        self._is_exact = isinstance(knowledge, KnowsKey)
        self.oracle: Oracle | None = None if self._is_exact else getattr(knowledge, "oracle", None)
        self.batch_size = self._model.batch_size(clean)
        scores = self._model.rule.class_scores(self._model.logits(clean))
        self.promise = scores.scatter(1, labels[:, None], -torch.inf)
        self.images, self.targets = clean.clone(), self.promise.argmax(1)
        self._best = torch.full_like(scores[:, 0], -torch.inf)  # infinite once an image is broken

    def unbroken(self) -> Tensor:
        going = self._best != torch.inf
        if self.oracle:
            going &= self.oracle.remaining > 0
        return going.nonzero()[:, 0]

    def pursue(self, rows: Tensor, aims: Tensor, steps: int) -> None:
        """Search from each row's image towards each of its `aims`."""
        model, width = self._model, aims.shape[1]
        owners, targets = rows.repeat_interleave(width), aims.flatten()
        labels = self._labels[owners]
        objective = Objective(
            model.relaxed_logits,
            model.rule,
            self._clean[owners],
            targets,
            labels if self._is_exact else None,
            exact_logits=None if labels.is_cpu else model.logits,
        )
        with fast_float32(model.device):
            found = self._search(objective, self._ball, steps)
        reached = found.scores
        if self.oracle:
            fooled = wrong_and_accepted(self.oracle.ask(found.images, owners), labels)
            reached = reached.masked_fill(fooled, torch.inf)
        self.promise[owners, targets] = reached.maximum(self.promise[owners, targets])
        furthest, place = reached.view(-1, width).max(1)
        better = furthest > self._best[rows]
        chosen = (torch.arange(len(rows), device=rows.device) * width + place)[better]
        rows = rows[better]
        self.images[rows], self.targets[rows] = found.images[chosen], targets[chosen]
        self._best[rows] = furthest[better]
