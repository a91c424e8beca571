"""Proven bounds, beside what the attacks found: the truth lies between the two."""

from collections.abc import Iterator, Sequence

from advkey.reporting import wording
from advkey.reporting.overview import cautions, caveats
from advkey.reporting.rows import ONE_MODEL, SAME_MODEL, SETTING, WORST, Row, grouped, where
from advkey.reporting.sections import Section
from advkey.reporting.text import Cell, inline
from advkey.threat import describe_level, spell_eps

_INTERVAL = (
    "The attacks together may have had more tries than a bound is for, and so may find more. "
    "Brackets allow for the choice of images. Certified accuracy is the network's ordinary "
    "certificate, which counts a rejection as lost."
)


def found_beside(bounds: Sequence[Row], rows: Sequence[Row]) -> list[Row]:
    """The worst cases of these models at this level, under the same budget, on the same images."""
    same = {name: getattr(bounds[0], name) for name in (*SETTING, "knows")}
    return [row for row in where(rows, attack=WORST, **same) if where(bounds, model=row.model)]


def proof_sections(proven: Sequence[Row], rows: Sequence[Row]) -> Iterator[Section]:
    for same in grouped(proven, *SETTING):
        lines: list[list[Cell]] = []
        for own in grouped(same, *SAME_MODEL, "assumptions"):
            for place, repeats in enumerate(grouped(own, "knows")):
                bound = repeats[0]
                first: list[Cell] = ["", "", ""]
                if not place:
                    first = [
                        bound.name,
                        *(
                            wording.figure(repeats, f"{each}_accuracy")
                            for each in ("clean", "certified")
                        ),
                    ]
                found = wording.error(found_beside(repeats, rows))
                lines.append(
                    [
                        first[0],
                        tuple(describe_level(str(bound.knows)).split()),
                        *first[1:],
                        found,
                        wording.bound(repeats),
                        f"{bound.tries:,.6g}",
                    ]
                )
        header: list[Cell] = [
            "model",
            "attacker",
            ("clean", "accuracy"),
            ("certified", "accuracy"),
            ("attacks", "found"),
            ("proven", "at most"),
            ("for", "tries"),
        ]
        assumptions = dict.fromkeys(f"The proof: {row.assumptions}" for row in same)
        notes = [*assumptions, _INTERVAL, *caveats(same)]
        yield Section(
            f"Proven error: {wording.setting(same[0])}", header, lines, notes, 2, cautions(same)
        )


def radius_sections(proven: Sequence[Row]) -> Iterator[Section]:
    for own in grouped(proven, *ONE_MODEL, *SETTING, "assumptions"):
        first = own[0]
        lines = [
            [
                spell_eps(first.budget.norm, points[0][0]),
                *(wording.percent_up(bound) for _, bound in points),
            ]
            for points in zip(*(row.bounds or () for row in own), strict=False)
        ]
        title = (
            f"Proven error against ε: {wording.single_name(first)}, {wording.setting(first, True)}"
        )
        yield Section(title, ["ε", *(("knows", str(row.knows)) for row in own)], lines)


def proof_sentences(proven: Sequence[Row], rows: Sequence[Row]) -> Iterator[str]:
    """For one model and its repeats, at the most that an attacker knows short of the key."""
    for own in grouped(where(proven, knows="weights"), *SETTING, "assumptions"):
        found = found_beside(own, rows)
        attacks = (
            f"attacks found {inline(wording.figure(found, 'error', marked=True))}; "
            if found
            else ""
        )
        yield (
            f"At {own[0].budget} on {own[0].samples:,} images, for an attacker who has the "
            f"weights, {attacks}at most {wording.bound(own)[0]} is possible. {own[0].assumptions}"
        )
