"""What a model would have answered under another acceptance threshold.

A threshold is a margin: the deployed one is 0. Attacks aimed at that one and stopped once they
were accepted, so the error at any other is a lower bound.
"""

import math
from typing import Any

import numpy as np

from advkey.reporting.rates import share
from advkey.reporting.subjects import Subject, Threat
from advkey.reporting.tally import Array

# Margins come in steps, so two accuracies seldom meet exactly.
MATCH_TOLERANCE = 0.005
# The curve's raised thresholds give up these shares of the right answers.
SACRIFICES = (0.02, 0.1, 0.25, 0.5)


def curve(subject: Subject, threat: Threat, knows: str) -> list[dict[str, Any]]:
    """Clean accuracy against worst-case error, from the loosest threshold to a strict one."""
    thresholds = {0.0, float(subject.about["lowest_margin"])}
    if len(recoverable := _recoverable(subject)):
        thresholds.add(float(recoverable[len(recoverable) // 2]))
    if len(accepted := np.sort(subject.clean.correct_margin[subject.clean.correct])):
        thresholds.update(float(accepted[int(part * len(accepted))]) for part in SACRIFICES)
    return [
        {
            "threshold": threshold,
            "accuracy": _accuracy(subject, threshold),
            "error": _error(subject, threat, knows, threshold),
            "lower_bound": threshold != 0,
        }
        for threshold in sorted(filter(math.isfinite, thresholds))
    ]


def against_twin(keyed: Subject, twin: Subject, threat: Threat, knows: str) -> dict[str, Any]:
    """Compare errors at equal clean accuracy, or as deployed if that cannot be had.

    Only the less accurate model moves, and only downwards. Raising a threshold would turn away
    attacks that had no reason to go further, and flatter that model.
    """
    weaker, stronger = sorted((keyed, twin), key=lambda subject: _accuracy(subject, 0))
    threshold = _threshold_for(weaker, _accuracy(stronger, 0))
    at = {stronger: 0.0, weaker: threshold or 0.0}
    error, twin_error = (_error(subject, threat, knows, at[subject]) for subject in (keyed, twin))
    same_attacks = keyed.met_the_same(twin, threat, knows)
    return {
        "twin": twin.about["model"],
        "twin_matched": threshold is not None,
        "twin_same_attacks": same_attacks,
        "twin_reliable": not twin.failed_checks(threat, knows),
        "twin_partial": twin.is_partial(threat, knows),
        "lowered": ("keyed" if weaker is keyed else "twin") if threshold else None,
        "keyed_accuracy": _accuracy(keyed, at[keyed]),
        "twin_accuracy": _accuracy(twin, at[twin]),
        "keyed_error": error,
        "twin_error": twin_error,
        "key_gain": twin_error - error if same_attacks and threshold is not None else None,
    }


def _accuracy(subject: Subject, threshold: float) -> float:
    return share(subject.clean.correct_margin >= threshold) or 0.0


def _error(subject: Subject, threat: Threat, knows: str, threshold: float) -> float:
    return share(subject.worst_cases[threat, knows].winning_margin >= threshold) or 0.0


def _recoverable(subject: Subject) -> Array:
    """The margins, ascending, of right answers that a lower threshold would let through."""
    margin = subject.clean.correct_margin
    reachable = np.isfinite(margin) & (margin >= subject.about["lowest_margin"])
    return np.sort(margin[reachable & (margin < 0)])


def _threshold_for(subject: Subject, accuracy: float) -> float | None:
    """The threshold, no higher than the deployed one, that comes closest to `accuracy`."""
    recoverable = _recoverable(subject)
    candidates = np.append(0.0, recoverable[::-1])
    recovered = len(recoverable) - np.searchsorted(recoverable, candidates)
    gaps = np.abs(_accuracy(subject, 0) + recovered / max(len(subject.clean), 1) - accuracy)
    closest = int(gaps.argmin())
    return float(candidates[closest]) if round(gaps[closest], 9) <= MATCH_TOLERANCE else None
