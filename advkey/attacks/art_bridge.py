"""What the attacks that run on ART share: its arrays, its norms, and an untargeted loss."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from advkey.attacks.task import Attempts, Task
from advkey.defenses.ensemble import Ensemble
from advkey.defenses.rules import Rule
from advkey.search.balls import Ball

Floats = NDArray[np.float32]

ART_NORMS = {"linf": math.inf, "l2": 2}

_RIVALS = 9  # wrong classes scored for each image, which bounds the work when there are many


def art_eps(ball: Ball) -> float:
    """The budget on the 0–1 scale, finite even for a minimum-norm search."""
    return ball.radius / ball.unit


def to_art(images: Tensor) -> Floats:
    return (images / 255).contiguous().cpu().numpy()


def from_art(found: Floats, clean: Tensor, ball: Ball) -> Tensor:
    """Byte images within budget. A value that is not a number leaves its pixel as it was."""
    points = torch.as_tensor(np.ascontiguousarray(found), device=clean.device) * 255
    return ball.to_bytes(torch.where(points.isfinite(), points, clean), clean)


def batch_by_batch(
    ensemble: Ensemble, task: Task, run: Callable[[Tensor, Tensor], Tensor]
) -> Attempts:
    """One attempt an image, from `run(clean, labels)`."""
    size = ensemble.batch_size(task.images)
    batches = zip(task.images.split(size), task.labels.split(size), strict=True)
    return Attempts.one_each(torch.cat([run(clean, labels) for clean, labels in batches]))


def wrong_progress(rule: Rule, logits: Tensor, labels: Tensor) -> Tensor:
    """How near each image is to being accepted as its most promising wrong class."""
    fits = rule.class_scores(logits.detach()).scatter(1, labels[:, None], -torch.inf)
    rivals = fits.topk(min(_RIVALS, rule.classes - 1)).indices
    progress = rule.progress(logits.repeat_interleave(rivals.shape[1], 1), rivals.flatten())
    return progress.view(rivals.shape).amax(1)
