"""The table that a report leads with: the worst case at each level."""

from collections import Counter
from collections.abc import Sequence

from advkey.manifests.results import CLEAN
from advkey.reporting import wording
from advkey.reporting.cautions import WORST_CLASS
from advkey.reporting.rows import SAME_FIGURE, SAME_MODEL, SETTING, WORST, Row, grouped, where
from advkey.reporting.sections import Section
from advkey.reporting.text import Cell, inline
from advkey.threat import ATTACK_KINDS, LEVELS, NORMS

_UNEVEN = 1.5
_READING = (
    "Error is the share of images on which any attack had a wrong answer accepted. Its 95% "
    "interval is in brackets. Robust accuracy is the share that are right when clean and never "
    "fooled, at the strongest level audited."
)
_WITH_REJECTION = " The rest are rejected when clean, and never fooled."
_KNOWLEDGE = (
    "Each level names what the attacker knows: nothing but the training data, the defense's "
    "scheme, the answers to its queries, the weights, or the key as well."
)


def by_attack(rows: Sequence[Row]) -> list[list[Row]]:
    """One model's figures, grouped into repeats: level by level, each worst case last."""
    # Without a key, the worst case at `key` stands for that at `weights`.
    at_key = any(row.knows == "key" and row.about.keyless for row in rows)
    rows = [row for row in rows if not (at_key and (row.attack, row.knows) == (WORST, "weights"))]
    ordered = sorted(rows, key=lambda row: (row.level, row.attack == WORST))
    return grouped(ordered, *SAME_FIGURE)


def leading_audits(rows: Sequence[Row]) -> list[list[Row]]:
    """The worst cases, a group a setting. Unbounded ones lead only where there is no other."""
    worst = where(rows, attack=WORST)
    bounded = {row.dataset_digest for row in worst if row.eps is not None}
    leading = [r for r in worst if r.eps is not None or r.dataset_digest not in bounded]
    return sorted(grouped(leading, *SETTING), key=lambda audit: not audit[0].comparable)


def overview(rows: Sequence[Row]) -> list[Section]:
    """A table for each data set, with a line for each model and threat."""
    worst = [row for audit in leading_audits(rows) for row in audit]
    errors = [
        _section(clean, where(worst, dataset_digest=clean[0].dataset_digest))
        for clean in grouped(where(rows, attack=CLEAN), "dataset_digest")
    ]
    unbounded = [row for row in where(rows, eps=None) if row.knows]
    return [*errors, *map(_distances, grouped(unbounded, *SETTING))]


def levels_shown(worst: Sequence[Row]) -> list[str]:
    """Those that were audited. A keyless model's figure at `key` needs only one of two columns."""
    doubled = {row.model for row in where(worst, knows="key") if row.about.keyless}
    audited = {r.knows for r in worst if not (r.model in doubled and r.knows in LEVELS[-2:])}
    if doubled and "key" not in audited:
        audited.add("weights")
    return [level for level in LEVELS if level in audited]


def level_header(worst: Sequence[Row]) -> list[Cell]:
    errors: list[Cell] = [(ATTACK_KINDS[at], "error", f"({at})") for at in levels_shown(worst)]
    if where(worst, knows="weights") and all(row.about.keyless for row in worst):
        errors[-1] = errors[-1][:2]  # there is only one white-box attacker
    return [("clean", "accuracy"), ("clean", "rejected"), *errors, ("robust", "accuracy")]


def level_cells(clean: Sequence[Row], worst: Sequence[Row], levels: Sequence[str]) -> list[Cell]:
    highest = strongest(worst)
    return [
        wording.figure(clean, "accuracy"),
        wording.figure(clean, "rejected"),
        *(wording.error(where(worst, knows=level)) for level in levels),
        wording.figure(highest, "robust_accuracy", marked=True) if worst else wording.NOT_AUDITED,
    ]


def strongest(worst: Sequence[Row]) -> list[Row]:
    """Those at the highest level."""
    return max(grouped(worst, "knows"), key=lambda same: same[0].level, default=[])


def caveats(rows: Sequence[Row]) -> list[str]:
    """The notes that explain the marks on these rows."""
    notes = [
        f"{wording.UNRELIABLE} Unreliable: {row.name} failed the self-check {failure}"
        for row in rows
        for failure in row.failed_checks
    ]
    if wording.may_be_worse(rows):
        notes.append(f"{wording.PARTIAL} Partial audit: the full one may find more.")
    if any(row.repeats > 1 for row in rows):
        notes.append("± Mean and sample deviation over runs that differ only in seed or key.")
    if draws := max((row.draws for row in rows), default=1) - 1:
        notes.append(
            f"A model that answers at random is asked {draws + 1} times about each attacked image, "
            "and any wrong answer counts."
        )
    return list(dict.fromkeys(notes))


def cautions(rows: Sequence[Row]) -> list[str]:
    """Why the marked figures among these rows may flatter: a paragraph a model."""
    paragraphs = []
    for own in grouped(rows, "name"):
        # The worst class is named for the strongest level alone.
        sentences = {
            WORST_CLASS if WORST_CLASS in sentence else sentence: sentence
            for row in sorted(own, key=lambda row: row.level)
            for sentence in row.cautions
        }
        if sentences:
            paragraphs.append(f"{wording.FLATTERING} {own[0].name}: {' '.join(sentences.values())}")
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


def _section(clean: list[Row], worst: list[Row]) -> Section:
    levels = levels_shown(worst)
    threats, selections = (len(grouped(worst, *by)) for by in (("norm", "eps"), ("selection",)))
    lines, balanced, wrong_keys = [], [], []
    for own_clean in grouped(clean, *SAME_MODEL):
        model = own_clean[0].name
        audits = sorted(
            grouped(where(worst, name=model), *SETTING),
            key=lambda same: (NORMS.index(same[0].budget.norm), same[0].budget.eps),
        )
        for audit in audits or [[]]:
            attacked = {(row.model, row.key_fingerprint) for row in audit}
            repeats = [
                r for r in own_clean if (r.model, r.key_fingerprint) in attacked
            ] or own_clean
            name = model + f" ({len(repeats)} runs)" * (len(repeats) > 1)
            own = _setting(audit[0], threats > 1, selections > 1) if audit else ""
            lines.append(
                [(name, f"({own})") if own else name, *level_cells(repeats, audit, levels)]
            )
        if is_uneven(own_clean[0]):
            at = f", {audit[0].budget}" if audit and threats > 1 else ""
            balanced.append(f"{model}{at}: {balanced_sentence(repeats, strongest(audit))}")
        if all(row.wrong_key_accuracy is not None for row in repeats):
            wrong_keys.append(f"{model} {inline(wording.figure(repeats, 'wrong_key_accuracy'))}")

    title, notes = f"Clean images: {clean[0].dataset}", ["No attack was evaluated."]
    if worst:
        shared = [worst[0].dataset, _setting(worst[0], threats == 1, selections == 1)]
        title = f"Worst-case error: {', '.join(filter(None, shared))}"
        notes = [_READING + _WITH_REJECTION * any(row.rejected for row in clean)]
        notes += [_KNOWLEDGE] * any(len(heading) > 2 for heading in level_header(worst))
    if selections > 1:
        notes.append("Not comparable: the lines do not all have the same images.")
    if wrong_keys:
        notes.append(f"Clean accuracy under a wrong key: {'; '.join(wrong_keys)}.")
    notes += balanced + caveats(worst)
    header = ["model", *level_header(worst)]
    return Section(title, header, lines, notes, cautions=cautions([*clean, *worst]))


def _setting(row: Row, budget: bool, images: bool) -> str:
    return ", ".join([str(row.budget)] * budget + [f"{row.run_samples:,} images"] * images)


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
                    wording.figure(repeats, "error", marked=True),
                    wording.figure(repeats, "median_l2", wording.length),
                ]
            )
    note = "Best of all takes each image's smallest winning change, at that level or a lower one."
    header: list[Cell] = ["model", "attack", "knows", "error", ("median", "L2")]
    title = f"Smallest change: {wording.setting(rows[0])}"
    return Section(title, header, lines, [note, *caveats(rows)], 3, cautions(rows))
