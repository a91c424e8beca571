"""Draw a chart as SVG, and any figure in the same style."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from advkey.console import printable
from advkey.reporting.charts import Chart, Series

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
DASHES = ("-", "--", ":")
INK = "#222222"
GROUP_WIDTH = 0.8
_LEGEND_WIDTH = 80  # characters in half a page, where a key and its gap take 8
SIGNATURE = "advkey figure"
# No dates, so that the same inputs give the same file.
_METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": SIGNATURE},
    "svg": {"Creator": SIGNATURE, "Date": None},
    "pdf": {"Creator": SIGNATURE, "CreationDate": None},
}


def svg(chart: Chart) -> bytes:
    return rendered(lambda: _figure(chart), "svg")


def rendered(draw: Callable[[], Figure], format: str) -> bytes:
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(
            {
                "text.parse_math": False,  # a name with dollar signs is still a name
                "svg.fonttype": "none",  # the browser has glyphs that matplotlib lacks
                "svg.hashsalt": "advkey",  # the same inputs give the same page
                "figure.constrained_layout.use": True,
                "axes.spines.top": False,
                "axes.spines.right": False,
                "axes.axisbelow": True,
            }
        )
        buffer = io.BytesIO()
        draw().savefig(buffer, format=format, dpi=130, metadata=_METADATA[format])
    return buffer.getvalue()


def _figure(chart: Chart) -> Figure:
    names = [printable(series.name) for series in chart.series]
    halves = 2 if chart.is_wide else 1
    columns = max(1, min(4, halves * _LEGEND_WIDTH // (max(map(len, names)) + 8)))
    names = [textwrap.fill(name, _LEGEND_WIDTH - 8) for name in names]
    legend_lines = math.ceil(sum(name.count("\n") + 1 for name in names) / columns)
    figure = Figure(figsize=(6.4 * halves, 3.4 + 0.2 * legend_lines))
    axes = figure.add_subplot()
    handles = [_plot(axes, chart, index, series) for index, series in enumerate(chart.series)]
    figure.legend(
        handles, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )

    axes.set(xlabel=chart.x_label, ylabel="worst-case error", ylim=(-0.02, 1.08))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color="#e4e4e4")
    if chart.ticks is None:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.set_xticks(list(chart.ticks), list(chart.ticks.values()))
    if chart.bars:
        axes.set_xlim(-0.5, max(chart.ticks or [0]) + 0.5)
    return figure


def _plot(axes: Axes, chart: Chart, index: int, series: Series) -> Line2D:
    """Draw one series, and return its entry for the legend."""
    colour = COLOURS[index % len(COLOURS)]
    cycle = index // len(COLOURS)
    width = GROUP_WIDTH / len(chart.series)
    shift = (index + 0.5) * width - GROUP_WIDTH / 2 if chart.bars else 0
    xs = [point.x + shift for point in series.points]
    ys = [point.y for point in series.points]

    for x, point in zip(xs, series.points, strict=True):
        if not chart.bars:
            marker, fill, layer = ("^", "white", 3) if point.lower_bound else ("o", colour, 4)
            axes.plot(x, point.y, marker, color=colour, markerfacecolor=fill, zorder=layer)
        low, high = point.y - point.reach[0], point.y + point.reach[1]
        axes.plot([x, x], [low, high], color=INK if chart.bars else colour, linewidth=1)
        axes.text(x, min(high, 1) + 0.01, point.marks, color=INK, ha="center")

    if chart.bars:
        # A missing bar would look like no error.
        for gap in sorted(set(chart.ticks or ()) - {point.x for point in series.points}):
            axes.text(gap + shift, 0.01, "not audited", c=colour, ha="center", rotation=90, size=7)
        opacity = 1 / (1 + cycle)
        axes.bar(xs, ys, 0.9 * width, color=colour, alpha=opacity)
        return Line2D([], [], color=colour, alpha=opacity, linewidth=6)
    return axes.plot(xs, ys, color=colour, linestyle=DASHES[cycle % len(DASHES)])[0]
