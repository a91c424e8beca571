"""The end of `train`: setting the rule on the validation split."""

import math
from collections.abc import Sequence

from torch import Tensor

from advkey.console import note, status
from advkey.defenses import RULES
from advkey.intervals import wilson
from advkey.manifests.records import Outcomes, TrainedDetails
from advkey.models.classifier import REJECTED
from advkey.models.scorer import Scorer
from advkey.models.smoothed import QuorumRule, assemble
from advkey.registry import build
from advkey.training.plan import TrainingPlan

_ENOUGH_IMAGES = 200
_PUBLIC = b"calibration"  # any noise here must be independent of the key


def calibrate(
    plan: TrainingPlan, scorers: Sequence[Scorer], codebooks: Tensor, val: dict[str, Tensor]
) -> tuple[TrainedDetails, dict[str, Tensor]]:
    """Fit the rule for the first k members, for every k, so that `--members k` is calibrated."""
    point, spec = plan.point, plan.design.rule
    every = assemble(plan.design, scorers, build(RULES, spec, codebooks), _PUBLIC).logits(
        val["images"]
    )
    labels = val["labels"].to(every.device)
    thresholds, accuracies = [], []
    tensors: dict[str, Tensor] = {}
    for count in range(1, len(scorers) + 1):
        rule, logits = build(RULES, spec, codebooks[:count]), every[:count]
        tensors |= {f"{name}.{count}": value for name, value in rule.fit(logits, labels).items()}
        if point.accuracy is not None:
            rule.threshold = rule.match(logits, labels, point.accuracy)
        elif point.reject_rate is not None:
            rule.threshold = rule.calibrate(logits, point.reject_rate)
        else:
            rule.threshold = rule.default_threshold(logits, labels)
        predictions = rule.decide(logits).prediction
        thresholds.append(rule.threshold)
        accuracies.append(int((predictions == labels).sum()) / len(labels))

    correct, rejected = (int((predictions == value).sum()) for value in (labels, REJECTED))
    counts = {"correct": correct, "rejected": rejected, "wrong": len(labels) - correct - rejected}
    details = TrainedDetails(plan.dataset.data, thresholds, Outcomes(**counts), accuracies)
    if plan.is_surrogate:  # the audit reports how good it is
        return details, tensors
    shares = ", ".join(f"{count / len(labels):.2%} {name}" for name, count in counts.items())
    status(f"On {len(labels):,} validation images: {shares}.")
    if isinstance(rule, QuorumRule):
        status(f"An answer needs {rule.threshold:g} of the {rule.draws} votes.")
    if len(labels) < _ENOUGH_IMAGES:
        most = wilson(rejected, len(labels))[1]
        note(f"With so few validation images, its true rejection rate may be up to {most:.0%}.")
    if point.reject_rate and point.reject_rate * (len(labels) + 1) < 1:
        note(
            f"Rejecting {point.reject_rate:.2%} takes at least "
            f"{math.ceil(1 / point.reject_rate) - 1:,} validation images to set, so the threshold "
            "is as low as it goes."
        )
    if point.reject_rate is not None and rejected > point.reject_rate * len(labels) + 1:
        note("It rejects more than --reject-rate asks: no threshold accepts split votes.")
    if point.accuracy is not None and correct < point.accuracy * len(labels) - 1:
        note(f"No threshold reaches the {point.accuracy:.2%} asked for. Try more --epochs.")
    if correct <= int(labels.bincount().max()):
        note("It is no better than always answering the commonest class. Do not rely on it.")
    return details, tensors
