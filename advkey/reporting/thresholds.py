"""What a model would have answered under another acceptance threshold.

A threshold is a margin: the deployed one is 0. Attacks aimed at that one and stopped once they
were accepted, so the error at any other is a lower bound.
"""

import math
from dataclasses import replace

import numpy as np

from advkey.reporting.results import AttackSetting, ModelResults
from advkey.reporting.rows import CurvePoint, Row
from advkey.reporting.tally import Array, share

# Margins come in steps, so two accuracies seldom meet exactly.
MATCH_TOLERANCE = 0.005
# The curve's raised thresholds give up these shares of the right answers.
SACRIFICES = (0.02, 0.1, 0.25, 0.5)


def curve(model: ModelResults, setting: AttackSetting, knows: str) -> list[CurvePoint]:
    """Clean accuracy against worst-case error, from the loosest threshold to a strict one."""
    thresholds = {0.0, float(model.about.lowest_margin)}
    if len(recoverable := _recoverable(model)):
        thresholds.add(float(recoverable[len(recoverable) // 2]))
    if len(accepted := np.sort(model.clean.correct_margin[model.clean.correct])):
        thresholds.update(float(accepted[int(part * len(accepted))]) for part in SACRIFICES)
    return [
        CurvePoint(
            threshold,
            _accuracy(model, threshold),
            _error(model, setting, knows, threshold),
            threshold != 0,
        )
        for threshold in sorted(filter(math.isfinite, thresholds))
    ]


def against_twin(
    row: Row, keyed: ModelResults, twin: ModelResults, setting: AttackSetting, knows: str
) -> Row:
    """Compare errors at equal clean accuracy, or as deployed if that cannot be had.

    Only the less accurate model moves, and only downwards. Raising a threshold would turn away
    attacks that had no reason to go further, and flatter that model.
    """
    weaker, stronger = sorted((keyed, twin), key=lambda model: _accuracy(model, 0))
    threshold = _threshold_for(weaker, _accuracy(stronger, 0))
    at = {stronger: 0.0, weaker: threshold or 0.0}
    error, twin_error = (_error(model, setting, knows, at[model]) for model in (keyed, twin))
    same_attacks = keyed.met_the_same(twin, setting, knows)
    return replace(
        row,
        twin=twin.about.model,
        twin_matched=threshold is not None,
        twin_same_attacks=same_attacks,
        twin_reliable=not twin.failed_checks(setting, knows),
        twin_partial=twin.is_partial(setting, knows),
        lowered=("keyed" if weaker is keyed else "twin") if threshold else None,
        keyed_accuracy=_accuracy(keyed, at[keyed]),
        twin_accuracy=_accuracy(twin, at[twin]),
        keyed_error=error,
        twin_error=twin_error,
        key_gain=twin_error - error if same_attacks and threshold is not None else None,
    )


def _accuracy(model: ModelResults, threshold: float) -> float:
    return share(model.clean.correct_margin >= threshold) or 0.0


def _error(model: ModelResults, setting: AttackSetting, knows: str, threshold: float) -> float:
    return share(model.worst_cases[setting, knows].winning_margin >= threshold) or 0.0


def _recoverable(model: ModelResults) -> Array:
    """The margins, ascending, of right answers that a lower threshold would let through."""
    margin = model.clean.correct_margin
    reachable = np.isfinite(margin) & (margin >= model.about.lowest_margin)
    return np.sort(margin[reachable & (margin < 0)])


def _threshold_for(model: ModelResults, accuracy: float) -> float | None:
    """The threshold, no higher than the deployed one, that comes closest to `accuracy`."""
    recoverable = _recoverable(model)
    candidates = np.append(0.0, recoverable[::-1])
    recovered = len(recoverable) - np.searchsorted(recoverable, candidates)
    gaps = np.abs(_accuracy(model, 0) + recovered / max(len(model.clean), 1) - accuracy)
    closest = int(gaps.argmin())
    return float(candidates[closest]) if round(gaps[closest], 9) <= MATCH_TOLERANCE else None
