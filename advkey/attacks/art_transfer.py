"""Zhu's transfers as the paper ran them (V-E): ART's untargeted CW and PGD on a shadow model.

The paper gives no settings, so these are ART's defaults, but for the random start of equation 3.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from advkey.attacks.art_bridge import ART_NORMS, art_eps, batch_by_batch, from_art, to_art
from advkey.attacks.each_target import steps_for
from advkey.attacks.knowledge import Knowledge, KnowsWeights
from advkey.attacks.task import Attempts, Task
from advkey.defenses.art_view import art_estimator, import_art
from advkey.defenses.ensemble import Ensemble
from advkey.defenses.rules import DistanceRule, Rule
from advkey.search.aim import KAPPA, confidences, cross_entropy

Scores = Callable[[Rule, Tensor], Tensor]  # (rule, logits) → images × classes

_STEPS_TO_THE_EDGE = 3  # ART's defaults are steps of 0.1 within 0.3


def cw_attack(knows: Knowledge, task: Task) -> Attempts:
    return _cw(knows.shadow(), task)


def pgd_attack(knows: Knowledge, task: Task) -> Attempts:
    return _pgd(knows.shadow(), task)


def shared_codes_cw(knows: KnowsWeights, task: Task) -> Attempts:
    return _cw(knows.code_shadows(), task)


def shared_codes_pgd(knows: KnowsWeights, task: Task) -> Attempts:
    return _pgd(knows.code_shadows(), task)


def _cw(shadow: Ensemble, task: Task) -> Attempts:
    settings = {"confidence": KAPPA if isinstance(shadow.rule, DistanceRule) else 0.0}
    return _run("CarliniL2Method", settings, shadow, task, lambda *z: confidences(*z).mean(0))


def _pgd(shadow: Ensemble, task: Task) -> Attempts:
    eps, norm = art_eps(task.ball), ART_NORMS[task.ball.budget.norm]
    settings = {"norm": norm, "eps": eps, "eps_step": eps / _STEPS_TO_THE_EDGE}
    settings |= {"max_iter": steps_for(task), "num_random_init": 1}
    return _run("ProjectedGradientDescent", settings, shadow, task, _log_likelihoods)


def _log_likelihoods(rule: Rule, logits: Tensor) -> Tensor:
    """Minus the training loss that each class would have as the label."""
    labels = torch.arange(rule.classes, device=logits.device).repeat(logits.shape[1])
    losses = cross_entropy(rule, logits.repeat_interleave(rule.classes, 1), labels)
    return -losses.view(-1, rule.classes)


def _run(
    name: str, settings: dict[str, Any], shadow: Ensemble, task: Task, scores: Scores
) -> Attempts:
    shape, classes = task.images.shape[1:], shadow.rule.classes
    estimator = art_estimator(
        _OnFloats(shadow, scores), nn.NLLLoss(), shape, classes, shadow.device
    )
    kind = getattr(import_art().attacks.evasion, name)

    def run(clean: Tensor, labels: Tensor) -> Tensor:
        attack = kind(estimator, batch_size=len(clean), verbose=False, **settings)
        wanted = torch.eye(classes)[labels.cpu()].numpy()
        return from_art(attack.generate(to_art(clean), wanted), clean, task.ball)

    return batch_by_batch(shadow, task, run)


class _OnFloats(nn.Module):
    """Nothing is rounded or rejected: the attacker's own network takes any float."""

    def __init__(self, shadow: Ensemble, scores: Scores) -> None:
        super().__init__()
        self.shadow, self.scores = shadow, scores

    def forward(self, inputs: Tensor) -> Tensor:
        logits = self.shadow.relaxed_logits(inputs.to(self.shadow.device, torch.float32))
        return self.scores(self.shadow.rule, logits).to(inputs.device)
