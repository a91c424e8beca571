"""Zhu's white-box attack (VI-D): attack the digests as if they were the input, then map back."""

from functools import partial

from torch import Tensor

from advkey.attacks.digests import Digests
from advkey.attacks.each_target import Search, steps_for
from advkey.attacks.knowledge import KnowsWeights
from advkey.attacks.task import Attempts, Task
from advkey.search.aim import Aim
from advkey.search.carlini_wagner import carlini_wagner
from advkey.search.pgd import pgd


def _attack(knows: KnowsWeights, task: Task, search: Search, forced: bool) -> Attempts:
    digests = Digests(knows, task)

    def run(aim: Aim, clean: Tensor) -> Tensor:
        encodings = search(aim, task.ball, steps_for(task))
        return digests.invert(encodings, clean, task.ball, forced=forced)

    return digests.attempts(run)


_cw = partial(carlini_wagner, tanh=True, zhu=True)

pgd_attack = partial(_attack, search=pgd, forced=False)
cw_attack = partial(_attack, search=_cw, forced=False)
forced_pgd_attack = partial(_attack, search=pgd, forced=True)
forced_cw_attack = partial(_attack, search=_cw, forced=True)
