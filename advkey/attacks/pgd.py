"""Untargeted PGD (Madry et al., 2018), climbing towards an accepted wrong answer."""

import torch
from torch import Tensor

from advkey.attacks.each_target import steps_for
from advkey.attacks.knowledge import Knowledge, KnowsKey
from advkey.attacks.task import Attempts, Task
from advkey.defenses.rules import Rule
from advkey.search.aim import Aim
from advkey.search.goal import is_safely_wrong
from advkey.search.pgd import pgd

_RIVALS = 9  # wrong classes scored for each image, which bounds the work when there are many


def attack(knows: Knowledge, task: Task) -> Attempts:
    proxy = knows.proxy()
    size, steps = proxy.batch_size(task.images), steps_for(task)
    # A win on any other model is no promise, so those searches press on.
    is_done = is_safely_wrong if isinstance(knows, KnowsKey) else None

    def run(clean: Tensor, labels: Tensor) -> Tensor:
        aim = Aim(proxy.relaxed_logits, proxy.rule, clean, labels)
        return pgd(aim, task.ball, steps, lambda *given: -wrong_progress(*given), is_done)

    batches = zip(task.images.split(size), task.labels.split(size), strict=True)
    return Attempts.one_each(torch.cat([run(*batch) for batch in batches]))


def wrong_progress(rule: Rule, logits: Tensor, labels: Tensor) -> Tensor:
    """How near each image is to being accepted as its most promising wrong class."""
    fits = rule.class_scores(logits.detach()).scatter(1, labels[:, None], -torch.inf)
    rivals = fits.topk(min(_RIVALS, rule.classes - 1)).indices
    progress = rule.progress(logits.repeat_interleave(rivals.shape[1], 1), rivals.flatten())
    return progress.view(rivals.shape).amax(1)
