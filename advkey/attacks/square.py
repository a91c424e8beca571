"""ART's Square attack (Andriushchenko et al., 2020): random search on scores, no gradients."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from advkey.attacks.art import ART_NORMS, Floats, art_eps, from_art, to_art
from advkey.attacks.base import Candidates, Steps, batch_by_batch
from advkey.attacks.constraints import Constraint, constraint_for
from advkey.attacks.knowledge import Knowledge
from advkey.attacks.objective import untargeted
from advkey.errors import AdvkeyError
from advkey.models.art_view import import_art
from advkey.models.ensemble import Ensemble
from advkey.parameters import Values, parameter
from advkey.threat import ThreatModel

_FIRST_SHARE = 0.8  # of the image that the first squares cover
_SMALLEST_SIDE = 3  # that of ART's smallest L2 square
_BORDER = ((0, 0), (0, 0), (0, 1), (0, 1))  # ART's squares never reach the last row or column

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Square:
    """ART's Square attack: random search on scores, with no gradient."""

    steps: Steps = parameter(5000, "Squares to try on each image.")

    @classmethod
    def defaults(cls, knows: str, quick: bool) -> Values:
        return {"steps": 500} if quick else {}

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        if min(images.shape[2:]) < _SMALLEST_SIDE:
            raise AdvkeyError(f"square needs images of at least {_SMALLEST_SIDE} pixels a side.")
        proxy, ball = knowledge.proxy(), constraint_for(threat, images.shape[1:])
        return batch_by_batch(proxy, images, labels, partial(_search, proxy, ball, self.steps))


def _search(proxy: Ensemble, ball: Constraint, steps: int, clean: Tensor, labels: Tensor) -> Tensor:
    best = _Incumbents(proxy, clean, labels, ball)
    start = np.pad(best.turned(to_art(clean)), _BORDER)
    height, width = start.shape[2:]
    square = import_art().attacks.evasion.SquareAttack(
        _pass_through(start.shape[1:]),
        norm=ART_NORMS[ball.threat.norm],
        adv_criterion=lambda _, rows: best.losses[rows] == -np.inf,
        loss=best.loss,
        max_iter=steps,
        eps=art_eps(ball),
        p_init=min(_FIRST_SHARE, (height - 2) ** 2 / (height * width)),  # a square must fit
        verbose=False,
    )
    rows = np.arange(len(clean))
    best.loss(start, rows)
    with np.errstate(divide="ignore", invalid="ignore"):
        square.generate(start, rows)  # row numbers go as labels, to come back with each image
    return best.images


class _Incumbents:
    """The best point for each image. ART asks about it afresh at every step; this remembers."""

    def __init__(self, proxy: Ensemble, clean: Tensor, labels: Tensor, ball: Constraint) -> None:
        self._proxy, self._clean, self._labels, self._ball = proxy, clean, labels, ball
        self._points = np.full(clean.shape, np.nan, np.float32)
        self.images = clean.clone()
        self.losses = np.full(len(clean), np.inf, np.float32)  # −∞ once an image is broken

    def turned(self, points: Floats) -> Floats:
        """ART's L2 start fails on an image taller than it is wide, so it sees those transposed."""
        height, width = self._clean.shape[2:]
        return points.swapaxes(2, 3) if height > width else points

    def loss(self, points: Floats, rows: Rows) -> Floats:
        points, losses = self.turned(points[:, :, :-1, :-1]), self.losses[rows]
        fresh = (points != self._points[rows]).any((1, 2, 3))
        if fresh.any():
            losses[fresh] = self._try(points[fresh], rows[fresh])
        return losses

    def _try(self, points: Floats, rows: Rows) -> Floats:
        rule, labels = self._proxy.rule, self._labels[rows]
        images = from_art(points, self._clean[rows], self._ball)
        logits = self._proxy.logits(images)
        fooled = rule.is_safely_wrong(logits, labels)
        scores = untargeted(rule, logits, labels).masked_fill(fooled, torch.inf)
        losses = -scores.cpu().numpy()
        losses[~np.isfinite(points).all((1, 2, 3))] = np.inf  # ART's L2 start, on small images
        better = losses < self.losses[rows]
        kept = rows[better]
        self._points[kept], self.losses[kept] = points[better], losses[better]
        self.images[kept] = images[better.tolist()]
        return losses


def _pass_through(shape: tuple[int, ...]) -> Any:
    """An estimator that only describes the images, since `_Incumbents` runs the model."""
    estimators = import_art().estimators
    methods = dict.fromkeys(("predict", "fit", "get_activations"), lambda _, x, **__: x)
    bases = (estimators.NeuralNetworkMixin, estimators.BaseEstimator)
    kind = type("PassThrough", bases, {**methods, "input_shape": shape})
    return kind(model=None, clip_values=(0.0, 1.0), channels_first=True, preprocessing=None)
