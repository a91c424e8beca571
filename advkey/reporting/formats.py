"""Render evaluations as a report."""

import json
from collections.abc import Iterable

from advkey.errors import require_known
from advkey.reporting import markup, text
from advkey.reporting.details import by_class as class_sections
from advkey.reporting.details import details as detail_sections
from advkey.reporting.evaluation import Evaluation
from advkey.reporting.metrics import FIELDS, summarise
from advkey.reporting.overview import overview

FORMATS = ("table", "markdown", "csv", "json", "latex", "html")


def render(
    evaluations: Iterable[Evaluation],
    format: str,
    by_class: bool = False,
    details: bool = True,
    colour: bool = False,
    width: int = 80,
    gallery: bool = False,
) -> str:
    """The report, ending in a newline.

    Without `details` it holds only the leading tables, and those `by_class`. CSV and JSON
    always hold every row. `colour` and `width` apply to the format `table`, and `gallery` to
    `html`.
    """
    require_known("format", format, FORMATS)
    evaluations = list(evaluations)
    rows = summarise(evaluations, by_class)
    if format == "json":
        return json.dumps(rows, indent=2, allow_nan=False) + "\n"
    if format == "csv":
        return text.csv_text(FIELDS, [[_csv_cell(row[field]) for field in FIELDS] for row in rows])

    overall = [row for row in rows if row["class"] is None]
    per_class = [row for row in rows if row["class"] is not None]
    leading = overview(overall)
    following = detail_sections(overall, per_class) if details else [*class_sections(per_class)]
    if format == "html":
        from advkey.reporting.page import page  # matplotlib takes most of a second to import

        return page(overall, leading, following, evaluations if gallery else [])
    if format == "table":
        return "\n".join(markup.terminal(s, colour, width) for s in leading + following)
    return "\n".join(
        map(markup.latex if format == "latex" else markup.markdown, leading + following)
    )


def _csv_cell(value: object) -> str:
    if value is None or value == []:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
