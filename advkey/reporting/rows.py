"""The rows of figures that every format is made from, and ways to pick among them."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter

import numpy as np

from advkey.manifests.records import EvaluationDetails, FlatSettings
from advkey.manifests.results import CLEAN
from advkey.schema import JsonObject
from advkey.threat import LEVELS, NORMS, ThreatModel

WORST = "worst"
# Rows compare when they agree on these; the values are what a reader is told.
SETTING = {"dataset_digest": "data", "norm": "norm", "eps": "ε", "selection": "images"}
# Rows that agree on these differ only in seed or key.
SAME_MODEL = ("setup", "members")
ONE_MODEL = ("model", "members", "key_fingerprint")
SAME_FIGURE = (
    *SAME_MODEL,
    *SETTING,
    "class_name",
    "attack",
    "knows",
    "samples",
    "queries",
    "parameters",
    "assumptions",
)


@dataclass(frozen=True)
class CurvePoint:
    threshold: float
    accuracy: float
    error: float
    lower_bound: bool


@dataclass(frozen=True)
class Confused:
    class_name: str
    answer: str | None
    images: int


@dataclass(kw_only=True)
class Row:
    """A model under one attack, or its worst case at a level. The fields are those of the JSON."""

    model: str
    dataset: str
    defense: str
    unkeyed: bool
    members: int
    seed: int | None
    key_fingerprint: str | None
    network: str
    setup: str
    dataset_digest: str
    class_name: str | None = None
    attack: str = CLEAN
    knows: str | None = None
    norm: str | None = None
    eps: float | None = None
    samples: int = 0
    run_samples: int | None = None
    selection: str | None = None
    tries: int = 0
    queries: int | None = None
    accuracy: float | None = None
    rejected: float | None = None
    error: float = 0.0
    error_low: float = 0.0
    error_high: float = 1.0
    mean_error: float | None = None
    detection: float | None = None
    median_l2: float | None = None
    still_accepted: float | None = None
    clean_accuracy: float | None = None
    clean_rejected: float | None = None
    reliable: bool = True
    failed_checks: Sequence[str] = ()
    partial: bool = False
    comparable: bool = True
    differs_in: Sequence[str] = ()
    repeats: int = 1
    repeats_error: float = 0.0
    repeats_deviation: float | None = None
    twin: str | None = None
    twin_matched: bool | None = None
    twin_reliable: bool | None = None
    twin_partial: bool | None = None
    lowered: str | None = None
    keyed_accuracy: float | None = None
    twin_accuracy: float | None = None
    keyed_error: float | None = None
    twin_error: float | None = None
    key_gain: float | None = None
    curve: Sequence[CurvePoint] | None = None
    name: str = ""
    settings: FlatSettings | None = None
    cautions: Sequence[str] = ()
    balanced_accuracy: float | None = None
    balanced_error: float | None = None
    classes: int = 0
    confusion: Sequence[Confused] | None = None
    seen: float | None = None
    wrong_key_accuracy: float | None = None
    surrogate_accuracy: float | None = None
    twin_same_attacks: bool | None = None
    twin_cautions: Sequence[str] | None = None
    parameters: str | None = None
    draws: int = 1
    certified_accuracy: float | None = None
    assumptions: str | None = None
    bounds: Sequence[tuple[float, float]] | None = None  # against ε
    robust_accuracy: float | None = None
    about: EvaluationDetails  # this alone is not written out

    @property
    def level(self) -> int:
        return LEVELS.index(self.knows or LEVELS[0])

    @property
    def budget(self) -> ThreatModel:
        return ThreatModel.from_json(self.norm or NORMS[0], self.eps)

    def as_json(self) -> JsonObject:
        return {
            each.name.removesuffix("_name"): _plain(getattr(self, each.name))
            for each in fields(self)[:-1]
        }


def where(rows: Iterable[Row], **values: object) -> list[Row]:
    return [
        row for row in rows if all(getattr(row, name) == value for name, value in values.items())
    ]


def grouped(rows: Iterable[Row], *names: str) -> list[list[Row]]:
    """Rows that agree on these fields, in order of first appearance."""
    groups: dict[object, list[Row]] = {}
    key = attrgetter(*names)
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return list(groups.values())


def spread(rows: Iterable[Row], figure: str) -> tuple[float | None, float | None]:
    """The mean and sample deviation of a figure, where it is defined."""
    values = [value for value in map(attrgetter(figure), rows) if value is not None]
    return (
        statistics.fmean(values) if values else None,
        float(np.std(values, ddof=1)) if len(values) > 1 else None,
    )


def _plain(value: object) -> object:
    if isinstance(value, Confused | CurvePoint):
        return {name.removesuffix("_name"): inner for name, inner in vars(value).items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
