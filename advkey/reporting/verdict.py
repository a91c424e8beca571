"""The report's conclusions, in sentences."""

from collections.abc import Sequence
from dataclasses import dataclass

from advkey.reporting import wording
from advkey.reporting.details import gain, twin_comparisons
from advkey.reporting.metrics import SAME_MODEL, Row, grouped
from advkey.reporting.overview import leading_audits, where
from advkey.reporting.subjects import CLEAN
from advkey.reporting.text import inline

ATTACKERS = {
    "nothing": "knows nothing of the defense",
    "scheme": "knows the scheme",
    "queries": "can query the model",
    "weights": "has the weights",
    "key": "knows everything",
}


@dataclass(frozen=True)
class Verdict:
    model: str
    setting: str
    headline: str
    sentences: list[str]
    warnings: list[str]


def verdicts(rows: Sequence[Row]) -> list[Verdict]:
    """One for each model, under the first setting that it was audited in."""
    audits = leading_audits(rows)
    found = []
    for clean in grouped(where(rows, attack=CLEAN), *SAME_MODEL):
        name = clean[0]["name"]
        if worst := next(filter(None, (where(audit, name=name) for audit in audits)), None):
            found.append(_audited(worst))
        else:
            sentences = [
                "No bounded attack was evaluated.",
                _clean_sentence(clean, "accuracy", "rejected"),
            ]
            found.append(Verdict(name, wording.setting(clean[0]), "not audited", sentences, []))
    return found


def _audited(worst: Sequence[Row]) -> Verdict:
    levels = [at_level for level in ATTACKERS if (at_level := where(worst, knows=level))]
    strongest = levels[-1]
    sentences = [
        f"of images get a wrong answer accepted when the attacker {_attacker(strongest)}.",
        _clean_sentence(strongest, "clean_accuracy", "clean_rejected"),
    ]
    if len(levels) > 1:
        sentences[0] += f" So do {_error(levels[0])} when the attacker {_attacker(levels[0])}."
    if strongest[0]["eps"] is None and strongest[0]["median_l2"] is not None:
        distance = inline(wording.figure(strongest, "median_l2", wording.length))
        sentences.append(f"The smallest change that wins has a median L2 of {distance}.")
    if matched := [r for r in twin_comparisons(worst) if not where(r, twin_matched=False)]:
        best = max(matched, key=lambda repeats: sum(r["key_gain"] for r in repeats) / len(repeats))
        sentences.append(
            f"At equal clean accuracy the key does best against an attacker who {_attacker(best)}, "
            f"where it buys {inline(gain(best))} points."
        )
    elif any(row["twin"] for row in worst):
        sentences.append("Its clean accuracy cannot be matched with its unkeyed twin's.")

    faults = {
        "A self-check failed": not all(row["reliable"] for row in worst),
        "Partial suite": any(row["partial"] for row in worst),
        "Not comparable": not worst[0]["comparable"],
    }
    return Verdict(
        worst[0]["name"],
        wording.setting(worst[0]),
        _error(strongest),
        sentences,
        [fault for fault, present in faults.items() if present],
    )


def _error(repeats: Sequence[Row]) -> str:
    return inline(wording.figure(repeats, "error", prefix=wording.marks(repeats)))


def _attacker(rows: Sequence[Row]) -> str:
    return ATTACKERS[rows[0]["knows"]]


def _clean_sentence(rows: Sequence[Row], *fields: str) -> str:
    accuracy, rejected = (inline(wording.figure(rows, field)) for field in fields)
    return f"On clean images it is right on {accuracy} and rejects {rejected}."
