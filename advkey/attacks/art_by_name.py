"""Any of ART's evasion attacks, as `art:ClassName`, under our budget and our judge."""

import inspect
import sys
from contextlib import redirect_stdout, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from advkey.attacks.art_bridge import ART_NORMS, Floats, art_eps, batch_by_batch, from_art, to_art
from advkey.attacks.catalogue import ART_PREFIX
from advkey.attacks.judge import wrong_and_accepted
from advkey.attacks.knowledge import Knowledge, KnowsQueries, KnowsWeights
from advkey.attacks.task import Attempts, Task
from advkey.defenses.art_view import art_classifier, import_art
from advkey.errors import AdvkeyError, require_known
from advkey.transforms.injection import to_bytes

_STEPS_TO_THE_EDGE = 4
_QUICK_ITERATIONS = 10


class _OutOfQueriesError(Exception):
    """ART has no query budget, so this is how an attack is stopped."""


def attack(knows: Knowledge, task: Task) -> Attempts:
    if isinstance(knows, KnowsQueries) and not isinstance(knows, KnowsWeights):
        owners = range(len(task.images))
        return Attempts.one_each(torch.cat([_Querier(knows, task, one).run() for one in owners]))
    proxy = knows.proxy()
    classifier = art_classifier(proxy, task.images.shape[1:])

    def run(clean: Tensor, labels: Tensor) -> Tensor:
        return from_art(_generate(task, classifier, clean, labels), clean, task.ball)

    return batch_by_batch(proxy, task, run)


class _Querier:
    """The oracle as a black box for one image, so that every query has an owner."""

    def __init__(self, knows: KnowsQueries, task: Task, owner: int) -> None:
        self._knows, self._task, self._owner = knows, task, owner
        self._clean, self._label = task.images[[owner]], task.labels[[owner]]
        self._closest, self._distance = self._clean, torch.inf

    def run(self) -> Tensor:
        """The closest query that was wrong and accepted, confined to the budget."""
        classifier = import_art().estimators.classification.BlackBoxClassifier(
            self._ask, tuple(self._clean.shape[1:]), self._knows.classes, clip_values=(0.0, 1.0)
        )
        with suppress(_OutOfQueriesError):
            self._ask(_generate(self._task, classifier, self._clean, self._label))
        return self._task.ball.to_bytes(self._closest, self._clean)

    def _ask(self, points: Floats) -> Floats:
        oracle = self._knows.oracle
        affordable = np.nan_to_num(points[: int(oracle.remaining[self._owner])])
        if not len(affordable):
            raise _OutOfQueriesError
        images = to_bytes(torch.tensor(affordable, device=self._clean.device))
        answers = oracle.ask(images, self._label.new_full((len(images),), self._owner))
        fooled = wrong_and_accepted(answers, self._label)
        distances = self._task.ball.distance(images, self._clean).masked_fill(~fooled, torch.inf)
        if (distance := distances.min().item()) < self._distance:
            self._closest, self._distance = images[distances.argmin()][None], distance
        if len(images) < len(points):
            raise _OutOfQueriesError
        # ART takes any other label for a win, so a rejection is shown to it as the right answer.
        return _one_hot(torch.where(fooled, answers, self._label), self._knows.classes)


def _generate(task: Task, classifier: Any, clean: Tensor, labels: Tensor) -> Floats:
    kind = _attack_class(task.name.removeprefix(ART_PREFIX))
    settings = _settings(kind, task)
    try:
        with redirect_stdout(sys.stderr):
            built = kind(classifier, **settings)
            found = built.generate(to_art(clean), y=_one_hot(labels, classifier.nb_classes))
    except _OutOfQueriesError:
        raise
    except Exception as error:  # ART has no one type for "this attack does not apply"
        if isinstance(error, import_art().exceptions.EstimatorError):
            reason = "it needs gradients, or another kind of model. Try another --knows or class"
        else:
            reason = f"{type(error).__name__}: {error}".rstrip(".")
        raise AdvkeyError(f"{task.name} cannot run on this model: {reason}.") from error
    if not isinstance(found, np.ndarray) or found.shape != clean.shape:
        raise AdvkeyError(f"{task.name} does not return one adversarial image for each image.")
    return found


def _attack_class(name: str) -> Any:
    attacks = import_art().attacks
    classes = dict(inspect.getmembers(attacks.evasion, inspect.isclass))
    return classes[require_known("ART attack", name, classes)]


def _settings(kind: Any, task: Task) -> dict[str, Any]:
    """Those of our settings that the class takes."""
    taken, norm = inspect.signature(kind).parameters, task.ball.budget.norm
    offered: dict[str, Any] = {"targeted": False, "verbose": False}
    if norm in ART_NORMS:
        eps = art_eps(task.ball)
        offered |= {"norm": ART_NORMS[norm], "eps": eps, "eps_step": eps / _STEPS_TO_THE_EDGE}
    elif "norm" in taken:
        raise AdvkeyError(f"{task.name} has no {norm} form. Use --norm linf or --norm l2.")
    if task.quick:
        offered["max_iter"] = _QUICK_ITERATIONS
    return {name: value for name, value in offered.items() if name in taken}


def _one_hot(labels: Tensor, classes: int) -> Floats:
    return torch.nn.functional.one_hot(labels, classes).float().cpu().numpy()
