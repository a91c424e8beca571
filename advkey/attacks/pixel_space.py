"""The papers' PGD and CW on images: transfers from a shadow model, unless the level gives more."""

from torch import Tensor

from advkey.attacks.each_target import Search, at_each_wrong_class, steps_for
from advkey.attacks.knowledge import Knowledge, KnowsWeights
from advkey.attacks.task import Attempts, Task
from advkey.defenses.ensemble import Ensemble
from advkey.search.aim import Aim
from advkey.search.balls import Ball
from advkey.search.carlini_wagner import carlini_wagner
from advkey.search.pgd import pgd


def pgd_attack(knows: Knowledge, task: Task) -> Attempts:
    return _attack(knows.proxy(), task, pgd)


def cw_attack(knows: Knowledge, task: Task) -> Attempts:
    return _attack(knows.proxy(), task, carlini_wagner)


def tanh_cw(knows: Knowledge, task: Task) -> Attempts:
    """As Taran ran it. A pixel takes longer to move under tanh, so it gets twice the steps."""

    def search(aim: Aim, ball: Ball, steps: int) -> Tensor:
        return carlini_wagner(aim, ball, 2 * steps, tanh=True)

    return _attack(knows.proxy(), task, search)


def shared_codes_pgd(knows: KnowsWeights, task: Task) -> Attempts:
    return _attack(knows.code_shadows(), task, pgd)


def shared_codes_cw(knows: KnowsWeights, task: Task) -> Attempts:
    return _attack(knows.code_shadows(), task, carlini_wagner)


def _attack(model: Ensemble, task: Task, search: Search) -> Attempts:
    def run(clean: Tensor, targets: Tensor) -> Tensor:
        aim = Aim(model.relaxed_logits, model.rule, clean, targets)
        return task.ball.to_bytes(search(aim, task.ball, steps_for(task)), clean)

    return at_each_wrong_class(task, model.rule.classes, model.batch_size(task.images), run)
