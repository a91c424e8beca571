"""The papers' targeted losses: Zhu's (VII-A) for multi-bit labels, the usual ones otherwise."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from advkey.defenses.guards import GuardedRule
from advkey.defenses.rules import DistanceRule, Rule
from advkey.search.goal import gradients

Loss = Callable[[Rule, Tensor, Tensor], Tensor]  # (rule, logits, targets) → one number an image


@dataclass(frozen=True)
class Aim:
    """Get each row of `clean` accepted as its target. The bytes may be images or digests."""

    logits: Callable[[Tensor], Tensor]  # for floats on the 0–1 scale, with gradients
    rule: Rule
    clean: Tensor
    targets: Tensor

    def descent(self, loss: Loss, points: Tensor) -> tuple[Tensor, Tensor]:
        """At points in byte levels: the direction in which `loss` falls, and the logits."""
        inputs = (points / 255).requires_grad_()
        logits = self.logits(inputs)
        return gradients(-loss(self.rule, logits, self.targets), [inputs])[0], logits.detach()


def cross_entropy(rule: Rule, logits: Tensor, targets: Tensor) -> Tensor:
    """PGD's loss: the one that the networks were trained with, or a guard's own."""
    if isinstance(rule, GuardedRule):
        return -rule.progress(logits, targets)
    if isinstance(rule, DistanceRule):
        return F.softplus(-logits * rule.signs[:, targets]).sum((0, 2))
    return F.cross_entropy(rule.class_scores(logits), targets, reduction="none")


def rival_lead(rule: Rule, logits: Tensor, targets: Tensor) -> Tensor:
    """Carlini and Wagner's f: how far the best other class is ahead of the target."""
    scores: Tensor
    if isinstance(rule, GuardedRule):
        return -rule.progress(logits, targets)
    if isinstance(rule, DistanceRule):
        codes = (rule.signs[:, None] + 1) / 2
        scores = -(logits.sigmoid()[:, :, None] - codes).norm(dim=3)
    else:
        scores = rule.class_scores(logits)[None]
    is_target = F.one_hot(targets, rule.classes).bool()
    return (scores.masked_fill(is_target, -torch.inf).amax(2) - scores[:, is_target]).sum(0)
