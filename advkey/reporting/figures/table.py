"""Zhu's Figure 5: one column of the injection's table, and the slope of a polynomial through it."""

import math

import numpy as np
from matplotlib.figure import Figure

from advkey.errors import AdvkeyError
from advkey.reporting.drawing import COLOURS
from advkey.reporting.figures.source import THROWAWAY, Source
from advkey.reporting.tally import Array
from advkey.transforms.injection import Injection


def draw(source: Source) -> Figure:
    specs = source.specs or [source.default_injection()]
    if not isinstance(injection := source.throwaway(specs[0]), Injection):
        raise AdvkeyError("--figure table needs a dataset, or a file that uses the injection.")
    column = injection.table[:, 0].double().cpu().numpy()
    figure = Figure(figsize=(7, 5))
    figure.suptitle(f"One column of the injection's table, {THROWAWAY}")
    above, below = figure.subplots(2, sharex=True)
    above.plot(column, ".-", color=COLOURS[0], linewidth=0.4, markersize=4)
    above.set(ylabel="first byte of the digest", yticks=[0, 64, 128, 192, 255])
    below.plot(np.log10(np.abs(polynomial_slopes(column))), color=COLOURS[1])
    below.set(xlabel="byte value", ylabel="log₁₀ |slope| of the polynomial\nthrough those points")
    return figure


def polynomial_slopes(values: Array) -> Array:
    """At each of 0, 1, 2 …, by the barycentric formula: fitted coefficients would be all error."""
    nodes = np.arange(len(values))
    weights = np.array([(-1.0) ** n * math.comb(len(values) - 1, n) for n in range(len(values))])
    gaps = nodes[:, None] - nodes + np.eye(len(values))
    slopes: Array = ((values - values[:, None]) / gaps) @ weights / weights
    return slopes
