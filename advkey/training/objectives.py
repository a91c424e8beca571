"""What training minimises."""

import torch.nn.functional as F
from torch import Tensor

from advkey.defenses.member import Member
from advkey.defenses.rules import DistanceRule, Rule, SumRule
from advkey.defenses.scorer import Scorer
from advkey.search.aim import Aim, cross_entropy
from advkey.search.balls import ball_for
from advkey.search.budget import Budget
from advkey.search.pgd import pgd

_INNER_STEPS = 5


def label_loss(logits: Tensor, labels: Tensor, codebook: Tensor | None, smoothing: float) -> Tensor:
    """Binary cross-entropy summed over a code's bits, or with no codebook, cross-entropy."""
    if codebook is None:
        return F.cross_entropy(logits, labels, label_smoothing=smoothing)
    bits = codebook[labels] * (1 - smoothing) + smoothing / 2
    return F.binary_cross_entropy_with_logits(logits, bits, reduction="sum") / len(labels)


def worst_case(
    member: Member, images: Tensor, labels: Tensor, eps: float, multi_bit: bool
) -> Tensor:
    """Adversarial training's inner step (Madry et al., 2018): raise the loss within L∞ `eps`."""
    codebooks, scorer = member.codebook[None], Scorer.of(member)
    rule: Rule = (
        DistanceRule(codebooks, 0, "reject") if multi_bit else SumRule(codebooks[..., 0] * 0)
    )
    away = Aim(lambda inputs: scorer.relaxed(inputs)[None], rule, images, labels)
    ball = ball_for(Budget("linf", round(eps * 255) / 255), images.shape[1:])
    return pgd(away, ball, _INNER_STEPS, lambda *arguments: -cross_entropy(*arguments))
