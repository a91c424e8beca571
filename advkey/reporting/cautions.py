"""Facts that make a low error mean less than it seems to, each as a sentence."""

import math
from collections.abc import Iterator

import numpy as np

from advkey.reporting.results import AttackSetting, ModelResults
from advkey.reporting.tally import Array, Tally, percent, share

WORST_CLASS = "its worst class is far from the mean"

_MOST_SEEN = 0.01
_FAR_FROM_THE_MEAN = 0.2
_CHANCE = 0.05
_FAR_LESS_ACCURATE = 0.1


def about_model(model: ModelResults) -> Iterator[str]:
    """What its clean images show."""
    clean, classes = model.clean, model.about.classes
    counts = np.bincount(clean.label, minlength=len(classes))
    accuracy, rejected = share(clean.correct) or 0.0, share(clean.refused) or 0.0
    if rejected > 0.5:
        yield f"It rejects {percent(rejected)} of clean images, and a rejection is never an error."
    elif clean.correct.sum() <= counts.max():
        yield (
            f"It is right on {percent(accuracy)} of clean images, which is no better than always "
            f"answering '{classes[counts.argmax()]}'."
        )
    if worst := _outlier(clean, ~clean.correct):
        label, missed, images = worst
        right = f"{images - missed:,} of {images:,}"
        yield f"It is right on only {right} clean '{classes[label]}' images."
    if len(absent := np.flatnonzero(counts == 0)):
        yield f"{len(absent):,} class(es) have no test image, such as '{classes[absent[0]]}'."
    if (rate := seen(model) or 0) >= _MOST_SEEN:
        yield seen_sentence(rate)


def about_attacks(model: ModelResults, setting: AttackSetting, knows: str) -> Iterator[str]:
    """What the worst case at one level hides."""
    worst = model.worst_cases[setting, knows]
    if outlier := _outlier(worst, worst.fooled):
        label, fooled, images = outlier
        yield (
            f"At the level {knows}, {WORST_CLASS}: {fooled:,} of {images:,} "
            f"'{model.about.classes[label]}' images got a wrong answer accepted."
        )
    if worst.fooled.all():
        return
    if all(run.other_model for run in model.runs_at(setting, knows)):
        yield f"The attack at the level {knows} was made for another model."
    surrogate = surrogate_accuracy(model, setting, knows)
    own = share(np.isfinite(model.clean.correct_margin)) or 0.0
    if surrogate is not None and surrogate < own - _FAR_LESS_ACCURATE:
        yield (
            f"At the level {knows}, the attacker's surrogate is right on {percent(surrogate)} of "
            f"images and the model on {percent(own)}, if both must answer. A better surrogate may "
            "find more."
        )


def surrogate_accuracy(model: ModelResults, setting: AttackSetting, knows: str) -> float | None:
    """Of the best that this level's attacks used. None if any searched on the model itself."""
    runs = model.runs_at(setting, knows)
    runs = [run for run in runs if not run.other_model] or runs
    found = [run.surrogate_accuracy for run in runs if run.surrogate_accuracy is not None]
    return None if any(run.knows == "key" for run in runs) else max(found, default=None)


def seen(model: ModelResults) -> float | None:
    """The share of test images with a copy among the training images, if that was searched."""
    count = model.about.seen
    return None if count is None else min(1.0, count / len(model.clean))


def seen_sentence(rate: float) -> str:
    return f"{percent(rate)} of its test images have a copy or near copy among its training images."


def _outlier(tally: Tally, failed: Array) -> tuple[int, int, int] | None:
    """The label, failures and size of a class that fails far more than chance would explain."""
    sizes = np.bincount(tally.label)
    failures, mean = np.bincount(tally.label[failed], minlength=len(sizes)), failed.mean()
    rates = failures / sizes.clip(min=1)
    for label in map(int, np.argsort(-rates, kind="stable")):
        if rates[label] < mean + _FAR_FROM_THE_MEAN:
            break
        # Chernoff's bound on the chance of so many, in any of the classes.
        chance = math.exp(-sizes[label] * _divergence(rates[label], mean))
        if chance * np.count_nonzero(sizes) < _CHANCE:
            return label, int(failures[label]), int(sizes[label])
    return None


def _divergence(rate: float, mean: float) -> float:
    return sum(p * math.log(p / q) for p, q in ((rate, mean), (1 - rate, 1 - mean)) if p)
