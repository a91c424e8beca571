"""The report's conclusions, in sentences."""

from collections.abc import Sequence
from dataclasses import dataclass

from advkey.manifests.results import CLEAN, PROVEN
from advkey.reporting import wording
from advkey.reporting.cautions import seen_sentence
from advkey.reporting.details import gain, twin_comparisons
from advkey.reporting.overview import balanced_sentence, is_uneven, leading_audits, levels_shown
from advkey.reporting.proofs import proof_sentences
from advkey.reporting.rows import SAME_MODEL, SETTING, Row, grouped, spread, where
from advkey.reporting.text import inline
from advkey.threat import LEVELS

ATTACKERS = {
    "nothing": "knows nothing of the defense (transfer)",
    "scheme": "knows the scheme (transfer)",
    "queries": "can query the model (black-box)",
    "weights": "has the weights (white-box)",
    "key": "knows everything (white-box)",
}


@dataclass(frozen=True)
class Verdict:
    model: str
    setting: str
    cautions: list[str]  # they come before the headline
    headline: str
    sentences: list[str]
    warnings: list[str]


def verdicts(rows: Sequence[Row]) -> list[Verdict]:
    """One for each model, under the setting in which it does worst."""
    audits, found = leading_audits(rows), []
    models = grouped(where(rows, attack=CLEAN), *SAME_MODEL)
    settings = [[*filter(None, (where(a, name=own[0].name) for a in audits))] for own in models]
    chosen = [max(own, key=lambda worst: _rank(_highest(worst)), default=None) for own in settings]
    is_comparable = len(grouped((worst[0] for worst in chosen if worst), *SETTING)) < 2
    for clean, own, worst in zip(models, settings, chosen, strict=True):
        verdict = _audited(worst, len(own), is_comparable) if worst else _unaudited(clean)
        proven = where(rows, attack=PROVEN, name=clean[0].name)
        verdict.sentences.extend(proof_sentences(proven, rows))
        if not all(row.reliable for row in proven):
            verdict.warnings.append("An attack beat the proof, so something is broken")
        if is_uneven(clean[0]):
            verdict.sentences.append(balanced_sentence(clean, _highest(worst) if worst else []))
        if all(row.wrong_key_accuracy is not None for row in clean):
            accuracy = inline(wording.figure(clean, "wrong_key_accuracy"))
            verdict.sentences.append(f"Under a wrong key it is right on {accuracy}.")
        if clean[0].seen and (seen := seen_sentence(clean[0].seen)) not in verdict.cautions:
            verdict.sentences.append(seen)
        found.append(verdict)
    return found


def _rank(repeats: Sequence[Row]) -> tuple[object, ...]:
    """The higher error is the worse. The rest only settles ties, whatever the files' order."""
    row = repeats[0]
    tie = (row.level, row.run_samples, -(row.eps or 0), row.norm)
    return spread(repeats, "error")[0], *tie, row.selection


def _highest(worst: Sequence[Row]) -> list[Row]:
    return max(grouped(worst, "knows"), key=_rank)


def _unaudited(clean: Sequence[Row]) -> Verdict:
    sentences = ["No bounded attack was evaluated.", _clean_sentence(clean, "accuracy", "rejected")]
    setting = wording.setting(clean[0])
    return Verdict(clean[0].name, setting, _cautions(clean), "not audited", sentences, [])


def _audited(worst: Sequence[Row], settings: int, is_comparable: bool) -> Verdict:
    levels = [where(worst, knows=level) for level in levels_shown(worst)]
    strongest = max(levels, key=_rank)
    sentences = [
        f"when the attacker {_attacker(strongest)}.",
        f"Its robust accuracy is {inline(wording.figure(strongest, 'robust_accuracy'))}.",
        _clean_sentence(strongest, "clean_accuracy", "clean_rejected"),
    ]
    if levels[0] != strongest:
        sentences[0] += f" It is {_error(levels[0])} when the attacker {_attacker(levels[0])}."
    if strongest[0].eps is None and strongest[0].median_l2 is not None:
        distance = inline(wording.figure(strongest, "median_l2", wording.length))
        sentences.append(f"The smallest change that wins has a median L2 of {distance}.")
    if matched := [r for r in twin_comparisons(worst) if not where(r, key_gain=None)]:
        best = max(matched, key=lambda repeats: spread(repeats, "key_gain")[0] or 0)
        sentences.append(
            f"At equal clean accuracy the key does best against an attacker who {_attacker(best)}, "
            f"where it buys {inline(gain(best))} points."
        )
    elif where(worst, twin_same_attacks=False):
        sentences.append("Its unkeyed twin met other attacks, so the two do not compare.")
    elif any(row.twin for row in worst):
        sentences.append("Its clean accuracy cannot be matched with its unkeyed twin's.")

    faults = {
        "A self-check failed": not all(row.reliable for row in worst),
        "Partial audit": wording.may_be_worse(worst),
        "Not comparable": not is_comparable,
    }
    return Verdict(
        worst[0].name,
        wording.setting(worst[0]) + f" (the worst of {settings} settings)" * (settings > 1),
        _cautions([*strongest, *levels[0]]),
        f"{_error(strongest)} error",
        sentences,
        [fault for fault, present in faults.items() if present],
    )


def _cautions(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(sentence for row in rows for sentence in row.cautions))


def _error(repeats: Sequence[Row]) -> str:
    return inline(wording.figure(repeats, "error", marked=True))


def _attacker(rows: Sequence[Row]) -> str:
    return ATTACKERS[LEVELS[rows[0].level]]


def _clean_sentence(rows: Sequence[Row], *fields: str) -> str:
    accuracy, rejected = (inline(wording.figure(rows, field)) for field in fields)
    return f"On clean images it is right on {accuracy} and rejects {rejected}."
