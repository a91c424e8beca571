"""Winning adversarial images, from the attack and dataset files that evaluations name."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas

from advkey.data.images import to_picture
from advkey.errors import AdvkeyError
from advkey.manifests.dataset import dataset_of
from advkey.manifests.records import Run
from advkey.manifests.results import CLEAN, EXTERNAL_PREFIX, AttackFile, EvaluationFile
from advkey.reporting.results import Evaluation
from advkey.reporting.rows import Row, where
from advkey.reporting.tally import Array
from advkey.store.workspace import Workspace

ABSENT = "The attack and dataset files that the evaluation names are not here."
NO_WIN = "No attack of advkey's own won on an image that was right when clean."

_MOST_SHOWN = 6


@dataclass(frozen=True)
class Example:
    """One win. Its three pictures are PNG files."""

    title: str
    source: str
    original: bytes
    perturbation: bytes  # stretched to full contrast around grey
    adversarial: bytes
    label: str
    answer: str


@dataclass(frozen=True)
class Gallery:
    model: str
    examples: list[Example]
    reason: str  # why there are none


def galleries(evaluations: Sequence[Evaluation], rows: Sequence[Row]) -> list[Gallery]:
    """One for each attacked model. Its repeats under other seeds or keys add nothing to see."""
    found: dict[str, Gallery] = {}
    for evaluation in evaluations:
        about = evaluation.about
        name = where(rows, model=about.model, members=about.members)[0].name
        if about.runs and not (name in found and found[name].examples):
            found[name] = _gallery(name, evaluation)
    return list(found.values())


def _gallery(name: str, evaluation: Evaluation) -> Gallery:
    if not (wins := _choose_wins(evaluation.rows, evaluation.about.runs, evaluation.about.draws)):
        return Gallery(name, [], NO_WIN)
    try:
        examples = list(_examples(evaluation.file, wins)) if evaluation.file else []
    except AdvkeyError, OSError, LookupError, ValueError:
        examples = []  # the message would put a private path on the page
    return Gallery(name, examples, ABSENT)


def _choose_wins(rows: pandas.DataFrame, runs: list[Run], draws: int) -> list[dict[Any, Any]]:
    """A few at each level, of different images and, where possible, of different classes."""
    ours = [n for n, run in enumerate(runs) if not run.attack.startswith(EXTERNAL_PREFIX)]
    were_right = rows["sample"][(rows["attack"] == CLEAN) & (rows["outcome"] == "correct")]
    rows = rows.assign(place=rows.groupby("run").cumcount() // draws)
    wins = rows[(rows["outcome"] == "wrong") & rows["run"].isin(ours)]
    wins = wins[wins["sample"].isin(were_right)]
    level_of = {n: repr(runs[n].threat) for n in ours}
    levels = wins.groupby(wins["run"].map(level_of), sort=False)
    chosen = wins[:0]
    for _, candidates in levels:
        for _ in range(max(1, _MOST_SHOWN // len(levels))):
            candidates = candidates[~candidates["sample"].isin(chosen["sample"])]
            of_new_class = candidates[~candidates["label"].isin(chosen["label"])]
            chosen = pandas.concat(
                [chosen, (of_new_class if len(of_new_class) else candidates)[:1]]
            )
    return chosen[:_MOST_SHOWN].to_dict("records")


def _examples(file: EvaluationFile, wins: list[dict[Any, Any]]) -> Iterator[Example]:
    about, first_run = file.details, 0
    originals = dataset_of(file, Workspace(), None).arrays()["test.images"]
    for named in file.manifest.inputs["attack"]:  # their runs lie end to end in the evaluation
        attack = AttackFile.open(file.path.resolve().parent / named.path)
        if attack.digest != named.digest:
            return
        columns, runs = attack.arrays(), attack.details.runs
        for win in (win for win in wins if 0 <= win["run"] - first_run < len(runs)):
            run = runs[number := win["run"] - first_run]
            image = columns["images"][np.flatnonzero(columns["run"] == number)[win["place"]]]
            original = originals[win["sample"]]
            change = image.astype(np.float32) - original
            stretched = np.rint(127.5 * (1 + change / (np.abs(change).max() or 1)))
            yield Example(
                f"Knows {run.knows}",
                f"{run.attack}, {run.threat}",
                _png(original),
                _png(stretched.astype(np.uint8)),
                _png(image),
                about.classes[win["label"]],
                about.classes[win["prediction"]],
            )
        first_run += len(runs)


def _png(image: Array) -> bytes:
    file = io.BytesIO()
    to_picture(image).save(file, "PNG")
    return file.getvalue()
