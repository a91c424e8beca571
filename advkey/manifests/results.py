"""The files that `attack` and `evaluate` write."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from advkey.data.limits import MAX_IMAGES
from advkey.manifests.migrate import upgraded_evaluation
from advkey.manifests.records import AttackDetails, AttackSettings, DataInfo, EvaluationDetails
from advkey.schema import require
from advkey.store.artifact import Artifact, require_array, require_within
from advkey.store.manifest import Manifest, vetting
from advkey.threat import LEVELS, NORMS

CLEAN = "none"
WRONG_KEY = "wrong-key"  # clean images again, under a key that is not the model's
PROVEN = "proven"
EXTERNAL_PREFIX = "external:"
TRAINED_MEMBERS = "trained_members"  # among an evaluation's settings

_OUTCOMES = ("correct", "wrong", "rejected")


@dataclass(frozen=True)
class AttackFile(Artifact):
    KIND, MADE_BY, INPUTS = "attack", "attack", ("dataset", "model")

    settings: AttackSettings
    details: AttackDetails

    def columns_for(self, data: DataInfo) -> dict[str, Any]:
        """Its tensors, if its images could have come from this test split."""
        with vetting(self.path):
            require_array(self.layout(), "images", "uint8", None, *data.shape)
            columns = self.tensors()
            indices = {name: columns[name].numpy() for name in ("sample", "target")}
            require_within(indices, "sample", 0, data.counts.test)
            require_within(indices, "target", -1, len(data.classes))
        return columns

    def _check_header(self) -> None:
        _check_runs(self.details)
        layout = self.layout()
        (rows,) = require_array(layout, "sample", "int64", None)
        require_array(layout, "images", "uint8", rows, None, None, None)
        for name in ("run", "target", "queries"):
            require_array(layout, name, "int64", rows)
        require(all(shape[:1] == (rows,) for _, shape in layout.values()), "its rows are uneven")

    def _check_contents(self, contents: Any) -> None:
        require_within(contents, "run", 0, len(self.details.runs))
        require_within(contents, "sample", 0, MAX_IMAGES)


@dataclass(frozen=True)
class EvaluationFile(Artifact):
    KIND, MADE_BY = "evaluation", "evaluate"

    details: EvaluationDetails

    @classmethod
    def _typed(cls, path: Path, manifest: Manifest) -> Self:
        file = super()._typed(path, manifest)
        return replace(file, details=upgraded_evaluation(file.details, manifest.format))

    def _check_header(self) -> None:
        _check_runs(self.details)
        if proof := self.details.proof:
            require(
                proof.norm in NORMS and set(proof.levels) <= set(LEVELS),
                "a level or norm is unknown",
            )
        for spans in self.details.recipe.attacks.values() if self.details.recipe else ():
            require(spans.runs[0] < spans.runs[1] <= len(self.details.runs), "it lacks a run")

    def _check_contents(self, rows: Any) -> None:
        classes = len(self.details.classes)
        ranges = {
            "sample": (0, MAX_IMAGES),
            "label": (0, classes),
            "run": (-1, len(self.details.runs)),
            **dict.fromkeys(("target", "prediction", "nearest"), (-1, classes)),
        }
        for name in (*ranges, "attack", "outcome", "margin", "l2"):
            require(name in rows, f"it has no column '{name}'")
        for name, bounds in ranges.items():
            require_within(rows, name, *bounds)
        require(
            rows["margin"].dtype.kind == rows["l2"].dtype.kind == "f", "a distance is no number"
        )
        require(rows["l2"].between(0, 1e30).all(), "a distance is out of range")
        require(rows["outcome"].isin(_OUTCOMES).all(), "an outcome is unknown")
        is_named = rows["attack"].dtype == "category" and rows["attack"].notna().all()
        require(is_named, "a row is unnamed")
        if self.details.proof:
            require(
                "chance" in rows and rows["chance"].dtype.kind == "f", "it has no column 'chance'"
            )
            chances = rows["chance"][rows["attack"] == PROVEN]
            require(len(chances) and chances.between(0, 1).all(), "a chance is out of range")
        clean = rows["sample"][rows["attack"] == CLEAN]
        require(len(clean) and rows["sample"].isin(clean).all(), "an image has no clean row")


def _check_runs(details: AttackDetails) -> None:
    for run in details.runs:
        require(run.knows in LEVELS and run.norm in NORMS, "a level or norm is unknown")
