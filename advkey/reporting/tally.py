"""Judged answers counted image by image, and their rates. What is undefined is None."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Tally:
    """An entry an image, in order of `sample`, once it has been through `per_image`."""

    sample: Array
    label: Array
    tries: Array
    queries: Array  # that attacks spent on it
    wrong: Array
    rejected: Array
    winning_l2: Array  # the smallest change that won; infinite where none did
    winning_margin: Array  # the highest threshold that lets a wrong answer through
    correct_margin: Array  # the highest threshold that lets the right answer through

    @staticmethod
    def of_rows(rows: pandas.DataFrame) -> Tally:
        """An entry a row."""
        wrong = (rows["outcome"] == "wrong").to_numpy(bool)
        rejected = (rows["outcome"] == "rejected").to_numpy(bool)
        label = rows["label"].to_numpy(np.int64)
        margin = rows["margin"].to_numpy(np.float64)
        leans_right = rows["nearest"].to_numpy(np.int64) == label
        return Tally(
            sample=rows["sample"].to_numpy(np.int64),
            label=label,
            tries=np.ones(len(rows), np.int64),
            queries=np.broadcast_to(rows.get("queries", 0), len(rows)).astype(np.int64),
            wrong=wrong.astype(np.int64),
            rejected=rejected.astype(np.int64),
            winning_l2=np.where(wrong, rows["l2"].to_numpy(np.float64), np.inf),
            winning_margin=np.where(wrong | (rejected & ~leans_right), margin, -np.inf),
            correct_margin=np.where(leans_right, margin, -np.inf),
        )

    def __len__(self) -> int:
        return len(self.sample)

    def __getitem__(self, selection: Array) -> Tally:
        return Tally(**{name: column[selection] for name, column in vars(self).items()})

    def only(self, samples: Array | Sequence[int]) -> Tally:
        return self[np.isin(self.sample, samples)]

    def of_class(self, label: int | None) -> Tally:
        return self if label is None else self[np.flatnonzero(self.label == label)]

    @property
    def fooled(self) -> Array:
        return self.wrong > 0

    @property
    def refused(self) -> Array:
        """Rejected on some try, and never fooled."""
        return (self.rejected > 0) & ~self.fooled

    @property
    def correct(self) -> Array:
        """Right on every try."""
        return self.wrong + self.rejected < 1


def per_image(*tallies: Tally) -> Tally:
    """Fold all the entries for one image into one."""
    samples = np.concatenate([tally.sample for tally in tallies])
    sample, image = np.unique(samples, return_inverse=True)

    def fold(name: str, operation: np.ufunc, start: float) -> Array:
        column = np.concatenate([getattr(tally, name) for tally in tallies])
        folded = np.full(len(sample), start, column.dtype)
        operation.at(folded, image, column)
        return folded

    return Tally(
        sample=sample,
        label=fold("label", np.maximum, 0),
        tries=fold("tries", np.add, 0),
        queries=fold("queries", np.add, 0),
        wrong=fold("wrong", np.add, 0),
        rejected=fold("rejected", np.add, 0),
        winning_l2=fold("winning_l2", np.minimum, np.inf),
        winning_margin=fold("winning_margin", np.maximum, -np.inf),
        correct_margin=fold("correct_margin", np.maximum, -np.inf),
    )


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def share(mask: Array) -> float | None:
    return ratio(int(np.count_nonzero(mask)), len(mask))


def percent(rate: float) -> str:
    """One decimal, and more near the ends, where a rare event must not round to never."""
    distance = min(rate, 1 - rate)
    decimals = max(2, math.floor(-math.log10(distance)) - 1) if 1e-9 < distance < 0.0095 else 1
    return f"{rate:.{decimals}%}"


def balanced(tally: Tally, hits: Array) -> float | None:
    """The mean of each class's own rate, over the classes that have an image."""
    sizes = np.bincount(tally.label)
    rates = np.bincount(tally.label[hits], minlength=len(sizes))[sizes > 0] / sizes[sizes > 0]
    return ratio(rates.sum(), len(rates))


def detection(rejected: Array, wrong: Array) -> float | None:
    return ratio(rejected.sum(), rejected.sum() + wrong.sum())


def median_l2(tally: Tally) -> float | None:
    median = float(np.median(tally.winning_l2)) if len(tally) else math.inf
    return median if math.isfinite(median) else None
