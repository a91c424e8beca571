"""Searching in bfloat16, where that is faster and leads the same way. The judge never does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from advkey.attacks.objective import gradients, untargeted
from advkey.devices import has_fast_bfloat16, seeded
from advkey.models.ensemble import Ensemble

_COMPARED = 8  # images
_AGREEMENT = 0.95  # the cosine between the two gradients


def for_search(model: Ensemble, images: Tensor, labels: Tensor) -> Ensemble:
    """The model in bfloat16 if that keeps its gradient on these images, or else the model."""
    if not has_fast_bfloat16(model.device):
        return model
    halved = [
        replace(
            each,
            trunk=partial(_in_bfloat16, each.trunk),
            partial_trunk=each.partial_trunk and partial(_in_bfloat16, each.partial_trunk),
        )
        for each in model.scorers
    ]
    fast, count = replace(model, scorers=halved), min(_COMPARED, model.batch_size(images))
    exact = _gradient(model, images[:count], labels[:count])
    try:
        rounded = _gradient(fast, images[:count], labels[:count])
    except RuntimeError, TypeError:  # a user's layer that takes only float32
        return model
    return fast if F.cosine_similarity(exact, rounded, eps=1e-30).median() >= _AGREEMENT else model


def _in_bfloat16(trunk: Callable[..., Tensor], inputs: Tensor, **more: object) -> Tensor:
    with torch.autocast(inputs.device.type, torch.bfloat16):
        return trunk(inputs, **more).float()


def _gradient(model: Ensemble, images: Tensor, labels: Tensor) -> Tensor:
    inputs = (images / 255).requires_grad_()
    with seeded("precision"):
        scores = untargeted(model.rule, model.relaxed_logits(inputs), labels)
    return gradients(scores, [inputs])[0].flatten(1)
