"""Reaching the fixed 0.1 and 0.9 cut-offs without the epochs that it takes to grow confident."""

from torch import Tensor

from advkey.defenses.ensemble import Ensemble
from advkey.defenses.member import Member
from advkey.defenses.rules import CUT_OFF, DistanceRule
from advkey.defenses.scorer import Scorer

_REJECTIONS_AN_ERROR = 1.1
_FEWEST_REJECTED = 0.009  # as in Table V: on easy data, a handful of errors is too noisy a guide
_MOST_GAIN = 8.0


def sharpen(member: Member, images: Tensor, labels: Tensor) -> None:
    """Scale the logits up until the member rejects a few more held-out images than it would get
    wrong if it had to answer. Its nearest code for an image stays the same."""
    rule = DistanceRule(member.codebook[None], tau=0, ties="reject")
    nearest, margins = Ensemble([Scorer.of(member)], rule).decide(images)
    errors = int((nearest.cpu() != labels).sum())
    wanted = max(_REJECTIONS_AN_ERROR * errors, _FEWEST_REJECTED * len(labels))
    rejections = min(round(wanted), len(labels) - 1)
    weakest_bit = margins.sort().values[rejections].item() + CUT_OFF
    member.network.gain.factor.fill_(max(1.0, CUT_OFF / max(weakest_bit, CUT_OFF / _MOST_GAIN)))
