"""The report as one HTML page that loads nothing else."""

from base64 import b64encode
from collections.abc import Sequence
from importlib import resources

import jinja2

from advkey.console import printable
from advkey.reporting.charts import charts
from advkey.reporting.drawing import svg
from advkey.reporting.gallery import galleries
from advkey.reporting.results import Evaluation
from advkey.reporting.rows import Row
from advkey.reporting.sections import Section, tidied
from advkey.reporting.verdict import verdicts


def page(
    rows: Sequence[Row],
    leading: Sequence[Section],
    following: Sequence[Section],
    pictured: Sequence[Evaluation] = (),
) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    template = resources.files("advkey.reporting").joinpath("page.html").read_text("utf-8")
    tables = tidied([*leading, *following])
    return environment.from_string(template).render(
        verdicts=verdicts(rows),
        leading=tables[: len(leading)],
        following=tables[len(leading) :],
        # As an image, an SVG can run no script, whatever the names in it.
        figures=[(chart, svg(chart)) for chart in charts(rows)],
        galleries=galleries(pictured, rows),
    )


def _printable(value: object) -> object:
    """Escape control characters, except in the markup that the template's own macros return."""
    return value if hasattr(value, "__html__") else printable(str(value))
