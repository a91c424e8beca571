"""Three figures side by side: the paper's, ours under its attack and metric, and the audit's."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from advkey.manifests.results import CLEAN
from advkey.recipes.grid import HEADINGS, published
from advkey.recipes.jobs import Line, attacks_of, by_subject
from advkey.recipes.reading import Recipe
from advkey.recipes.results import JobResults
from advkey.recipes.schema import Case
from advkey.reporting import wording
from advkey.reporting.formats import records_as, sections_as
from advkey.reporting.metrics import summarise
from advkey.reporting.overview import cautions, caveats
from advkey.reporting.rows import WORST, Row, where
from advkey.reporting.sections import Section
from advkey.reporting.tally import Tally, detection, median_l2, per_image, share
from advkey.reporting.text import Cell
from advkey.schema import JsonObject
from advkey.stages.options import Context
from advkey.threat import LEVELS, NORM_NAMES, spell_eps

_SETTING = ("attack", "knows", "norm", "eps", "samples")
_MARKS = ("reliable", "partial", "cautions")
_AUDIT = ("error", "error_low", "error_high", *_SETTING[1:], "tries", *_MARKS)


@dataclass(frozen=True)
class _Entry:
    line: Line
    dataset: str
    paper: dict[str, float]
    ours: _PaperFigures
    audit: Row | None


def compare(
    recipe: Recipe,
    scale: str,
    lines: list[Line],
    by_job: Mapping[str, JobResults],
    format: str,
    context: Context,
) -> str:
    groups: dict[str, list[_Entry]] = {}
    reported = {
        subject: summarise([by_job[subject].evaluation(attacks_of(own))])
        for subject, own in by_subject(lines).items()
        if any(line.audit for line in own)
    }
    for line in lines:
        results = by_job[line.subject.id]
        audit = as_audited(line, results, reported.get(line.subject.id, []))
        figures = published(recipe, line), as_the_papers(line, results), audit
        entry = _Entry(line, results.file.details.dataset, *figures)
        groups.setdefault(line.source, []).append(entry)
    if format in ("json", "csv"):
        return records_as(
            [row for own in groups.values() for row in _rows(recipe, scale, own)], format
        )

    sections = [_section(recipe, scale, group) for group in groups.values()]
    return sections_as(sections, format, context.colour, context.width)


def _rows(recipe: Recipe, scale: str, entries: list[_Entry]) -> Iterator[JsonObject]:
    for entry in entries:
        for figure in recipe.table["figures"]:
            paper = entry.paper.get(figure, math.nan)
            yield {
                "recipe": recipe.name,
                "scale": scale,
                "dataset": entry.dataset,
                "model": entry.line.name,
                "column": entry.line.column,
                "figure": figure,
                "paper": None if math.isnan(paper) else paper,
                "ours": getattr(entry.ours, figure),
                **{name: getattr(entry.ours, name) for name in _SETTING},
                **{f"audit_{name}": getattr(entry.audit, name, None) for name in _AUDIT},
            }


def _section(recipe: Recipe, scale: str, entries: list[_Entry]) -> Section:
    names: dict[Cell, list[Cell]] = {"model": [entry.line.name for entry in entries]}
    if len({entry.line.column for entry in entries}) > 1:
        names["attack"] = [entry.line.column for entry in entries]
    columns, figures = dict(names), recipe.table["figures"]
    for figure in figures:
        heading = HEADINGS[figure]
        if any(figure in entry.paper for entry in entries):
            columns[heading, "paper"] = [_shown(figure, entry.paper) for entry in entries]
        columns[heading, "ours"] = [_shown(figure, vars(entry.ours)) for entry in entries]
        beside = "error" if "error" in figures else figures[-1]
        if figure == beside and any(entry.audit for entry in entries):
            columns["error", "audit"] = [_audit_cell(entry.audit) for entry in entries]

    own = Case(scale, entries[0].line.source).pick(recipe.table.get("notes", []))
    audits: list[Row] = [
        replace(entry.audit, name=entry.line.name) for entry in entries if entry.audit
    ]
    title = f"{recipe.title}: {entries[0].dataset}" + f", {scale} scale" * bool(recipe.named_scales)
    rows = list(zip(*columns.values(), strict=True))
    notes = (*_settings(entries), *_legend(figures, entries), *own, *caveats(audits))
    return Section(title, list(columns), rows, notes, len(names), cautions(audits))


def _shown(figure: str, values: Mapping[str, Any]) -> str:
    if figure not in values:
        return ""
    if (value := values[figure]) is None or math.isnan(value):
        return wording.UNDEFINED
    return wording.length(value) if figure == "median_l2" else wording.percent(value)


def _audit_cell(audit: Row | None) -> str:
    return wording.percent(audit.error) + wording.marks([audit]) if audit else ""


def _legend(figures: list[str], entries: list[_Entry]) -> Iterator[str]:
    if "error" in figures and any(entry.line.attack for entry in entries):
        yield "Ours is the share of all tries that won, which is the paper's metric."
    if "error_if_right" in figures:
        yield "Error if right counts only the images that were right before the attack."
    if any(entry.audit for entry in entries):
        yield "The audit gives the share of images on which any try had a wrong answer accepted."


def _settings(entries: list[_Entry]) -> Iterator[str]:
    """What each column ran, and on which models if they differ."""
    for column in dict.fromkeys(entry.line.column for entry in entries):
        own = [entry for entry in entries if entry.line.column == column]
        ours = _by_model([(entry, _setting(entry.ours, unsaid=column)) for entry in own])
        audits = _by_model([(entry, _setting(entry.audit, WORST)) for entry in own if entry.audit])
        yield f"{column} on {own[0].dataset}: {ours}." + (f" Audit: {audits}." if audits else "")


def _by_model(described: list[tuple[_Entry, str]]) -> str:
    models: dict[str, list[str]] = {}
    for entry, description in described:
        models.setdefault(description, []).append(str(entry.line.label))
    if len(models) == 1:
        return next(iter(models))
    return "; ".join(f"for {', '.join(labels)}, {what}" for what, labels in models.items())


def _setting(row: Row | _PaperFigures, unsaid: str) -> str:
    """The attack's name leads, unless it is `unsaid`."""
    if row.norm is None:
        return f"the whole test split, {row.samples:,} images"
    budget = "unbounded" if row.eps is None else spell_eps(row.norm, row.eps)
    attack = "" if row.attack == unsaid else f"{row.attack}, "
    return f"{attack}knows {row.knows}, {NORM_NAMES[row.norm]} {budget}, {row.samples:,} images"


@dataclass(frozen=True)
class _PaperFigures:
    """Every attempt counts alike, so an error is the average over an image's targets."""

    samples: int
    error: float | None
    error_if_right: float | None
    accuracy: float | None
    rejected: float | None
    detection: float | None
    median_l2: float | None
    attack: str | None = None
    knows: str | None = None
    norm: str | None = None
    eps: float | None = None


def as_the_papers(line: Line, results: JobResults) -> _PaperFigures:
    clean = results.unattacked[results.unattacked["attack"] == CLEAN]
    part = results.parts[line.attack.id] if line.attack else None
    attempts = Tally.of_rows(part.rows if part else clean)
    images = per_image(attempts)
    were_right = attempts.only(clean["sample"][clean["outcome"] == "correct"].to_numpy())
    figures = _PaperFigures(
        samples=len(images),
        error=share(attempts.fooled),
        error_if_right=share(were_right.fooled),
        accuracy=share(attempts.correct),
        rejected=share(attempts.refused),
        detection=detection(attempts.rejected, attempts.wrong),
        median_l2=median_l2(images[images.fooled]),
    )
    if part is None:
        return figures
    run = part.about.runs[0]
    return replace(figures, attack=run.attack, knows=run.knows, norm=run.norm, eps=run.eps)


def as_audited(line: Line, results: JobResults, rows: list[Row]) -> Row | None:
    """The report's worst case at the audit's highest level, among the `rows` of its model."""
    if line.audit is None:
        return None
    run = max(results.parts[line.audit.id].about.runs, key=lambda run: LEVELS.index(run.knows))
    return where(
        rows, attack=WORST, knows=run.knows, norm=run.norm, eps=run.eps, selection=run.selection
    )[0]
