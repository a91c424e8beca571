"""The rows of figures that every format is made from."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from advkey.reporting import cautions, naming, rates, thresholds
from advkey.reporting.evaluation import Evaluation
from advkey.reporting.subjects import WRONG_KEY, Subject, Threat, gather

Row = dict[str, Any]

WORST = "worst"
MODEL_FIELDS = (
    *("model", "dataset", "defense", "unkeyed", "members", "seed", "key_fingerprint"),
    *("network", "setup", "dataset_digest"),
)
FIELDS = (
    *MODEL_FIELDS,
    *("class", "attack", "knows", "norm", "eps", "samples", "run_samples", "selection"),
    *("tries", "queries"),
    *("accuracy", "rejected", "error", "error_low", "error_high", "mean_error", "detection"),
    *("median_l2", "still_accepted", "clean_accuracy", "clean_rejected"),
    *("reliable", "failed_checks", "partial", "comparable", "differs_in"),
    *("repeats", "repeats_error", "repeats_deviation"),
    *("twin", "twin_matched", "twin_reliable", "twin_partial", "lowered"),
    *("keyed_accuracy", "twin_accuracy", "keyed_error", "twin_error", "key_gain", "curve"),
    *("name", "settings"),
    *("cautions", "balanced_accuracy", "balanced_error", "classes", "confusion", "seen"),
    *("wrong_key_accuracy", "surrogate_accuracy", "twin_same_attacks", "twin_cautions"),
)
# Rows compare when they agree on these; the values are what a reader is told.
SETTING = {"dataset_digest": "data", "norm": "norm", "eps": "ε", "selection": "images"}
# Rows that agree on these differ only in seed or key.
SAME_MODEL = ("setup", "members")
SAME_FIGURE = (*SAME_MODEL, *SETTING, "class", "attack", "knows", "samples", "queries")


def summarise(evaluations: Iterable[Evaluation], by_class: bool = False) -> list[Row]:
    """For each model: its clean and harmless rows, its worst cases, and its single attacks."""
    subjects = gather(evaluations)
    rows = []
    for subject in subjects:
        classes = dict(enumerate(subject.about["classes"])) if by_class else {}
        about_model, wrong_key = [*cautions.about_model(subject)], subject.unattacked.get(WRONG_KEY)
        for label, name in [(None, None), *classes.items()]:
            clean = subject.clean.of_class(label)
            shared = {
                **dict.fromkeys(FIELDS),
                **{field: subject.about[field] for field in MODEL_FIELDS},
                "settings": subject.about.get("settings"),  # 0.1.0 did not record them
                "class": name,
                "clean_accuracy": rates.share(clean.correct),
                "clean_rejected": rates.share(clean.refused),
                "wrong_key_accuracy": wrong_key and rates.share(wrong_key.of_class(label).correct),
                "seen": cautions.seen(subject),
            }
            figures = (
                *_unattacked(subject, label),
                *_worst_cases(subject, label, subjects),
                *_single_attacks(subject, label),
            )
            rows += [
                shared | row | {"cautions": [*about_model, *row.get("cautions", ())]}
                for row in figures
                if row["samples"]
            ]
    _flag_incomparable(rows)
    _add_repeats(rows)
    return named(rows)


def named(rows: Sequence[Row]) -> list[Row]:
    """Give each row a `name` for its model, as short as will tell it from the others."""
    models = [group[0] for group in grouped(rows, *SAME_MODEL)]
    setups = ((model["setup"], model["members"]) for model in models)
    names = dict(zip(setups, naming.names(models), strict=True))
    return [row | {"name": names[row["setup"], row["members"]]} for row in rows]


def grouped(rows: Iterable[Row], *fields: str) -> list[list[Row]]:
    """Rows that agree on `fields`, in order of first appearance."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[field] for field in fields), []).append(row)
    return list(groups.values())


def spread(rows: Iterable[Row], field: str) -> tuple[float | None, float | None]:
    """The mean and sample deviation of a figure, where it is defined."""
    values = [row[field] for row in rows if row[field] is not None]
    return (
        statistics.fmean(values) if values else None,
        float(np.std(values, ddof=1)) if len(values) > 1 else None,
    )


def _unattacked(subject: Subject, label: int | None) -> Iterator[Row]:
    accepted = subject.clean.sample[~subject.clean.refused]
    for name, whole in subject.unattacked.items():
        tally = whole.of_class(label)
        row: Row = {"attack": name, "reliable": True, "failed_checks": [], "partial": False}
        if whole is subject.clean:
            row["confusion"] = _confusion(subject) if label is None else None
        elif name != WRONG_KEY:
            row["still_accepted"] = rates.share(~tally.only(accepted).refused)
        yield (
            row
            | rates.image_rates(tally)
            | {"detection": rates.detection(tally.rejected, tally.wrong)}
        )


def _confusion(subject: Subject) -> list[Row]:
    classes = subject.about["classes"]
    return [
        {"class": classes[label], "answer": classes[answer] if answer >= 0 else None, "images": n}
        for label, answer, n in subject.confusion
    ]


def _worst_cases(subject: Subject, label: int | None, subjects: list[Subject]) -> Iterator[Row]:
    for (threat, knows), whole in subject.worst_cases.items():
        tally = whole.of_class(label)
        row = {
            **_conditions(subject, threat, knows),
            **rates.image_rates(tally),
            "attack": WORST,
            "partial": subject.is_partial(threat, knows),
            "cautions": [*cautions.about_attacks(subject, threat, knows)],
            "surrogate_accuracy": cautions.surrogate_accuracy(subject, threat, knows),
            "queries": max(run.queries or 0 for run in subject.runs_at(threat, knows)) or None,
            # By image, since a cascade gives the hardest images the most rows.
            "detection": rates.detection(tally.refused, tally.fooled),
            "median_l2": rates.median_l2(tally),
        }
        if label is None:
            row["curve"] = thresholds.curve(subject, threat, knows)
            if twin := _twin(subject, threat, knows, subjects):
                row |= thresholds.against_twin(subject, twin, threat, knows)
                doubts = (*cautions.about_model(twin), *cautions.about_attacks(twin, threat, knows))
                row["twin_cautions"] = list(doubts)
        yield row


def _single_attacks(subject: Subject, label: int | None) -> Iterator[Row]:
    for run in subject.runs.values():
        tally = run.unbiased.of_class(label)
        yield {
            **_conditions(subject, run.threat, run.knows),
            **rates.image_rates(tally),
            "attack": run.attack,
            "partial": run.partial,
            "surrogate_accuracy": run.surrogate_accuracy,
            "queries": run.queries,
            "mean_error": rates.ratio(tally.wrong.sum(), tally.tries.sum()),
            "detection": rates.detection(tally.rejected, tally.wrong),
            "median_l2": rates.median_l2(tally),
        }


def _conditions(subject: Subject, threat: Threat, knows: str) -> Row:
    failed_checks = subject.failed_checks(threat, knows)
    return {
        "knows": knows,
        "norm": threat.norm,
        "eps": threat.eps,
        "run_samples": threat.samples,
        "selection": threat.selection,
        "reliable": not failed_checks,
        "failed_checks": failed_checks,
    }


def _twin(keyed: Subject, threat: Threat, knows: str, subjects: list[Subject]) -> Subject | None:
    """An unkeyed twin audited at this level; among several, the one that compares best."""
    twins = [
        other
        for other in subjects
        if other.about["unkeyed"]
        and not keyed.about["unkeyed"]
        and all(other.about[f] == keyed.about[f] for f in ("family", "members", "dataset_digest"))
        and (threat, knows) in other.worst_cases
    ]

    def likeness(twin: Subject) -> tuple[bool, bool]:
        return keyed.met_the_same(twin, threat, knows), twin.about["seed"] == keyed.about["seed"]

    return max(twins, key=likeness, default=None)


def _flag_incomparable(rows: list[Row]) -> None:
    """Hold each row against the setting that most models share, a bounded one if there is one."""
    audits = [group[0] for group in grouped(rows, "model", "members", *SETTING)]
    shared_by = Counter(tuple(row[field] for field in SETTING) for row in audits)
    reference = max(
        audits,
        key=lambda row: (
            row["eps"] is not None,
            row["knows"] is not None,
            shared_by[tuple(row[field] for field in SETTING)],
        ),
        default={},
    )
    for row in rows:
        fields = SETTING if row["knows"] else ["dataset_digest"]
        row["differs_in"] = [SETTING[field] for field in fields if row[field] != reference[field]]
        row["comparable"] = not row["differs_in"]


def _add_repeats(rows: list[Row]) -> None:
    for repeats in grouped(rows, *SAME_FIGURE):
        mean, deviation = spread(repeats, "error")
        for row in repeats:
            row.update(repeats=len(repeats), repeats_error=mean, repeats_deviation=deviation)
