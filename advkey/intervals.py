"""Confidence intervals for a rate."""

import math

Z_95 = 1.959963984540054


def wilson(hits: int, trials: int) -> tuple[float, float]:
    """The 95% interval, which unlike the normal one stays wide at 0% and 100%."""
    if not trials:
        return 0.0, 1.0
    centre = (hits + Z_95**2 / 2) / (trials + Z_95**2)
    reach = Z_95 * math.sqrt(hits * (trials - hits) / trials + Z_95**2 / 4) / (trials + Z_95**2)
    return centre - reach if hits else 0.0, centre + reach if hits < trials else 1.0
