"""The table that a report leads with: the worst case at each level."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from advkey.manifests.results import CLEAN
from advkey.reporting import wording
from advkey.reporting.rows import SAME_FIGURE, SAME_MODEL, SETTING, WORST, Row, grouped, where
from advkey.reporting.text import Cell, inline
from advkey.threat import LEVELS, spell_eps

_UNEVEN = 1.5
LEVEL_HEADER: list[Cell] = [
    ("clean", "accuracy"),
    ("clean", "rejected"),
    *(("knows", level) for level in LEVELS),
]


@dataclass(frozen=True)
class Section:
    """A table in no particular format. Its text is not yet escaped."""

    title: str
    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    text_columns: int = 1
    cautions: Sequence[str] = ()  # to be read before the table


def by_attack(rows: Sequence[Row]) -> list[list[Row]]:
    """One model's figures, grouped into repeats: level by level, each worst case last."""
    ordered = sorted(rows, key=lambda row: (row.level, row.attack == WORST))
    return grouped(ordered, *SAME_FIGURE)


def leading_audits(rows: Sequence[Row]) -> list[list[Row]]:
    """The worst cases, a group a setting. Unbounded ones lead only where there is no other."""
    worst = where(rows, attack=WORST)
    bounded = {row.dataset_digest for row in worst if row.eps is not None}
    leading = [r for r in worst if r.eps is not None or r.dataset_digest not in bounded]
    return sorted(grouped(leading, *SETTING), key=lambda audit: not audit[0].comparable)


def overview(rows: Sequence[Row]) -> list[Section]:
    """A table for each norm and choice of images. An unattacked model joins one on its data."""
    clean = where(rows, attack=CLEAN)
    audits = leading_audits(rows)
    audited = {row.name for audit in audits for row in audit}
    for row in clean:
        if row.name not in audited:
            on_its_data = (a for a in audits if a[0].dataset_digest == row.dataset_digest)
            if audit := next(on_its_data, None):
                audit.append(row)
            else:
                audits.append([row])
    sweeps: dict[object, list[Row]] = {}
    for audit in audits:
        first = audit[0]
        sweeps.setdefault((first.dataset_digest, first.norm, first.selection), []).extend(audit)
    errors = [_section(sweep, clean, explain=not at) for at, sweep in enumerate(sweeps.values())]
    unbounded = [row for row in where(rows, eps=None) if row.knows]
    return [*errors, *map(_distances, grouped(unbounded, *SETTING))]


def level_cells(clean: Sequence[Row], worst: Sequence[Row]) -> list[Cell]:
    return [
        wording.figure(clean, "accuracy"),
        wording.figure(clean, "rejected"),
        *(wording.error(where(worst, knows=level)) for level in LEVELS),
    ]


def caveats(rows: Sequence[Row]) -> list[str]:
    """The notes that explain the marks on these rows."""
    notes = [
        f"{wording.UNRELIABLE} Unreliable: {row.name} failed the self-check {failure}"
        for row in rows
        for failure in row.failed_checks
    ]
    if any(row.partial for row in rows):
        notes.append(f"{wording.PARTIAL} Partial suite: the full audit may find more.")
    if any(row.repeats > 1 for row in rows):
        notes.append("± Mean and sample deviation over runs that differ only in seed or key.")
    if draws := max((row.draws for row in rows), default=1) - 1:
        notes.append(
            f"A model that answers at random is asked {draws + 1} times about each attacked image, "
            "and any wrong answer counts."
        )
    if differences := dict.fromkeys(what for row in rows for what in row.differs_in):
        notes.append(f"Not comparable with the first table: other {', '.join(differences)}.")
    return list(dict.fromkeys(notes))


def cautions(rows: Sequence[Row]) -> list[str]:
    """Why the marked figures among these rows may flatter: a paragraph a model."""
    paragraphs = []
    for own in grouped(rows, "name"):
        if sentences := dict.fromkeys(sentence for row in own for sentence in row.cautions):
            paragraphs.append(f"{wording.FLATTERING} {own[0].name}: {' '.join(sentences)}")
    return paragraphs


def is_uneven(clean: Row) -> bool:
    """Whether some class has half as many test images again as another."""
    sizes: Counter[str] = Counter()
    for cell in clean.confusion or ():
        sizes[cell.class_name] += cell.images
    return max(sizes.values()) >= _UNEVEN * min(sizes.values())


def balanced_sentence(clean: Sequence[Row], worst: Sequence[Row]) -> str:
    """`worst` is one model's worst case at one level, if it has any."""
    sentence = f"With every class counted alike, its clean accuracy is {_inline(clean, 'accuracy')}"
    if not worst:
        return f"{sentence}."
    attacked, classes = worst[0].classes, clean[0].classes
    over = f" over the {attacked:,} of {classes:,} classes attacked" * (attacked < classes)
    return f"{sentence}, and its error {_inline(worst, 'error')}{over}."


def _inline(rows: Sequence[Row], figure: str) -> str:
    return inline(wording.figure(rows, f"balanced_{figure}"))


def _section(audit: list[Row], clean: list[Row], explain: bool) -> Section:
    budgets = sorted({row.eps for row in audit if row.eps})
    if is_sweep := len(budgets) > 1:
        audit = [
            replace(row, differs_in=[what for what in row.differs_in if what != SETTING["eps"]])
            for row in audit
        ]
    lines, balanced, wrong_keys = [], [], []
    for own in grouped(audit, *SAME_MODEL):
        models = {(row.model, row.key_fingerprint) for row in own}
        own_clean = [
            row
            for row in where(clean, name=own[0].name)
            if (row.model, row.key_fingerprint) in models
        ]
        name = own[0].name + (f" ({len(models)} runs)" if len(models) > 1 else "")
        for worst in sorted(grouped(own, "eps"), key=lambda rows: rows[0].eps or 0):
            budget = worst[0].budget
            at = f", ε = {spell_eps(budget.norm, budget.eps)}" if is_sweep and worst[0].eps else ""
            lines.append([name + at, *level_cells(own_clean, worst)])
        if is_uneven(own_clean[0]):
            highest = next(filter(None, (where(worst, knows=level) for level in LEVELS[::-1])), [])
            balanced.append(f"{own[0].name}{at}: {balanced_sentence(own_clean, highest)}")
        if all(row.wrong_key_accuracy is not None for row in own_clean):
            accuracy = inline(wording.figure(own_clean, "wrong_key_accuracy"))
            wrong_keys.append(f"{own[0].name} {accuracy}")

    notes = []
    tries = [
        f"{level} {max(row.tries for row in at_level):,}"
        for level in LEVELS
        if (at_level := where(audit, knows=level))
    ]
    if tries and explain:
        notes.append(
            "Error is the share of images with a wrong answer accepted, by what the attacker "
            "knows. Its 95% interval is in brackets."
        )
    if tries:
        notes.append(f"Most tries on one image: {', '.join(tries)}.")
    if wrong_keys:
        notes.append(f"Clean accuracy under a wrong key: {'; '.join(wrong_keys)}.")
    title, notes = f"Worst-case error: {wording.setting(audit[0], is_sweep)}", notes + balanced
    header = ["model", *LEVEL_HEADER]
    return Section(title, header, lines, notes + caveats(audit), cautions=cautions(audit))


def _distances(rows: list[Row]) -> Section:
    """With no limit on ε an attack nearly always wins, and what counts is how far it had to go."""
    lines: list[list[Cell]] = []
    for own in grouped(rows, *SAME_MODEL):
        for place, repeats in enumerate(by_attack(own)):
            row = repeats[0]
            lines.append(
                [
                    "" if place else row.name,
                    "best of all" if row.attack == WORST else wording.attack_name(row, rows),
                    str(row.knows),
                    wording.figure(repeats, "error", prefix=wording.marks(repeats)),
                    wording.figure(repeats, "median_l2", wording.length),
                ]
            )
    note = "Best of all takes each image's smallest winning change, at that level or a lower one."
    header: list[Cell] = ["model", "attack", "knows", "error", ("median", "L2")]
    # Its own title gives its setting, and no reader would hold a distance against an error.
    notes = caveats([replace(row, differs_in=()) for row in rows])
    title = f"Smallest change: {wording.setting(rows[0])}"
    return Section(title, header, lines, [note, *notes], 3, cautions(rows))
