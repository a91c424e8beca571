"""Bounds on rates and chances."""

import math
from typing import Any

Z_95 = 1.959963984540054


def wilson(hits: float, trials: int) -> tuple[float, float]:
    """The 95% interval, which unlike the normal one stays wide at 0% and 100%."""
    if not trials:
        return 0.0, 1.0
    centre = (hits + Z_95**2 / 2) / (trials + Z_95**2)
    reach = Z_95 * math.sqrt(hits * (trials - hits) / trials + Z_95**2 / 4) / (trials + Z_95**2)
    return centre - reach if hits else 0.0, centre + reach if hits < trials else 1.0


def within_tries(chances: Any, tries: float) -> Any:
    """For an array of bounds on one try's chance, those on so many tries', however chosen."""
    return (chances * tries).clip(max=1)


def is_beyond_chance(hits: int, expected: float) -> bool:
    """By Chernoff's bound, so many independent events would happen under one time in a thousand."""
    return hits > expected and hits * math.log(
        hits / max(expected, 1e-300)
    ) - hits + expected > math.log(1000)
