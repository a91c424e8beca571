"""Zhu's attack-independent samples (VI-A): uniform noise within the budget."""

import torch

from advkey.attacks.knowledge import Knowledge
from advkey.attacks.task import NO_TARGET, Attempts, Task

_DRAWS, _QUICK_DRAWS = 100, 10


def attack(knows: Knowledge, task: Task) -> Attempts:
    draws = _QUICK_DRAWS if task.quick else _DRAWS
    sources = torch.arange(len(task.images), device=task.images.device).repeat_interleave(draws)
    images = task.images[sources]
    for copies in images.split(draws):
        copies.copy_(task.ball.to_bytes(task.ball.random_point(copies), copies))
    return Attempts(images, sources, torch.full_like(sources, NO_TARGET))
