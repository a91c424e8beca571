"""One line's figures, as the papers define them and as the audit does."""

from typing import Any

from advkey.attacks.levels import LEVELS
from advkey.recipes.jobs import Line
from advkey.recipes.records import Record
from advkey.reporting import rates
from advkey.reporting.metrics import WORST, Row, summarise
from advkey.reporting.subjects import CLEAN
from advkey.reporting.tally import Tally, per_image


def as_the_papers(line: Line, record: Record) -> dict[str, Any]:
    """Every attempt counts alike, so an error is the average over an image's targets."""
    clean = record.unattacked[record.unattacked["attack"] == CLEAN]
    if line.attack:
        part = record.parts[line.attack.id]
        rows, run = part.rows, part.runs[0]
        setting = {name: run[name] for name in ("attack", "knows", "norm", "eps", "queries")}
    else:
        rows, setting = clean, {}
    attempts = Tally.of_rows(rows)
    images = per_image(attempts)
    were_right = attempts.only(clean["sample"][clean["outcome"] == "correct"].to_numpy())
    return {
        **setting,
        "samples": len(images),
        "error": rates.share(attempts.fooled),
        "error_if_right": rates.share(were_right.fooled),
        "accuracy": rates.share(attempts.correct),
        "rejected": rates.share(attempts.refused),
        "detection": rates.detection(attempts.rejected, attempts.wrong),
        "median_l2": rates.median_l2(images[images.fooled]),
    }


def as_audited(line: Line, record: Record) -> Row | None:
    """The report's worst case at the audit's highest level, with the named attack taken in."""
    if line.audit is None:
        return None
    run = max(record.parts[line.audit.id].runs, key=lambda run: LEVELS.index(run["knows"]))
    evaluation = record.evaluation(job.id for job in line.jobs)
    return next(
        row
        for row in summarise([evaluation])
        if row["attack"] == WORST
        and all(row[name] == run[name] for name in ("knows", "norm", "eps", "selection"))
    )
