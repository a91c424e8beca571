"""Three figures side by side: the paper's, ours under its attack and metric, and the audit's."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from advkey.recipes.choices import Case
from advkey.recipes.figures import HEADINGS, published
from advkey.recipes.jobs import Line
from advkey.recipes.measuring import as_audited, as_the_papers
from advkey.recipes.reading import Recipe
from advkey.recipes.records import Record
from advkey.reporting import markup, text, wording
from advkey.reporting.metrics import WORST, Row
from advkey.reporting.overview import Section, cautions, caveats
from advkey.reporting.text import Cell
from advkey.search.budget import NORM_NAMES, spell_eps

_SETTING = ("attack", "knows", "norm", "eps", "samples")
_MARKS = ("reliable", "partial", "cautions")
_AUDIT = ("error", "error_low", "error_high", *_SETTING[1:], "tries", *_MARKS)


@dataclass(frozen=True)
class _Entry:
    line: Line
    dataset: str
    paper: dict[str, float]
    ours: dict[str, Any]
    audit: Row | None


def compare(
    recipe: Recipe,
    scale: str,
    lines: list[Line],
    records: Mapping[str, Record],
    format: str,
    colour: bool,
    width: int,
) -> str:
    groups: dict[str, list[_Entry]] = {}
    for line in lines:
        record = records[line.subject.id]
        figures = published(recipe, line), as_the_papers(line, record), as_audited(line, record)
        entry = _Entry(line, record.artifact.details["dataset"], *figures)
        groups.setdefault(line.source, []).append(entry)
    if format in ("json", "csv"):
        rows = [row for group in groups.values() for row in _rows(recipe, scale, group)]
        if format == "json":
            return json.dumps(rows, indent=2, allow_nan=False) + "\n"
        cells = [["" if value is None else _plain(value) for value in r.values()] for r in rows]
        return text.csv_text(list(rows[0]), cells)

    said: set[str] = set()
    sections = [_section(recipe, scale, group, said) for group in groups.values()]
    if format == "html":
        from advkey.reporting.page import page

        return page([], sections, [])
    if format == "table":
        return "\n".join(markup.terminal(section, colour, width) for section in sections)
    return "\n".join(map(markup.latex if format == "latex" else markup.markdown, sections))


def _rows(recipe: Recipe, scale: str, entries: list[_Entry]) -> Iterator[Row]:
    for entry in entries:
        for figure in recipe.table["figures"]:
            paper = entry.paper.get(figure, math.nan)
            yield {
                "recipe": recipe.name,
                "scale": scale,
                "dataset": entry.dataset,
                "model": entry.line.label,
                "column": entry.line.column,
                "figure": figure,
                "paper": None if math.isnan(paper) else paper,
                "ours": entry.ours[figure],
                **{name: entry.ours.get(name) for name in _SETTING},
                **{f"audit_{name}": (entry.audit or {}).get(name) for name in _AUDIT},
            }


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _section(recipe: Recipe, scale: str, entries: list[_Entry], said: set[str]) -> Section:
    """`said` holds the notes that an earlier table has given."""
    names: dict[Cell, list[Cell]] = {"model": [str(entry.line.label) for entry in entries]}
    if len({entry.line.column for entry in entries}) > 1:
        names["attack"] = [entry.line.column for entry in entries]
    columns, figures = dict(names), recipe.table["figures"]
    for figure in figures:
        heading = HEADINGS[figure]
        if any(figure in entry.paper for entry in entries):
            columns[heading, "paper"] = [_shown(figure, entry.paper) for entry in entries]
        columns[heading, "ours"] = [_shown(figure, entry.ours) for entry in entries]
        beside = "error" if "error" in figures else figures[-1]
        if figure == beside and any(entry.audit for entry in entries):
            columns["error", "audit"] = [_audit_cell(entry.audit) for entry in entries]

    own = Case(scale, entries[0].line.source).pick(recipe.table.get("notes", []))
    audits: list[Row] = [
        entry.audit | {"name": entry.line.label, "differs_in": []}
        for entry in entries
        if entry.audit
    ]
    notes = (*_legend(figures, entries), *own, *caveats(audits))
    general = [note for note in notes if note not in said]
    said.update(general)
    title = f"{recipe.title}: {entries[0].dataset}" + f", {scale} scale" * bool(recipe.named_scales)
    rows = list(zip(*columns.values(), strict=True))
    notes = (*_settings(entries), *general)
    return Section(title, list(columns), rows, notes, len(names), cautions(audits))


def _shown(figure: str, values: Mapping[str, Any]) -> str:
    if figure not in values:
        return ""
    if (value := values[figure]) is None or math.isnan(value):
        return wording.UNDEFINED
    return wording.length(value) if figure == "median_l2" else wording.percent(value)


def _audit_cell(audit: Row | None) -> str:
    return wording.marks([audit]) + wording.percent(audit["error"]) if audit else ""


def _legend(figures: list[str], entries: list[_Entry]) -> Iterator[str]:
    if "error" in figures and any(entry.line.attack for entry in entries):
        yield "Ours counts every attempt alike, so it averages over an image's targets."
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
        yield f"{column}: {ours}." + (f" Audit: {audits}." if audits else "")


def _by_model(described: list[tuple[_Entry, str]]) -> str:
    models: dict[str, list[str]] = {}
    for entry, description in described:
        models.setdefault(description, []).append(str(entry.line.label))
    if len(models) == 1:
        return next(iter(models))
    return "; ".join(f"for {', '.join(labels)}, {what}" for what, labels in models.items())


def _setting(row: Mapping[str, Any], unsaid: str) -> str:
    """The attack's name leads, unless it is `unsaid`."""
    if "knows" not in row:
        return f"the whole test split, {row['samples']:,} images"
    budget = "unbounded" if row["eps"] is None else spell_eps(row["norm"], row["eps"])
    where = f"knows {row['knows']}, {NORM_NAMES[row['norm']]} {budget}"
    attack = "" if row["attack"] == unsaid else f"{row['attack']}, "
    return f"{attack}{where}, {row['samples']:,} images"
