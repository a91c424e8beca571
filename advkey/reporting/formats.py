"""Render evaluations as a report."""

import json
from collections.abc import Iterable, Sequence

from advkey.errors import require_known
from advkey.manifests.results import PROVEN
from advkey.reporting import markup, text
from advkey.reporting.details import by_class as class_sections
from advkey.reporting.details import details as detail_sections
from advkey.reporting.metrics import summarise
from advkey.reporting.overview import overview
from advkey.reporting.proofs import proof_sections, radius_sections
from advkey.reporting.results import Evaluation
from advkey.reporting.rows import where
from advkey.reporting.sections import Section, tidied
from advkey.schema import JsonObject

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
    if format in ("json", "csv"):
        return records_as([row.as_json() for row in rows], format)

    proven = where(rows, attack=PROVEN, class_name=None)
    overall = [row for row in rows if row.class_name is None and row.attack != PROVEN]
    per_class = [row for row in rows if row.class_name is not None and row.attack != PROVEN]
    leading = [*overview(overall), *proof_sections(proven, overall)]
    following = [*class_sections(per_class)]
    if details:
        following = [*radius_sections(proven), *detail_sections(overall, per_class)]
    if format == "html":
        from advkey.reporting.page import page  # matplotlib takes most of a second to import

        return page([*overall, *proven], leading, following, evaluations if gallery else [])
    return sections_as(leading + following, format, colour, width)


def records_as(records: Sequence[JsonObject], format: str) -> str:
    """As JSON or CSV."""
    if format == "json":
        return json.dumps(records, indent=2, allow_nan=False) + "\n"
    return text.csv_text([*records[0]], [[*map(_csv_cell, each.values())] for each in records])


def sections_as(sections: Sequence[Section], format: str, colour: bool, width: int) -> str:
    """For a terminal, or as Markdown, LaTeX or a page."""
    if format == "html":
        from advkey.reporting.page import page

        return page([], sections, [])
    sections = tidied(sections)
    if format == "table":
        return "\n".join(markup.terminal(section, colour, width) for section in sections)
    return "\n".join(map(markup.latex if format == "latex" else markup.markdown, sections))


def _csv_cell(value: object) -> str:
    if value is None or value == []:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
