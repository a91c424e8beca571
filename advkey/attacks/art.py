"""Any of ART's evasion attacks, as `art:ClassName`, under our budget and our judge."""

import inspect
import math
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from advkey.attacks import ART_PREFIX
from advkey.attacks.base import Candidates, batch_by_batch
from advkey.attacks.constraints import Constraint, constraint_for
from advkey.attacks.judge import wrong_and_accepted
from advkey.attacks.knowledge import Knowledge, KnowsQueries
from advkey.errors import AdvkeyError, require_known
from advkey.models.art_view import art_classifier, import_art
from advkey.parameters import Parameter, Values, parameters_of
from advkey.threat import ThreatModel
from advkey.transforms.injection import to_bytes

Floats = NDArray[np.float32]

ART_NORMS = {"linf": math.inf, "l2": 2}

_STEPS_TO_THE_EDGE = 4
_QUICK_ITERATIONS = 10
_OURS_TO_SET = ("norm", "eps", "targeted", "verbose")


class _OutOfQueriesError(Exception):
    """ART has no query budget, so this is how an attack is stopped."""


@dataclass(frozen=True)
class ArtAttack:
    name: str
    values: Values = field(default_factory=dict)
    quick: bool = False

    @property
    def kind(self) -> Any:
        classes = dict(inspect.getmembers(import_art().attacks.evasion, inspect.isclass))
        return classes[require_known("ART attack", self.name.removeprefix(ART_PREFIX), classes)]

    def parameters(self) -> dict[str, Parameter]:
        """The class's own, but for those that the threat model decides."""
        taken = parameters_of(self.kind, after=1)
        return {name: each for name, each in taken.items() if name not in _OURS_TO_SET}

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        ball = constraint_for(threat, images.shape[1:])
        generate = partial(self._generate, ball)
        if type(knowledge) is KnowsQueries:
            owners = range(len(images))
            asking = (_Querier(knowledge, ball, images[[n]], labels[[n]], n) for n in owners)
            return Candidates(torch.cat([one.run(generate) for one in asking]))
        model = knowledge.proxy()
        classifier = art_classifier(model, images.shape[1:])

        def run(clean: Tensor, labels: Tensor) -> Tensor:
            return from_art(generate(classifier, clean, labels), clean, ball)

        return batch_by_batch(model, images, labels, run)

    def _generate(self, ball: Constraint, classifier: Any, clean: Tensor, labels: Tensor) -> Floats:
        kind, settings = self.kind, self._settings(ball)
        try:
            with redirect_stdout(sys.stderr):
                built = kind(classifier, **settings)
                found = built.generate(to_art(clean), y=_one_hot(labels, classifier.nb_classes))
        except _OutOfQueriesError:
            raise
        except ModuleNotFoundError as error:
            raise AdvkeyError(
                f"{self.name} needs the package '{error.name}', which ART does not install."
            ) from error
        except Exception as error:  # ART has no one type for "this attack does not apply"
            if isinstance(error, import_art().exceptions.EstimatorError):
                reason = (
                    "it needs gradients, or another kind of model. Try another --knows or class"
                )
            else:
                reason = f"{type(error).__name__}: {error}".rstrip(".")
            raise AdvkeyError(f"{self.name} cannot run on this model: {reason}.") from error
        if not isinstance(found, np.ndarray) or found.shape != clean.shape:
            raise AdvkeyError(f"{self.name} does not return one adversarial image for each image.")
        return found

    def _settings(self, ball: Constraint) -> dict[str, object]:
        """Those of our settings that the class takes, and then the user's."""
        taken, norm = parameters_of(self.kind), ball.threat.norm
        offered: dict[str, object] = {"targeted": False, "verbose": False}
        if norm in ART_NORMS:
            eps = art_eps(ball)
            offered |= {"norm": ART_NORMS[norm], "eps": eps, "eps_step": eps / _STEPS_TO_THE_EDGE}
        elif "norm" in taken:
            raise AdvkeyError(f"{self.name} has no {norm} form. Use --norm linf or --norm l2.")
        if self.quick:
            offered["max_iter"] = _QUICK_ITERATIONS
        return {name: value for name, value in offered.items() if name in taken} | self.values


class _Querier:
    """The oracle as a black box for one image, so that every query has an owner."""

    def __init__(
        self, knows: KnowsQueries, ball: Constraint, clean: Tensor, label: Tensor, owner: int
    ) -> None:
        self._knows, self._ball, self._owner = knows, ball, owner
        self._clean, self._label = clean, label
        self._closest, self._distance = clean, torch.inf

    def run(self, generate: Callable[[Any, Tensor, Tensor], Floats]) -> Tensor:
        """The closest query that was wrong and accepted, confined to the budget."""
        classifier = import_art().estimators.classification.BlackBoxClassifier(
            self._ask, tuple(self._clean.shape[1:]), self._knows.classes, clip_values=(0.0, 1.0)
        )
        with suppress(_OutOfQueriesError):
            self._ask(generate(classifier, self._clean, self._label))
        return self._ball.to_bytes(self._closest, self._clean)

    def _ask(self, points: Floats) -> Floats:
        oracle = self._knows.oracle
        affordable = np.nan_to_num(points[: int(oracle.remaining[self._owner])])
        if not len(affordable):
            raise _OutOfQueriesError
        images = to_bytes(torch.tensor(affordable, device=self._clean.device))
        answers = oracle.ask(images, self._label.new_full((len(images),), self._owner))
        fooled = wrong_and_accepted(answers, self._label)
        distances = self._ball.distance(images, self._clean).masked_fill(~fooled, torch.inf)
        if (distance := distances.min().item()) < self._distance:
            self._closest, self._distance = images[distances.argmin()][None], distance
        if len(images) < len(points):
            raise _OutOfQueriesError
        # ART takes any other label for a win, so a rejection is shown to it as the right answer.
        return _one_hot(torch.where(fooled, answers, self._label), self._knows.classes)


def art_eps(ball: Constraint) -> float:
    """The budget on the 0–1 scale, finite even for a minimum-norm search."""
    return ball.radius / ball.unit


def to_art(images: Tensor) -> Floats:
    return (images / 255).contiguous().cpu().numpy()


def from_art(found: Floats, clean: Tensor, ball: Constraint) -> Tensor:
    """Byte images within budget. A value that is not a number leaves its pixel as it was."""
    points = torch.as_tensor(np.ascontiguousarray(found), device=clean.device) * 255
    return ball.to_bytes(torch.where(points.isfinite(), points, clean), clean)


def _one_hot(labels: Tensor, classes: int) -> Floats:
    return torch.nn.functional.one_hot(labels, classes).float().cpu().numpy()
