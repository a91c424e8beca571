"""The tables that follow the leading one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from advkey.manifests.results import CLEAN
from advkey.reporting import text, wording
from advkey.reporting.overview import (
    by_attack,
    caveats,
    is_uneven,
    leading_audits,
    level_cells,
    level_header,
    levels_shown,
)
from advkey.reporting.rows import (
    ONE_MODEL,
    SAME_FIGURE,
    SAME_MODEL,
    SETTING,
    WORST,
    Row,
    grouped,
    where,
)
from advkey.reporting.sections import Section
from advkey.reporting.text import Cell
from advkey.reporting.wording import AT_LEAST, figure

_WIDEST_MATRIX, _MOST_MISTAKES = 11, 15


def details(overall: Sequence[Row], per_class: Sequence[Row]) -> list[Section]:
    audits = leading_audits(overall)
    sections = [
        *map(_key_gain, audits),
        *by_class(per_class),
        *(_confusion(row) for row in where(overall, attack=CLEAN) if is_uneven(row)),
        *_attacks(overall),
        _unattacked(overall),
        *map(_curves, audits),
        _models(overall),
    ]
    return [section for section in sections if section.rows]


def strongest_cases(audit: Sequence[Row]) -> list[Row]:
    """Each model's worst case at its highest audited level."""
    return [own[-1] for own in grouped(audit, *ONE_MODEL)]


def strongest_curves(audit: Sequence[Row]) -> list[Row]:
    """Those whose threshold can move."""
    return [row for row in strongest_cases(audit) if len(row.curve or ()) > 1]


def twin_comparisons(audit: Sequence[Row]) -> list[list[Row]]:
    """Rows that have a twin, marked for the faults of either model, grouped into repeats."""
    paired = [
        replace(
            row,
            reliable=row.reliable and bool(row.twin_reliable),
            partial=row.partial or bool(row.twin_partial),
            cautions=[*row.cautions, *(row.twin_cautions or ())],
        )
        for row in audit
        if row.twin
    ]
    return grouped(paired, *SAME_FIGURE)


def gain(repeats: Sequence[Row]) -> tuple[str, ...]:
    """The twin's error less the keyed model's. A lower bound on either bounds it too."""
    if not all(row.twin_same_attacks for row in repeats):
        return ("other", "attacks")
    if not all(row.twin_matched for row in repeats):
        return ("unmatched",)
    bounds = {frozenset(): "", frozenset({"twin"}): AT_LEAST, frozenset({"keyed"}): "≤"}
    bound = bounds.get(frozenset(row.lowered for row in repeats if row.lowered), "≈")
    return figure(repeats, "key_gain", wording.points, bound, marked=True)


def _key_gain(audit: Sequence[Row]) -> Section:
    lines: list[list[Cell]] = []
    comparisons = twin_comparisons(audit)
    for repeats in comparisons:
        errors = [
            figure(
                repeats,
                f"{side}_error",
                prefix=AT_LEAST * bool(where(repeats, lowered=side)),
                marked=True,
            )
            for side in ("keyed", "twin")
        ]
        accuracies = [figure(repeats, f"{side}_accuracy") for side in ("keyed", "twin")]
        lines.append([repeats[0].name, str(repeats[0].knows), *accuracies, *errors, gain(repeats)])

    paired = [row for repeats in comparisons for row in repeats]
    notes = ["The key buys the unkeyed twin's error less the keyed model's, in points."]
    if any(row.lowered for row in paired):
        notes.append(
            f"{AT_LEAST} The less accurate model's threshold was lowered to match the other's "
            "clean accuracy. The attacks did not aim at that threshold, so this is a lower bound."
        )
    if where(paired, twin_same_attacks=False):
        notes.append(
            "Other attacks: the two met different attacks, so their errors do not compare."
        )
    if where(paired, twin_matched=False):
        notes.append(
            "Unmatched: no lower threshold makes the clean accuracies equal, so both models are "
            "shown as deployed."
        )
    header: list[Cell] = ["model", "knows"]
    header += [(side, what) for what in ("accuracy", "error") for side in ("keyed", "twin")]
    title = f"What the key buys: {wording.setting(audit[0])}"
    return Section(title, [*header, ("key", "buys")], lines, notes + caveats(audit), 2)


def by_class(rows: Sequence[Row]) -> Iterator[Section]:
    for own in grouped(rows, *SAME_MODEL):
        clean = where(own, attack=CLEAN)
        for audit in grouped(where(own, attack=WORST), *SETTING) or [clean]:
            attacked = {group[0].class_name: group for group in grouped(audit, "class_name")}
            lines, levels = [], levels_shown(audit)
            for repeats in grouped(clean, "class_name"):
                name = repeats[0].class_name
                worst = attacked.get(name, [])
                count = worst[0].samples if worst else 0
                lines.append([f"{name} ({count:,})", *level_cells(repeats, worst, levels)])
            title = f"By class: {own[0].name}, {wording.setting(audit[0])}"
            header = [("class", "(images)"), *level_header(audit)]
            yield Section(title, header, lines, caveats(audit))


def _confusion(clean: Row) -> Section:
    """A matrix, or with too many classes for one, the commonest mistakes."""
    counts: dict[tuple[str | None, str | None], int] = {
        (cell.class_name, cell.answer): cell.images for cell in clean.confusion or ()
    }
    title = f"Confusion on clean images: {wording.single_name(clean)}"
    classes = [*dict.fromkeys(name for name, _ in counts)]
    answers = [*dict.fromkeys([*classes, *(answer for _, answer in counts if answer), None])]
    if len(answers) <= _WIDEST_MATRIX:
        # Columns go by number, so that long names still fit.
        header: list[Cell] = ["class", *(f"as {n}" for n in range(1, len(answers))), "rejected"]
        lines = [
            [f"{n}. {name}", *(f"{counts.get((name, answer), 0):,}" for answer in answers)]
            for n, name in enumerate(answers[:-1], 1)
        ]
        return Section(title, header, lines)
    mistakes = sorted((pair for pair in counts if pair[0] != pair[1]), key=lambda p: -counts[p])
    lines = [
        [str(name), "(rejected)" if answer is None else answer, f"{counts[name, answer]:,}"]
        for name, answer in mistakes[:_MOST_MISTAKES]
    ]
    note = "These are the commonest mistakes. The JSON has every cell."
    return Section(title, ["class", "answer", "images"], lines, [note], 2)


def _attacks(rows: Sequence[Row]) -> Iterator[Section]:
    header: list[Cell] = ["attack", "knows", "images", "tries", "error"]
    header += [("mean", "error"), "detection", ("median", "L2")]
    for own in grouped((row for row in rows if row.knows), *SAME_MODEL, *SETTING):
        lines: list[list[Cell]] = [
            [
                wording.attack_name(repeats[0], own),
                str(repeats[0].knows),
                f"{repeats[0].samples:,}",
                f"{max(row.tries for row in repeats):,}",
                wording.error(repeats),
                figure(repeats, "mean_error"),
                figure(repeats, "detection"),
                figure(repeats, "median_l2", wording.length),
            ]
            for repeats in by_attack(own)
        ]
        title = f"Attacks: {own[0].name}, {wording.setting(own[0])}"
        surrogates = [
            f"{level[0].knows} {text.inline(figure(level, 'surrogate_accuracy'))}"
            for level in grouped(where(own, attack=WORST), "knows")
            if level[0].surrogate_accuracy is not None
        ]
        note = (
            f"Accuracy of the attacker's surrogates, if they must answer: {', '.join(surrogates)}."
        )
        yield Section(title, header, lines, [note] * bool(surrogates) + caveats(own), 2)


def _unattacked(rows: Sequence[Row]) -> Section:
    lines: list[list[Cell]] = [
        [
            repeats[0].name,
            repeats[0].attack.removeprefix("harmless:").replace("-", " "),
            f"{repeats[0].samples:,}",
            *(figure(repeats, f) for f in ("accuracy", "rejected", "error", "still_accepted")),
        ]
        for repeats in grouped(where(rows, knows=None), *SAME_FIGURE)
    ]
    header: list[Cell] = ["model", "change", "images", "accuracy", "rejected", "error"]
    return Section(
        "Clean images and harmless change", [*header, ("still", "accepted")], lines, (), 2
    )


def _curves(audit: Sequence[Row]) -> Section:
    rows = strongest_curves(audit)
    lines = [
        [
            wording.single_name(row) if index == 0 else "",
            str(row.knows) if index == 0 else "",
            _threshold(point.threshold),
            wording.percent(point.accuracy),
            AT_LEAST * point.lower_bound + wording.percent(point.error) + wording.marks([row]),
        ]
        for row in rows
        for index, point in enumerate(row.curve or ())
    ]
    note = f"{AT_LEAST} A lower bound: the attacks aimed at the deployed threshold only."
    title = f"As the threshold moves: {wording.setting(audit[0])}"
    header: list[Cell] = ["model", "knows", "threshold", ("clean", "accuracy"), "error"]
    unit = "A threshold is given as a margin from the deployed one. With none, nothing is rejected."
    return Section(title, header, lines, [unit, note, *caveats(rows)], 2)


def _threshold(margin: float) -> str:
    """Some rules have no lowest threshold, and give a huge margin in its place."""
    return "deployed" if not margin else "none" if margin < -1e5 else f"{margin:+.3g}"


def _models(rows: Sequence[Row]) -> Section:
    fields = ("name", "model", "network", "seed", "key_fingerprint")
    lines = [
        [
            wording.UNDEFINED if getattr(row, field) is None else str(getattr(row, field))
            for field in fields
        ]
        for row in where(rows, attack=CLEAN)
    ]
    return Section("Models", ["model", "id", "network", "seed", "key fingerprint"], lines, (), 5)
