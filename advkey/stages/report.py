"""report: turn evaluations into comparison tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from advkey.console import note
from advkey.errors import AdvkeyError, LimitNotMet, require_known
from advkey.manifests.results import EvaluationFile
from advkey.stages.options import Config, Context, argument, as_function, option
from advkey.store.artifact import StrPath


@dataclass(frozen=True, kw_only=True)
class ReportConfig(Config):
    evaluations: Sequence[StrPath] = argument("Paths that `evaluate` printed.", ())
    format: str = option("table", "table, markdown, csv, json, latex or html.")
    by: str | None = option(None, "class: add each class's figures.")
    brief: bool = option(False, "Only the leading tables, and those by class.")
    gallery: bool = option(
        False,
        "Put test images and working exploits in the page, which must then stay private.",
        "--gallery/--no-gallery",
    )
    max_error: float | None = option(
        None, "Exit with status 1 unless an audit or a proof shows each error to be at most this."
    )
    min_accuracy: float | None = option(None, "The same, for clean accuracy of at least this.")


def run_report(config: ReportConfig, context: Context) -> str:
    """Compare evaluations, worst case first."""
    if not config.evaluations:
        raise AdvkeyError("report needs at least one path that `advkey evaluate` printed.")
    if config.by is not None:
        require_known("--by", config.by, ["class"])
    limits = config.max_error, config.min_accuracy
    if not all(limit is None or 0 <= limit <= 1 for limit in limits):
        raise AdvkeyError("--max-error and --min-accuracy are fractions from 0 to 1, such as 0.1.")
    files = list(map(EvaluationFile.open, config.evaluations))

    from advkey.reporting.formats import render
    from advkey.reporting.gate import rulings
    from advkey.reporting.metrics import summarise
    from advkey.reporting.results import Evaluation

    opened = [Evaluation(file.rows(), file.details, file) for file in files]
    layout = context.colour, context.width, config.gallery
    text = render(opened, config.format, config.by is not None, not config.brief, *layout)
    if limits != (None, None):
        found = list(rulings(summarise(opened), *limits))
        for ruling in found:
            if ruling.passed:
                note(ruling.reason)
        if failures := [ruling.reason for ruling in found if not ruling.passed]:
            raise LimitNotMet("\n".join(failures), text)
    return text


report = as_function(run_report, "colour", "width")
