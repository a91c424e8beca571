"""From the judged answers of each model to its rows of figures."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter

import numpy as np

from advkey.intervals import wilson, within_tries
from advkey.manifests.results import CLEAN, PROVEN, WRONG_KEY
from advkey.reporting import cautions, naming, thresholds
from advkey.reporting.results import (
    AttackSetting,
    Evaluation,
    ModelResults,
    gather,
    spelt_parameters,
)
from advkey.reporting.rows import (
    ONE_MODEL,
    SAME_FIGURE,
    SAME_MODEL,
    SETTING,
    WORST,
    Confused,
    Row,
    grouped,
    spread,
)
from advkey.reporting.tally import Tally, balanced, detection, median_l2, ratio, share

_OF_THE_MODEL = (
    *("model", "dataset", "defense", "unkeyed", "members", "seed", "key_fingerprint"),
    *("network", "setup", "dataset_digest", "settings"),
)


def summarise(evaluations: Iterable[Evaluation], by_class: bool = False) -> list[Row]:
    """For each model: its clean and corrupted rows, its worst cases, and its single attacks."""
    models = gather(evaluations)
    rows: list[Row] = []
    for model in models:
        classes = dict(enumerate(model.about.classes)) if by_class else {}
        for label in [None, *classes]:
            shared = _shared(model, label)
            figures = (
                *_unattacked(shared, model, label),
                *_worst_cases(shared, model, label, models),
                *_single_attacks(shared, model, label),
                *_proven(shared, model, label),
            )
            rows += [row for row in figures if row.samples]
    _flag_incomparable(rows)
    for repeats in grouped(rows, *SAME_FIGURE):
        mean, deviation = spread(repeats, "error")
        for row in repeats:
            row.repeats, row.repeats_error, row.repeats_deviation = (
                len(repeats),
                mean or 0.0,
                deviation,
            )
    by_model = grouped(rows, *SAME_MODEL)
    for own, name in zip(by_model, naming.names([own[0].about for own in by_model]), strict=True):
        for row in own:
            row.name = name
    return rows


def _shared(model: ModelResults, label: int | None) -> Row:
    about, clean, wrong_key = (
        model.about,
        model.clean.of_class(label),
        model.unattacked.get(WRONG_KEY),
    )
    return Row(
        about=about,
        **{name: getattr(about, name) for name in _OF_THE_MODEL},
        class_name=None if label is None else about.classes[label],
        clean_accuracy=share(clean.correct),
        clean_rejected=share(clean.refused),
        wrong_key_accuracy=share(wrong_key.of_class(label).correct) if wrong_key else None,
        seen=cautions.seen(model),
        cautions=[*cautions.about_model(model)],
    )


def _with_rates(row: Row, tally: Tally) -> Row:
    """Each image counts once, so accuracy, rejected and error sum to one."""
    low, high = wilson(int(tally.fooled.sum()), len(tally))
    return replace(
        row,
        samples=len(tally),
        tries=int(tally.tries.max(initial=0)),
        accuracy=share(tally.correct),
        rejected=share(tally.refused),
        error=share(tally.fooled) or 0.0,
        error_low=low,
        error_high=high,
        detection=detection(tally.rejected, tally.wrong),
        classes=len(np.unique(tally.label)),
        balanced_accuracy=balanced(tally, tally.correct),
        balanced_error=balanced(tally, tally.fooled),
    )


def _unattacked(shared: Row, model: ModelResults, label: int | None) -> Iterator[Row]:
    accepted, classes = model.clean.sample[~model.clean.refused], model.about.classes
    for name, whole in model.unattacked.items():
        tally = whole.of_class(label)
        row = _with_rates(replace(shared, attack=name), tally)
        if whole is model.clean and label is None:
            row.confusion = [
                Confused(classes[true], classes[answer] if answer >= 0 else None, images)
                for true, answer, images in model.confusion
            ]
        elif name not in (CLEAN, WRONG_KEY):
            row.still_accepted = share(~tally.only(accepted).refused)
        yield row


def _worst_cases(
    shared: Row, model: ModelResults, label: int | None, models: list[ModelResults]
) -> Iterator[Row]:
    for (setting, knows), whole in model.worst_cases.items():
        tally = whole.of_class(label)
        row = replace(
            _attacked(shared, model, setting, knows, tally),
            attack=WORST,
            partial=model.is_partial(setting, knows),
            cautions=[*shared.cautions, *cautions.about_attacks(model, setting, knows)],
            surrogate_accuracy=cautions.surrogate_accuracy(model, setting, knows),
            queries=max(run.queries or 0 for run in model.runs_at(setting, knows)) or None,
            # By image, since a cascade gives the hardest images the most rows.
            detection=detection(tally.refused, tally.fooled),
        )
        if label is None:
            row.curve = thresholds.curve(model, setting, knows)
            if twin := _twin(model, setting, knows, models):
                row = thresholds.against_twin(row, model, twin, setting, knows)
                row.twin_cautions = [
                    *cautions.about_model(twin),
                    *cautions.about_attacks(twin, setting, knows),
                ]
        yield row


def _single_attacks(shared: Row, model: ModelResults, label: int | None) -> Iterator[Row]:
    for run, whole in model.attacks.values():
        # Beyond its probe, a run in a cascade saw only the images that others failed on.
        tally = (whole if run.probe is None else whole.only(run.probe)).of_class(label)
        yield replace(
            _attacked(shared, model, AttackSetting.of(run), run.knows, tally),
            attack=run.attack,
            partial=run.partial,
            surrogate_accuracy=run.surrogate_accuracy,
            queries=run.queries,
            parameters=spelt_parameters(run),
            mean_error=ratio(tally.wrong.sum(), tally.tries.sum()),
        )


def _proven(shared: Row, model: ModelResults, label: int | None) -> Iterator[Row]:
    for proof, images, chances in model.proofs:
        own = chances if label is None else chances[images.label == label]
        for knows, level in proof.levels.items():
            expected = float(within_tries(own, level.tries).sum())
            low, high = wilson(expected, len(own))
            setting = AttackSetting(proof.norm, proof.eps, len(images), proof.selection)
            failed = [
                why for why in model.failed_checks(setting, knows) if why.startswith("proof:")
            ]
            yield replace(
                shared,
                attack=PROVEN,
                knows=knows,
                norm=proof.norm,
                eps=proof.eps,
                samples=len(own),
                run_samples=len(images),
                selection=proof.selection,
                tries=int(level.tries),
                error=ratio(expected, len(own)) or 0.0,
                error_low=low,
                error_high=high,
                classes=len(np.unique(images.of_class(label).label)),
                reliable=not failed,
                failed_checks=failed,
                certified_accuracy=proof.certified_accuracy if label is None else None,
                assumptions=proof.assumptions,
                bounds=level.curve if label is None else None,
            )


def _attacked(
    shared: Row, model: ModelResults, setting: AttackSetting, knows: str, tally: Tally
) -> Row:
    failed_checks = model.failed_checks(setting, knows)
    return replace(
        _with_rates(shared, tally),
        knows=knows,
        norm=setting.norm,
        eps=setting.eps,
        run_samples=setting.samples,
        selection=setting.selection,
        reliable=not failed_checks,
        failed_checks=failed_checks,
        median_l2=median_l2(tally),
        # An attack does not aim at a rejection, so only those of clean images count against it.
        robust_accuracy=share(model.clean.only(tally.sample).correct & ~tally.fooled),
        draws=model.about.draws,
    )


def _twin(
    keyed: ModelResults, setting: AttackSetting, knows: str, models: list[ModelResults]
) -> ModelResults | None:
    """An unkeyed twin audited at this level; among several, the one that compares best."""
    kinship = attrgetter("family", "members", "dataset_digest")
    twins = [
        other
        for other in models
        if other.about.unkeyed
        and not keyed.about.unkeyed
        and kinship(other.about) == kinship(keyed.about)
        and (setting, knows) in other.worst_cases
    ]

    def likeness(twin: ModelResults) -> tuple[bool, bool]:
        return keyed.met_the_same(twin, setting, knows), twin.about.seed == keyed.about.seed

    return max(twins, key=likeness, default=None)


def _flag_incomparable(rows: list[Row]) -> None:
    """Hold each row against the setting that most models share, a bounded one if there is one."""
    audits, setting_of = (
        [group[0] for group in grouped(rows, *ONE_MODEL, *SETTING)],
        attrgetter(*SETTING),
    )
    shared_by = Counter(map(setting_of, audits))
    reference = max(
        audits,
        key=lambda row: (row.eps is not None, row.knows is not None, shared_by[setting_of(row)]),
        default=None,
    )
    for row in rows:
        names = SETTING if row.knows else ["dataset_digest"]
        row.differs_in = [
            SETTING[name] for name in names if getattr(row, name) != getattr(reference, name)
        ]
        row.comparable = not row.differs_in
