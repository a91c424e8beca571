"""What training minimises."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from advkey.defenses.schedule import Schedule
from advkey.models.member import Member
from advkey.models.rules import code_log_likelihoods
from advkey.models.scorer import Scorer
from advkey.training.forward import Forward
from advkey.training.graphs import Number
from advkey.training.inner_attack import Ball, Box, ascend_within

_AGREEMENT, _SURENESS = 5.0, 1.0
_BESIDE_GCE = 0.2  # the weight of the ordinary loss


@dataclass(frozen=True)
class TrainingContext:
    """A member, and how it is taught. An objective maps this and a batch to a loss."""

    member: Member
    forward: Forward
    schedule: Schedule
    codebook: Tensor | None  # None for one-hot labels
    in_bfloat16: bool

    def logits(self, images: Tensor) -> Tensor:
        with self._precision():
            logits = self.forward(images, self.schedule.noise)
        return logits.float()

    def attacked(
        self,
        images: Tensor,
        score: Callable[[Tensor], Tensor],
        ramp: Number,
        from_clean: bool = False,
    ) -> Tensor:
        """Byte images within `ramp` times ε whose logits `score` highly."""
        schedule, member = self.schedule, self.member
        clean, eps = images / 255, schedule.adversarial_eps * ramp
        region = (
            Ball(clean, eps)
            if schedule.adversarial_norm == "l2"
            else Box(clean, eps, schedule.clip)
        )
        relaxed = Scorer.of(member).relaxed if member.table is not None else self._on_floats
        with self._precision():
            return ascend_within(
                region,
                lambda inputs: score(relaxed(inputs).float()),
                clean if from_clean else region.anywhere(),
                schedule.inner_steps,
                schedule.inner_stride,
            )

    def log_likelihoods(self, logits: Tensor) -> Tensor:
        codes = self.codebook
        return logits.log_softmax(1) if codes is None else code_log_likelihoods(logits, codes)

    def wrongness(self, labels: Tensor) -> Callable[[Tensor], Tensor]:
        """From logits, the log-likelihood of any wrong class. A rejection adds nothing to it."""

        def log_wrong(logits: Tensor) -> Tensor:
            return self.log_likelihoods(logits).scatter(1, labels[:, None], -torch.inf).logsumexp(1)

        return log_wrong

    def _on_floats(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            transformed = self.member.transform(inputs)
        logits: Tensor = self.member.network(transformed)
        return logits

    def _precision(self) -> torch.autocast:
        device = self.member.codebook.device.type
        # Within any other autocast block, its cache would keep the first step's weights for ever.
        return torch.autocast(device, torch.bfloat16, self.in_bfloat16, cache_enabled=False)


def label_loss(logits: Tensor, labels: Tensor, codebook: Tensor | None, smoothing: float) -> Tensor:
    """Binary cross-entropy summed over a code's bits, or with no codebook, cross-entropy."""
    if codebook is None:
        return F.cross_entropy(logits, labels, label_smoothing=smoothing)
    bits = codebook[labels] * (1 - smoothing) + smoothing / 2
    return F.binary_cross_entropy_with_logits(logits, bits, reduction="sum") / len(labels)


def label(context: TrainingContext, images: Tensor, labels: Tensor, ramp: Number) -> Tensor:
    return label_loss(context.logits(images), labels, context.codebook, context.schedule.smoothing)


def noise_class(context: TrainingContext, images: Tensor, labels: Tensor, ramp: Number) -> Tensor:
    """Add a class's worth of uniform noise, labelled as the last output."""
    classes = len(context.member.codebook)
    noise = torch.randint_like(images[: -(-len(images) // classes)], 256)
    labels = torch.cat([labels, labels.new_full((len(noise),), classes)])
    return label(context, torch.cat([images, noise]), labels, ramp)


def detector(context: TrainingContext, images: Tensor, labels: Tensor, ramp: Number) -> Tensor:
    """GAT's: images of label 1 stay clean, and the others are pushed towards them.

    A random start, or a few long steps, leave marks that are easier to learn than the class. So
    there is no random start, and under long steps half of the others stay clean.
    """
    others = (labels == 0).nonzero()[:: 1 if context.schedule.inner_stride else 2, 0]
    images = images.clone()
    context.member.network.eval()  # a batch of one label has other statistics
    images[others] = context.attacked(images[others], lambda z: z[:, 0], ramp, from_clean=True)
    context.member.network.train()
    return label(context, images, labels, ramp)


def adversarial(context: TrainingContext, images: Tensor, labels: Tensor, ramp: Number) -> Tensor:
    """Be right on images pushed towards a wrong answer. A push towards rejection wins nothing.

    No clean image is shown: beside them, a network learns to spot this one attack and reject it.
    """
    share = ramp * context.schedule.inner_share
    logits = context.logits(context.attacked(images, context.wrongness(labels), share))
    loss = label_loss(logits, labels, context.codebook, context.schedule.smoothing)
    if not (q := context.schedule.gce):
        return loss
    # Zhang and Sabuncu (2018). It is bounded, so a hopeless image is left to be rejected.
    right = context.log_likelihoods(logits).gather(1, labels[:, None])
    return _BESIDE_GCE * loss + (1 - (q * right).exp()).mean() / q


def consistency(context: TrainingContext, images: Tensor, labels: Tensor, ramp: Number) -> Tensor:
    """Jeong and Shin (2020): two noisy copies should be right, agree, and be sure."""
    log_each = context.logits(images.repeat(2, 1, 1, 1)).log_softmax(1)
    log_mean = log_each.unflatten(0, (2, -1)).logsumexp(0).repeat(2, 1) - math.log(2)
    divergence = F.kl_div(log_each, log_mean, reduction="batchmean", log_target=True)
    entropy: Tensor = -(log_mean.exp() * log_mean).sum(1).mean()
    return F.nll_loss(log_each, labels.repeat(2)) + ramp * (
        _AGREEMENT * divergence + _SURENESS * entropy
    )


OBJECTIVES = {
    "consistency": consistency,
    "label": label,
    "noise-class": noise_class,
    "detector": detector,
    "adversarial": adversarial,
}
