"""report: turn evaluations into comparison tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from advkey.errors import AdvkeyError, require_known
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


def run_report(config: ReportConfig, context: Context) -> str:
    """Compare evaluations, worst case first."""
    if not config.evaluations:
        raise AdvkeyError("report needs at least one path that `advkey evaluate` printed.")
    if config.by is not None:
        require_known("--by", config.by, ["class"])
    files = list(map(EvaluationFile.open, config.evaluations))

    from advkey.reporting.formats import render
    from advkey.reporting.results import Evaluation

    opened = [Evaluation(file.rows(), file.details, file) for file in files]
    layout = context.colour, context.width, config.gallery
    return render(opened, config.format, config.by is not None, not config.brief, *layout)


report = as_function(run_report, "colour", "width")
