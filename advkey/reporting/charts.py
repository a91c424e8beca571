"""What the page plots, apart from how it is drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from advkey.manifests.results import PROVEN, TRAINED_MEMBERS
from advkey.reporting import naming, wording
from advkey.reporting.details import strongest_cases
from advkey.reporting.overview import leading_audits, levels_shown
from advkey.reporting.rows import ONE_MODEL, SAME_MODEL, SETTING, WORST, Row, grouped, where
from advkey.threat import LEVELS, NORM_NAMES, describe_level, spell_eps

_MOST_IN_HALF_A_PAGE = 5
ERROR_CAPTION = "Whiskers are 95% intervals, or deviations over repeated runs."
CURVE_CAPTION = (
    "At the highest level audited. A dot is the deployed threshold. A triangle is a lower "
    "bound, since the attacks did not aim at that threshold."
)


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    reach: tuple[float, float] = (0, 0)  # of the error bar, downwards and upwards
    marks: str = ""
    lower_bound: bool = False


@dataclass(frozen=True)
class Series:
    name: str
    points: list[Point]


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x_label: str
    series: list[Series]
    ticks: dict[float, str] | None  # None where x is a rate
    bars: bool = False

    @property
    def is_wide(self) -> bool:
        return len(self.series) > _MOST_IN_HALF_A_PAGE


def charts(rows: Sequence[Row]) -> list[Chart]:
    audits = leading_audits(rows)
    bounded = [row for row in where(rows, attack=WORST) if row.eps is not None]
    every = [
        *(
            each
            for each in map(_by_knowledge, audits)
            if len(each.series) * len(each.ticks or ()) > 1
        ),
        *_against_eps(bounded),
        *map(_against_radius, grouped(where(rows, attack=PROVEN), *SETTING)),
        *map(_against_members, audits),
        *map(_against_accuracy, audits),
    ]
    return [chart for chart in every if chart.series]


def _by_knowledge(audit: Sequence[Row]) -> Chart:
    levels = levels_shown(audit)
    series = [
        Series(
            own[0].name,
            [
                _point(x, same)
                for x, level in enumerate(levels)
                if (same := where(own, knows=level))
            ],
        )
        for own in grouped(audit, *SAME_MODEL)
    ]
    return Chart(
        f"Error by the attacker's knowledge: {wording.setting(audit[0])}",
        ERROR_CAPTION,
        "what the attacker knows",
        series,
        {x: describe_level(level).replace(" ", "\n") for x, level in enumerate(levels)},
        bars=True,
    )


def _against_eps(worst: Sequence[Row]) -> Iterator[Chart]:
    for rows in grouped(worst, "dataset_digest", "norm", "selection"):
        first = rows[0]
        yield Chart(
            f"Error against ε: {first.dataset}, {first.run_samples:,} images",
            ERROR_CAPTION,
            f"ε in {NORM_NAMES[first.budget.norm]}",
            _sweeps(grouped(rows, *SAME_MODEL), "eps"),
            {row.budget.eps: spell_eps(row.budget.norm, row.budget.eps) for row in rows},
        )


def _against_radius(proven: Sequence[Row]) -> Chart:
    """Levels that allow the same tries share a line."""
    first, rows = proven[0], [same[-1] for same in grouped(proven, *ONE_MODEL, "tries")]
    return Chart(
        f"Proven error against ε: {wording.setting(first, any_eps=True)}",
        "No attacker's expected error lies above these points.",
        f"ε in {NORM_NAMES[first.budget.norm]}",
        [
            Series(
                f"{wording.single_name(row)}, {describe_level(str(row.knows))}",
                [Point(*at) for at in row.bounds or ()],
            )
            for row in rows
        ],
        {
            eps: spell_eps(first.budget.norm, round(eps, 2) if first.norm == "l2" else eps)
            for eps, _ in first.bounds or ()
        },
    )


def _against_members(audit: Sequence[Row]) -> Chart:
    designs = [
        [row for row in audit if _design(row) == own] for own in dict.fromkeys(map(_design, audit))
    ]
    # Two setups with the same number of members differ in something else, and make no one line.
    lines = [d for d in designs if len(grouped(d, *SAME_MODEL)) == len(grouped(d, "members"))]
    names = naming.names([line[0].about for line in lines], members=False)
    lines = [[replace(row, name=n) for row in line] for line, n in zip(lines, names, strict=True)]
    return Chart(
        f"Error against members: {wording.setting(audit[0])}",
        ERROR_CAPTION,
        "members",
        _sweeps(lines, "members"),
        {row.members: str(row.members) for row in audit},
    )


def _design(row: Row) -> str:
    """The settings that stay the same as members are added."""
    settings = [pair for pair in (row.settings or {}).items() if pair[0] != TRAINED_MEMBERS]
    return repr([row.defense, row.about.name, row.unkeyed, row.network, settings])


def _against_accuracy(audit: Sequence[Row]) -> Chart:
    series = [
        Series(
            f"{wording.single_name(row)}, {describe_level(str(row.knows))}{wording.marks([row])}",
            [Point(p.accuracy, p.error, lower_bound=p.lower_bound) for p in row.curve or ()],
        )
        for row in strongest_cases(audit)
    ]
    title = f"Accuracy against error: {wording.setting(audit[0])}"
    return Chart(title, CURVE_CAPTION, "clean accuracy", series, None)


def _sweeps(groups: list[list[Row]], field: str) -> list[Series]:
    """Where `field` varies in a group, a line at its highest level and one at `scheme`."""
    series = []
    for group in groups:
        varied = {
            level: steps
            for level in LEVELS
            if len(steps := grouped(where(group, knows=level), field)) > 1
        }
        for level in (level for level in varied if level in ("scheme", list(varied)[-1])):
            points = sorted(
                (_point(getattr(s[0], field), s) for s in varied[level]), key=lambda p: p.x
            )
            series.append(Series(f"{group[0].name}, {describe_level(level)}", points))
    return series


def _point(x: float, repeats: Sequence[Row]) -> Point:
    row = repeats[0]
    error, deviation = row.repeats_error, row.repeats_deviation
    interval = (error - row.error_low, row.error_high - error)
    reach = interval if deviation is None else (deviation, deviation)
    return Point(x, error, reach, wording.marks(repeats))
