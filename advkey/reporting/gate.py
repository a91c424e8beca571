"""Whether the figures show that each model meets a limit on its error and one on its accuracy."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from advkey.intervals import wilson
from advkey.manifests.results import CLEAN, PROVEN
from advkey.reporting.rows import ONE_MODEL, WORST, Row, grouped, where
from advkey.reporting.tally import percent
from advkey.reporting.wording import percent_up
from advkey.threat import FULL_QUERIES


class Ruling(NamedTuple):
    passed: bool
    reason: str


def rulings(
    rows: Sequence[Row], max_error: float | None, min_accuracy: float | None
) -> Iterator[Ruling]:
    """One for each model's clean images, and one for each threat that it has figures for."""
    every = grouped(where(rows, class_name=None), *ONE_MODEL)
    for own in every:
        clean = where(own, attack=CLEAN)[0]
        found = [_on_clean_images(clean, min_accuracy)]
        if max_error is not None:
            figures = [row for row in own if row.attack in (WORST, PROVEN)]
            threats = [_under_threat(same, max_error) for same in grouped(figures, "norm", "eps")]
            found += threats or [Ruling(False, "It has neither an audit nor a proof.")]
        is_repeated = len(where((each[0] for each in every), name=clean.name)) > 1
        name = clean.name + f" ({clean.model})" * is_repeated
        for passed, reason in found:
            yield Ruling(passed, f"{name} {'passes' if passed else 'FAILS'}. {reason}")


def _on_clean_images(clean: Row, least: float | None) -> Ruling:
    accuracy, rejected = clean.accuracy or 0.0, clean.rejected or 0.0
    if least:
        low = wilson(round(accuracy * clean.samples), clean.samples)[0]
        reason = (
            f"Its clean accuracy is {percent(accuracy)} on {clean.samples:,} images, so with 95% "
            f"confidence at least {percent(low)}, and the limit is {percent(least)}."
        )
        return Ruling(low >= least, reason)
    # A rejection is never an error, so a model could otherwise pass by answering nothing.
    return Ruling(rejected <= 0.5, f"It rejects {percent(rejected)} of clean images.")


def _under_threat(figures: Sequence[Row], most: float) -> Ruling:
    strongest = max(row.level for row in figures)
    judged = sorted(
        (row for row in figures if row.level == strongest), key=lambda row: row.error_high
    )
    start, limit = (
        f"At {judged[0].budget}, level {judged[0].knows},",
        f"the limit is {percent(most)}",
    )
    if not all(row.reliable for row in figures if row.level == strongest or row.attack == PROVEN):
        return Ruling(False, f"{start} a self-check failed, so the figure is unreliable.")
    # Any attack refutes, however weak, but only a whole audit or proof can vouch.
    attacked = where(figures, attack=WORST)
    audits = [row for row in where(judged, attack=WORST) if not row.partial]
    # More images outweigh fewer, so that a lucky small sample cannot pass a model.
    largest = max(audits, key=lambda row: (row.samples, row.error), default=None)
    for row in attacked:
        if row.error_low > most or (
            largest and row.samples >= largest.samples and row.error > most
        ):
            found = f"attacks found an error of {percent(row.error)}"
            return Ruling(False, f"{start} {found}, and {limit}.")
    proofs = [row for row in where(judged, attack=PROVEN) if row.tries >= FULL_QUERIES]
    whole = [largest, max(proofs, key=lambda row: row.samples, default=None)]
    if not (best := min(filter(None, whole), key=lambda row: row.error_high, default=None)):
        if where(judged, attack=PROVEN):
            return Ruling(False, f"{start} the proof is for under {FULL_QUERIES:,} tries.")
        return Ruling(False, f"{start} the audit was quick or partial. Run it in full.")
    evidence = f"the audit found an error of {percent(best.error)}"
    if best.attack == PROVEN:
        evidence = (
            f"a proof for {best.tries:,.6g} tries bounds its error at {percent_up(best.error)}"
        )
    return Ruling(
        best.error_high <= most,
        f"{start} {evidence} on {best.samples:,} images, so with 95% confidence at most "
        f"{percent_up(best.error_high)}, and {limit}.",
    )
