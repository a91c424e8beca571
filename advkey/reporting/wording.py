"""How figures, models and settings are written, the same in every format."""

import math
from collections.abc import Callable, Sequence

from advkey.reporting.rows import Row, spread
from advkey.reporting.tally import percent as percent
from advkey.reporting.text import Cell
from advkey.threat import NORM_NAMES

UNDEFINED = "–"
UNRELIABLE = "!"
PARTIAL = "*"
FLATTERING = "?"
AT_LEAST = "≥"
NOT_AUDITED = ("not", "audited")


def length(value: float) -> str:
    return f"{value:.2f}"


def points(difference: float) -> str:
    return f"{100 * difference:+.1f}"


def marks(rows: Sequence[Row]) -> str:
    unreliable, flattering = (
        not all(row.reliable for row in rows),
        any(row.cautions for row in rows),
    )
    return UNRELIABLE * unreliable + FLATTERING * flattering + PARTIAL * may_be_worse(rows)


def may_be_worse(rows: Sequence[Row]) -> bool:
    """Whether the full audit could find more. It cannot where every image is broken."""
    return any(row.partial and row.error < 1 for row in rows)


def figure(
    repeats: Sequence[Row],
    field: str,
    show: Callable[[float], str] = percent,
    prefix: str = "",
    marked: bool = False,
) -> tuple[str, ...]:
    """A figure, or its mean ± deviation over rows that differ only in seed or key."""
    mean, deviation = spread(repeats, field)
    # Leaving out the repeats where it is undefined would bias the mean.
    if mean is None or any(getattr(row, field) is None for row in repeats):
        return (UNDEFINED,)
    shown = prefix + show(mean) + marks(repeats) * marked
    return (shown,) if deviation is None else (shown, f"± {show(deviation).strip('+%')}")


def error(repeats: Sequence[Row]) -> Cell:
    """The error with its marks, and its interval unless there is a deviation to show."""
    if not repeats:
        return NOT_AUDITED
    shown = figure(repeats, "error", marked=True)
    if len(repeats) > 1:
        return shown
    low, high = repeats[0].error_low, repeats[0].error_high
    return *shown, f"({_bound(low, math.floor)}–{_bound(high, math.ceil)})"


def percent_up(rate: float) -> str:
    """An upper bound is never rounded down."""
    return percent(min(1.0, math.ceil(round(rate * 1000, 9)) / 1000))


def bound(repeats: Sequence[Row]) -> Cell:
    """As `error`, but rounded up."""
    return figure(repeats, "error", percent_up, marked=True)[0], *error(repeats)[1:]


def setting(row: Row, any_eps: bool = False) -> str:
    if row.knows is None:
        return row.dataset
    budget = NORM_NAMES[row.budget.norm] if any_eps else row.budget
    return f"{row.dataset}, {budget}, {row.run_samples:,} images"


def attack_name(row: Row, beside: Sequence[Row]) -> str:
    """With the parameters that were set, and its query budget if the table has more than one."""
    varies = len({other.queries for other in beside} - {None}) > 1
    told = filter(None, [row.parameters, f"{row.queries:,}" if varies and row.queries else ""])
    return row.attack + "".join(f" ({part})" for part in told)


def single_name(row: Row) -> str:
    """The name of one model among its repeats."""
    return row.name + (f" {row.model}" if row.repeats > 1 else "")


def _bound(rate: float, outwards: Callable[[float], int]) -> str:
    """Two digits, so that five levels fit in 80 columns; rounded so as never to narrow."""
    scale = 1 if rate >= 0.1 else 10 if rate >= 0.001 else 100
    return f"{outwards(round(100 * rate * scale, 9)) / scale:g}"
