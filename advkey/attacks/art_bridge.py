"""What the attacks that run on ART share: its arrays and its norms."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from advkey.attacks.task import Attempts, Task
from advkey.defenses.ensemble import Ensemble
from advkey.search.balls import Ball

Floats = NDArray[np.float32]

ART_NORMS = {"linf": math.inf, "l2": 2}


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
