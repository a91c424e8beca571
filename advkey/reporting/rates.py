"""The rates of one set of images. What is undefined is None."""

import math
from typing import Any

import numpy as np

from advkey.reporting.tally import Array, Tally

Z_95 = 1.959963984540054


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def share(mask: Array) -> float | None:
    return ratio(int(np.count_nonzero(mask)), len(mask))


def percent(rate: float) -> str:
    """One decimal, and more near the ends, where a rare event must not round to never."""
    distance = min(rate, 1 - rate)
    decimals = max(2, math.floor(-math.log10(distance)) - 1) if 1e-9 < distance < 0.0095 else 1
    return f"{rate:.{decimals}%}"


def balanced(tally: Tally, hits: Array) -> float | None:
    """The mean of each class's own rate, over the classes that have an image."""
    sizes = np.bincount(tally.label)
    rates = np.bincount(tally.label[hits], minlength=len(sizes))[sizes > 0] / sizes[sizes > 0]
    return ratio(rates.sum(), len(rates))


def wilson(hits: int, trials: int) -> tuple[float, float] | tuple[None, None]:
    """The 95% interval, which unlike the normal one stays wide at 0% and 100%."""
    if not trials:
        return None, None
    centre = (hits + Z_95**2 / 2) / (trials + Z_95**2)
    reach = Z_95 * math.sqrt(hits * (trials - hits) / trials + Z_95**2 / 4) / (trials + Z_95**2)
    return centre - reach if hits else 0.0, centre + reach if hits < trials else 1.0


def image_rates(tally: Tally) -> dict[str, Any]:
    """Each image counts once, so accuracy, rejected and error sum to one."""
    low, high = wilson(int(tally.fooled.sum()), len(tally))
    return {
        "samples": len(tally),
        "tries": int(tally.tries.max(initial=0)),
        "accuracy": share(tally.correct),
        "rejected": share(tally.refused),
        "error": share(tally.fooled),
        "error_low": low,
        "error_high": high,
        "classes": len(np.unique(tally.label)),
        "balanced_accuracy": balanced(tally, tally.correct),
        "balanced_error": balanced(tally, tally.fooled),
    }


def detection(rejected: Array, wrong: Array) -> float | None:
    return ratio(rejected.sum(), rejected.sum() + wrong.sum())


def median_l2(tally: Tally) -> float | None:
    median = float(np.median(tally.winning_l2)) if len(tally) else math.inf
    return median if math.isfinite(median) else None
