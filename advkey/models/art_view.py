"""A defense as the Adversarial Robustness Toolbox sees it."""

import importlib
import logging
import os
import sys
import tempfile
from contextlib import ExitStack, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advkey.errors import AdvkeyError
from advkey.models.ensemble import Ensemble
from advkey.transforms.injection import to_bytes

_GAP = 1e-3  # keeps the decision strictly on top, even after a float32 softmax
_OVERSHOOT = 0.05  # attacks that estimate gradients probe a little way out of range
_LARGEST_MARGIN = 50.0  # a veto's margin is infinite


@cache
def import_art() -> Any:
    """The `art` package, without its changes to logging or its need for a writable home."""
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.enter_context(patch("logging.config.dictConfig"))  # it closes every open handler
        try:
            (Path.home() / ".art" / "data").mkdir(parents=True, exist_ok=True)
        except OSError, RuntimeError:
            home = stack.enter_context(tempfile.TemporaryDirectory())
            stack.enter_context(patch.dict(os.environ, HOME=home, USERPROFILE=home))
        logging.getLogger("art").addHandler(logging.NullHandler())
        return importlib.import_module("art")


def art_classifier(ensemble: Ensemble, shape: tuple[int, ...], strict: bool = False) -> Any:
    """An ART classifier on 0–1 floats, with one more class, the last, for "rejected".

    If `strict`, it refuses inputs that are clearly on another scale. Otherwise it clamps them.
    """
    scores, classes = _WithRejection(ensemble, strict), ensemble.rule.classes + 1
    return art_estimator(scores, nn.CrossEntropyLoss(), shape, classes, ensemble.device)


def art_estimator(
    scores: nn.Module, loss: nn.Module, shape: tuple[int, ...], classes: int, device: torch.device
) -> Any:
    """Wrap a module from images of `shape` on the 0–1 scale to `classes` scores."""
    return import_art().estimators.classification.PyTorchClassifier(
        scores,
        loss,
        input_shape=tuple(shape),
        nb_classes=classes,
        clip_values=(0.0, 1.0),
        preprocessing=None,
        device_type="gpu" if device.type == "cuda" else "cpu",
    )


class _WithRejection(nn.Module):
    """A row of scores an image. It takes any float type, on whichever device ART has chosen."""

    def __init__(self, ensemble: Ensemble, strict: bool) -> None:
        super().__init__()
        self.ensemble, self.strict = ensemble, strict

    def forward(self, inputs: Tensor) -> Tensor:
        if self.strict and not ((inputs >= -_OVERSHOOT) & (inputs <= 1 + _OVERSHOOT)).all():
            raise AdvkeyError(
                f"as_art() takes floats from 0 to 1, and these run from {inputs.min():g} to "
                f"{inputs.max():g}. Divide bytes by 255, and do not normalise: the model does that."
            )
        return self._scores(inputs.to(self.ensemble.device, torch.float32)).to(inputs.device)

    def _scores(self, inputs: Tensor) -> Tensor:
        rule = self.ensemble.rule
        logits = self.ensemble.logits(to_bytes(inputs))
        if torch.is_grad_enabled() and inputs.requires_grad:
            relaxed = self.ensemble.relaxed_logits(inputs)
            logits = logits + (relaxed - relaxed.detach())  # the judge's values, with a gradient
        nearest, margin = rule.decide(logits)
        scores = rule.class_scores(logits)
        # Doubled, so that where nothing is ever rejected, this class stays behind the runner-up.
        lead = 2 * margin.clamp(-_LARGEST_MARGIN, _LARGEST_MARGIN)
        rejected = scores.gather(1, nearest[:, None]) - lead[:, None]
        scores = torch.cat([scores, rejected], 1)
        return _put_on_top(scores, torch.where(margin >= 0, nearest, rule.classes))


def _put_on_top(scores: Tensor, winners: Tensor) -> Tensor:
    """A tie, or a rule that rounds bits, can leave the rule's choice short of the best score."""
    wins = F.one_hot(winners, scores.shape[1]).bool()
    rival = scores.detach().masked_fill(wins, -torch.inf).amax(1, keepdim=True)
    shortfall = rival + _GAP * rival.abs().clamp(min=1) - scores.detach()
    return scores + wins * shortfall.clamp(min=0)
