"""ART's Square attack (Andriushchenko et al., 2020): random search on scores, no gradients."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from advkey.attacks.art_bridge import (
    ART_NORMS,
    Floats,
    art_eps,
    batch_by_batch,
    from_art,
    to_art,
)
from advkey.attacks.judge import wrong_and_accepted
from advkey.attacks.knowledge import Knowledge
from advkey.attacks.pgd import wrong_progress
from advkey.attacks.task import Attempts, Task
from advkey.defenses.art_view import import_art
from advkey.defenses.ensemble import Ensemble
from advkey.errors import AdvkeyError
from advkey.search.balls import Ball

_ITERATIONS, _QUICK_ITERATIONS = 5000, 500
_FIRST_SHARE = 0.8  # of the image that the first squares cover
_SMALLEST_SIDE = 3  # that of ART's smallest L2 square
_BORDER = ((0, 0), (0, 0), (0, 1), (0, 1))  # ART's squares never reach the last row or column

Rows = NDArray[np.int64]


def attack(knows: Knowledge, task: Task) -> Attempts:
    if min(task.images.shape[2:]) < _SMALLEST_SIDE:
        raise AdvkeyError(f"square needs images of at least {_SMALLEST_SIDE} pixels a side.")
    proxy = knows.proxy()
    return batch_by_batch(proxy, task, partial(_search, proxy, task))


def _search(proxy: Ensemble, task: Task, clean: Tensor, labels: Tensor) -> Tensor:
    best = _Incumbents(proxy, clean, labels, task.ball)
    start = np.pad(best.turned(to_art(clean)), _BORDER)
    height, width = start.shape[2:]
    square = import_art().attacks.evasion.SquareAttack(
        _pass_through(start.shape[1:]),
        norm=ART_NORMS[task.ball.budget.norm],
        adv_criterion=lambda _, rows: best.losses[rows] == -np.inf,
        loss=best.loss,
        max_iter=_QUICK_ITERATIONS if task.quick else _ITERATIONS,
        eps=art_eps(task.ball),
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

    def __init__(self, proxy: Ensemble, clean: Tensor, labels: Tensor, ball: Ball) -> None:
        self._proxy, self._clean, self._labels, self._ball = proxy, clean, labels, ball
        self._points = np.full(clean.shape, np.nan, np.float32)
        self.images = clean.clone()
        self.losses = np.full(len(clean), np.inf, np.float32)  # −∞ once an image has fallen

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
        fooled = wrong_and_accepted(rule.decide(logits).prediction, labels)
        progress = wrong_progress(rule, logits, labels).masked_fill(fooled, torch.inf)
        losses = -progress.cpu().numpy()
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
