"""A recipe's results in short: a line a model, with its error under each attack and its proof."""

from collections.abc import Mapping
from dataclasses import replace

from advkey.manifests.results import CLEAN, PROVEN
from advkey.recipes.jobs import Line, by_subject
from advkey.recipes.reading import Recipe
from advkey.recipes.results import JobResults
from advkey.recipes.schema import Case
from advkey.reporting import wording
from advkey.reporting.metrics import summarise
from advkey.reporting.overview import cautions, caveats, strongest
from advkey.reporting.proofs import found_beside
from advkey.reporting.rows import WORST, Row, where
from advkey.reporting.sections import Section
from advkey.reporting.text import Cell
from advkey.threat import ATTACK_KINDS


def summary(
    recipe: Recipe, scale: str, lines: list[Line], by_job: Mapping[str, JobResults]
) -> list[Section]:
    sections = []
    for source in dict.fromkeys(line.source for line in lines):
        table, shown = [], list[Row]()
        for own in by_subject([line for line in lines if line.source == source]).values():
            cells, rows = _model(own, by_job)
            table.append(cells)
            shown += rows
        images = " or ".join(dict.fromkeys(f"{row.run_samples:,}" for row in shown if row.knows))
        title = f"{recipe.title}: {shown[0].dataset}" + f", {images} attacked images" * bool(images)
        notes = [*caveats(shown), *Case(scale, source).pick(recipe.table.get("notes", []))]
        cells_of = [[*each.values()] for each in table]
        sections.append(Section(title, [*table[0]], cells_of, notes, 1, cautions(shown)))
    return sections


def _model(
    lines: list[Line], by_job: Mapping[str, JobResults]
) -> tuple[dict[Cell, Cell], list[Row]]:
    """One model's cells by their headings, and the rows whose marks they show."""
    first = lines[0]
    results = by_job[first.subject.id]
    proofs = [by_job[first.proof.id].evaluation([])] if first.proof else []

    def rows_of(*own: Line) -> list[Row]:
        jobs = dict.fromkeys(job.id for line in own for job in line.jobs)
        rows = summarise([results.evaluation(jobs), *proofs])
        # A single attack is no audit, and so no partial one.
        is_audit = any("attack" not in job.options for line in own for job in line.jobs)
        return [
            replace(
                row, name=first.name if first.label else row.name, partial=row.partial and is_audit
            )
            for row in rows
        ]

    def worst_of(rows: list[Row]) -> list[Row]:
        return sorted(strongest(where(rows, attack=WORST)), key=lambda row: row.error)[-1:]

    rows = rows_of(*lines)
    clean, worst = where(rows, attack=CLEAN), worst_of(rows)
    cells: dict[Cell, Cell] = {
        "model": tuple(clean[0].name.split(maxsplit=1)),
        ("clean", "accuracy"): wording.figure(clean, "accuracy"),
        ("clean", "rejected"): wording.figure(clean, "rejected"),
        "attacker": _attacker(worst[0]) if worst else "",
    }
    for line in lines:
        found = worst_of(rows_of(line))
        cells["error", *line.column.split(maxsplit=1)] = wording.error(found) if found else ""
    bounds = [row for row in where(rows, attack=PROVEN) if not worst or found_beside([row], worst)]
    cells["error", "proven", "at most"] = wording.bound(bounds[-1:]) if bounds else ""
    cells["robust", "accuracy"] = wording.figure(worst, "robust_accuracy", marked=True)
    return cells, [*clean, *worst]


def _attacker(row: Row) -> Cell:
    return ATTACK_KINDS[str(row.knows)], str(row.budget).replace(" ε =", "")
