"""The papers' protocol: a separate attempt at each of an image's wrong classes."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from advkey.attacks.task import Attempts, Task
from advkey.search.aim import Aim
from advkey.search.balls import Ball

Search = Callable[[Aim, Ball, int], Tensor]

_STEPS, _QUICK_STEPS = 100, 20


def steps_for(task: Task) -> int:
    return _QUICK_STEPS if task.quick else _STEPS


def at_each_wrong_class(
    task: Task, classes: int, batch_size: int, run: Callable[[Tensor, Tensor], Tensor]
) -> Attempts:
    """`run(clean, targets)` gives an image for each row of a batch."""
    sources, targets = (F.one_hot(task.labels, classes) == 0).nonzero().unbind(1)
    batches = zip(sources.split(batch_size), targets.split(batch_size), strict=True)
    images = torch.cat([run(task.images[rows], aims) for rows, aims in batches])
    return Attempts(images, sources, targets)
