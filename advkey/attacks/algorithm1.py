"""Zhu's Algorithm 1 (VII-C): after every step on the digests, go back to a real image.

A step is the bare gradient, as printed there. It seldom reaches another value's digest, which is
why the attack is weak.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from advkey.attacks.digests import Digests
from advkey.attacks.each_target import steps_for
from advkey.attacks.knowledge import KnowsWeights
from advkey.attacks.task import Attempts, Task
from advkey.search.aim import Aim, cross_entropy, hinged_lead
from advkey.search.carlini_wagner import from_angles, to_angles
from advkey.transforms.injection import to_bytes


def _pgd_step(aim: Aim, encodings: Tensor) -> Tensor:
    return encodings + 255 * aim.descent(cross_entropy, encodings)[0]


def _cw_step(aim: Aim, encodings: Tensor) -> Tensor:
    return from_angles(to_angles(encodings) + aim.descent(hinged_lead, encodings)[0])


def _attack(knows: KnowsWeights, task: Task, step: Callable[[Aim, Tensor], Tensor]) -> Attempts:
    digests, ball = Digests(knows, task), task.ball

    def run(aim: Aim, clean: Tensor) -> Tensor:
        # Line 29 adds N(0, 1) on the 0–1 scale. Only the first mapping brings it within budget.
        images = to_bytes(clean / 255 + torch.randn(clean.shape, device=clean.device))
        for _ in range(steps_for(task)):
            previous, before = images, digests.encode(images)
            after = step(aim, before)
            images = digests.invert(after, clean, ball, priority=(after - before).norm(dim=3))
            if torch.equal(images, previous):  # every later step would be this one again
                break
        return images

    return digests.attempts(run)


pgd_attack = partial(_attack, step=_pgd_step)
cw_attack = partial(_attack, step=_cw_step)
