"""An evaluation whose runs are told apart by the recipe's attack that made them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from advkey.errors import AdvkeyError
from advkey.reporting.evaluation import Evaluation
from advkey.schema import require, require_type
from advkey.store.artifact import Artifact
from advkey.store.manifest import vetting

LABEL = "recipe"  # its key in a kept file's details
_LISTS = ("runs", "findings")

Span = dict[str, tuple[int, int]]
_Name = TypeVar("_Name")


@dataclass(frozen=True)
class Label:
    """Which of a recipe's jobs a kept file holds."""

    subject: str
    attacks: dict[str, Span]

    @classmethod
    def of(cls, artifact: Artifact) -> "Label | None":
        if LABEL not in artifact.details:
            return None
        with vetting(artifact.path):
            require_type(artifact.details[LABEL], cls, LABEL, closed=True)
            label = cls(**artifact.details[LABEL])
            for span in label.attacks.values():
                is_whole = span.keys() == set(_LISTS)
                runs = len(artifact.details["runs"])
                require(
                    is_whole and 0 <= span["runs"][0] < span["runs"][1] <= runs, "it lacks a run"
                )
        return label


@dataclass(frozen=True, eq=False)
class Part:
    """One attack's share of an evaluation. Its column `run` counts from 0."""

    rows: pd.DataFrame
    runs: list[dict[str, Any]]
    findings: list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Record:
    artifact: Artifact
    unattacked: pd.DataFrame
    parts: dict[str, Part]

    @classmethod
    def of_run(cls, evaluation: Path, attacks: Mapping[str, Path]) -> "Record":
        """`attacks` are those that `evaluate` was given, in order, by their jobs' ids."""
        distinct = dict.fromkeys(attacks.values())
        by_path = spans({path: Artifact.open(path).details for path in distinct})
        by_job = {job: by_path[path] for job, path in attacks.items()}
        return cls._split(Artifact.open(evaluation, "evaluation"), by_job)

    @classmethod
    def of_kept(cls, artifact: Artifact) -> "Record":
        if (label := Label.of(artifact)) is None:
            raise AdvkeyError(f"{artifact.path} was not written by `advkey run --keep`.")
        return cls._split(artifact, label.attacks)

    @classmethod
    def _split(cls, artifact: Artifact, attacks: Mapping[str, Span]) -> "Record":
        rows, parts = artifact.rows(), {}
        run = rows["run"].to_numpy()
        for job, span in attacks.items():
            first, end = span["runs"]
            own = rows[(first <= run) & (run < end)]
            facts = {name: artifact.details[name][slice(*span[name])] for name in _LISTS}
            parts[job] = Part(own.assign(run=own["run"] - first), **facts)
        return cls(artifact, rows[run < 0], parts)

    def evaluation(self, jobs: Iterable[str]) -> Evaluation:
        """As if only these attacks had been judged."""
        frames: list[pd.DataFrame] = []
        runs: list[dict[str, Any]] = []
        findings = []
        for part in (self.parts[job] for job in jobs):
            frames.append(part.rows.assign(run=part.rows["run"] + len(runs)))
            runs += part.runs
            findings += part.findings
        about = self.artifact.details | {"runs": runs, "findings": findings}
        return Evaluation(pd.concat([self.unattacked, *frames], ignore_index=True), about)


def spans(attacks: Mapping[_Name, Mapping[str, Any]]) -> dict[_Name, Span]:
    """Where each attack's runs and findings lie, once they are all put end to end."""
    found, ends = {}, dict.fromkeys(_LISTS, 0)
    for attack, facts in attacks.items():
        starts, ends = ends, {name: ends[name] + len(facts[name]) for name in _LISTS}
        found[attack] = {name: (starts[name], ends[name]) for name in _LISTS}
    return found
