"""The papers' targeted losses: Zhu's (VII-A) for multi-bit labels, the usual ones otherwise."""

from collections.abc import Callable
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from advkey.defenses.guards import GuardedRule
from advkey.defenses.rules import DistanceRule, Rule, lead
from advkey.search.goal import gradients

Loss = Callable[[Rule, Tensor, Tensor], Tensor]  # (rule, logits, targets) → one number an image

KAPPA = 0.1  # Zhu VII-A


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
    if isinstance(rule, GuardedRule):
        return -rule.progress(logits, targets)
    return -lead(confidences(rule, logits), targets).sum(0)


def hinged_lead(rule: Rule, logits: Tensor, targets: Tensor) -> Tensor:
    """The same under Zhu's equation 4: a member is left alone once the target leads by κ."""
    return (KAPPA - lead(confidences(rule, logits), targets)).clamp(min=0).sum(0)


def confidences(rule: Rule, logits: Tensor) -> Tensor:
    """CW's scores: minus each member's L2 distance to each code, or else the rule's own."""
    if not isinstance(rule, DistanceRule):
        return rule.class_scores(logits)[None]
    distances: Tensor = (logits.sigmoid()[:, :, None] - (rule.signs[:, None] + 1) / 2).norm(dim=3)
    return -distances
