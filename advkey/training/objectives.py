"""What training minimises."""

import torch.nn.functional as F
from torch import Tensor


def label_loss(logits: Tensor, labels: Tensor, codebook: Tensor | None, smoothing: float) -> Tensor:
    """Binary cross-entropy summed over a code's bits, or with no codebook, cross-entropy."""
    if codebook is None:
        return F.cross_entropy(logits, labels, label_smoothing=smoothing)
    bits = codebook[labels] * (1 - smoothing) + smoothing / 2
    return F.binary_cross_entropy_with_logits(logits, bits, reduction="sum") / len(labels)
