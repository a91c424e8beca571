"""report: turn evaluations into comparison tables."""

from advkey.errors import AdvkeyError, require_known
from advkey.stages.inputs import open_with_runs
from advkey.store.artifact import StrPath


def report(
    *evaluations: StrPath,
    format: str = "table",
    by: str | None = None,
    brief: bool = False,
    gallery: bool = False,
    colour: bool = False,
    width: int = 80,
) -> str:
    """Return the report as text.

    Args:
        evaluations: Paths that `evaluate` returned.
        format: table, markdown, csv, json, latex or html.
        by: "class" adds each class's figures.
        brief: Keep only the leading tables, and those by class.
        gallery: Put test images and working exploits in a page, which must then stay private.
        colour: Use bold text in the format `table`.
        width: The columns that the format `table` may fill.
    """
    if not evaluations:
        raise AdvkeyError("report needs at least one path that `advkey evaluate` printed.")
    if by is not None:
        require_known("--by", by, ["class"])
    artifacts = [open_with_runs(path, "evaluation") for path in evaluations]

    from advkey.reporting.evaluation import Evaluation
    from advkey.reporting.formats import render

    opened = [Evaluation(artifact.rows(), artifact.details, artifact) for artifact in artifacts]
    return render(opened, format, by is not None, not brief, colour, width, gallery)
