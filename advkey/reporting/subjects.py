"""Gather what all the evaluations say about each model."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from advkey.attacks.levels import LEVELS
from advkey.reporting.evaluation import Evaluation
from advkey.reporting.tally import Tally, per_image

CLEAN = "none"
WRONG_KEY = "wrong-key"  # clean images again, under a key that is not the model's


class Threat(NamedTuple):
    """What attacks must share for one worst case to take them in."""

    norm: str
    eps: float | None
    samples: int
    selection: str  # a digest of which images those are


@dataclass(frozen=True)
class Run:
    attack: str
    knows: str
    threat: Threat
    probe: list[int] | None
    partial: bool
    queries: int | None  # the budget for an image
    tally: Tally
    quick: bool | None = None  # format 2 did not record these three
    surrogate_accuracy: float | None = None
    other_model: bool = False

    @cached_property
    def unbiased(self) -> Tally:
        """Beyond its probe, a run in a cascade saw only the images that others failed on."""
        return self.tally if self.probe is None else self.tally.only(self.probe)


@dataclass(eq=False)
class Subject:
    """One model with one number of members."""

    about: dict[str, Any]
    confusion: list[tuple[int, int, int]]  # of clean images: a label, an answer or −1, and a count
    unattacked: dict[str, Tally] = field(default_factory=dict)
    runs: dict[Hashable, Run] = field(default_factory=dict)
    findings: list[dict[str, Any]] = field(default_factory=list)

    @property
    def clean(self) -> Tally:
        return self.unattacked[CLEAN]

    def runs_at(self, threat: Threat, knows: str) -> list[Run]:
        levels = self._counting_at(knows)
        return [run for run in self.runs.values() if run.threat == threat and run.knows in levels]

    def met_the_same(self, twin: "Subject", threat: Threat, knows: str) -> bool:
        """Whether the same attacks, with the same effort, lie behind both models' worst cases."""

        def attacks(subject: Subject, level: str) -> Counter[tuple[object, ...]]:
            own = (run for run in subject.runs_at(threat, level) if run.knows == level)
            return Counter((r.attack, r.partial, r.quick, r.queries, r.other_model) for r in own)

        def audits(subject: Subject, level: str) -> set[bool | None]:
            return {run.partial if run.probe else None for run in subject.runs_at(threat, level)}

        def agree(level: str) -> bool:
            if level != "weights" or attacks(twin, level):
                return attacks(self, level) == attacks(twin, level)
            # A keyless model's audit at `key` stands for its audit at `weights`.
            if not attacks(self, level):
                return True
            return None not in audits(self, level) and audits(self, level) == audits(twin, level)

        return all(map(agree, LEVELS[: LEVELS.index(knows) + 1]))

    def _counting_at(self, knows: str) -> set[str]:
        """Whoever has the weights of a keyless model knows all that there is to know."""
        return {knows, "key"} if knows == "weights" and self.about.get("keyless") else {knows}

    def is_partial(self, threat: Threat, knows: str) -> bool:
        """Short of the key, a level's own attacks may lose to a lower level's, so all must run."""
        if "key" in self._counting_at(knows) and self.runs_at(threat, "key"):
            knows = "key"
        needed = [knows] if knows == "key" else LEVELS[: LEVELS.index(knows) + 1]
        return any(all(run.partial for run in self.runs_at(threat, level)) for level in needed)

    def failed_checks(self, threat: Threat, knows: str) -> list[str]:
        """A finding that names no norm or no ε casts doubt on all of them."""
        failures = (
            f"{finding['check']}: {finding['detail']}"
            for finding in self.findings
            if not finding["passed"]
            and self._counting_at(knows).intersection(finding["knows"])
            and finding["norm"] in (None, threat.norm)
            and _budget(finding["eps"]) in (None, threat.eps)
        )
        return list(dict.fromkeys(failures))

    @cached_property
    def worst_cases(self) -> dict[tuple[Threat, str], Tally]:
        """For each threat and audited level, every try at that level or a lower one."""
        cases = {}
        for threat in dict.fromkeys(run.threat for run in self.runs.values()):
            attacked = [run.tally.sample for run in self.runs.values() if run.threat == threat]
            clean = self.clean.only(np.concatenate(attacked))
            # An attacker can always submit the image as it is, but that is not a try.
            worst = replace(
                clean,
                tries=np.zeros_like(clean.tries),
                winning_l2=np.where(clean.fooled, 0.0, np.inf),
            )
            counted: set[int] = set()
            for knows in LEVELS:
                if runs := self.runs_at(threat, knows):
                    new = (run.tally for run in runs if id(run) not in counted)
                    worst = cases[threat, knows] = per_image(worst, *new)
                    counted.update(map(id, runs))
        return cases


def gather(evaluations: Iterable[Evaluation]) -> list[Subject]:
    subjects: dict[tuple[str, int], Subject] = {}
    for evaluation in evaluations:
        about = evaluation.about
        if (name := (about["model"], about["members"])) not in subjects:
            subjects[name] = Subject(about, _confusion(evaluation))
        _add(subjects[name], evaluation)
    return list(subjects.values())


def _confusion(evaluation: Evaluation) -> list[tuple[int, int, int]]:
    clean = evaluation.rows[evaluation.rows["attack"] == CLEAN]
    pairs, counts = np.unique(clean[["label", "prediction"]], axis=0, return_counts=True)
    return [(*pair, count) for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True)]


def _add(subject: Subject, evaluation: Evaluation) -> None:
    rows = evaluation.rows
    answers = Tally.of_rows(rows)
    run_index = rows["run"].to_numpy()
    for name in dict.fromkeys([CLEAN, *rows["attack"][run_index < 0].unique()]):
        if name not in subject.unattacked:
            subject.unattacked[name] = per_image(answers[(rows["attack"] == name).to_numpy(bool)])

    evidence = [
        rows[name].to_numpy() for name in ("sample", "target", "prediction", "margin", "l2")
    ]
    for index, facts in enumerate(evaluation.about["runs"]):
        own = np.flatnonzero(run_index == index)
        threat = Threat(facts["norm"], _budget(facts["eps"]), facts["samples"], facts["selection"])
        attack, knows = facts["attack"], facts["knows"]
        # The same run can arrive in several files, and must not count as more tries.
        identity = (attack, knows, threat, *(column[own].tobytes() for column in evidence))
        if identity not in subject.runs or subject.runs[identity].partial:
            subject.runs[identity] = Run(
                attack,
                knows,
                threat,
                facts["probe"],
                facts["partial"],
                facts["queries"],
                per_image(answers[own]),
                facts.get("quick"),
                facts.get("surrogate_accuracy"),
                facts.get("other_model", False),
            )
    subject.findings += evaluation.about["findings"]


def _budget(eps: float | None) -> float | None:
    return None if eps is None or math.isinf(eps) else float(eps)
