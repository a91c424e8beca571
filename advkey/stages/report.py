"""report: turn evaluations into comparison tables."""

from advkey.errors import AdvkeyError, require_known
from advkey.stages.inputs import open_with_runs
from advkey.store.artifact import StrPath


def report(
    *evaluations: StrPath,
    format: str = "table",
    by: str | None = None,
    brief: bool = False,
    gallery: bool = True,
    colour: bool = False,
    width: int = 80,
) -> str:
    """Return the report as text.

    `brief` keeps only its leading table. Without `gallery`, a page shows none of the images.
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
