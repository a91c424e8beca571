"""The examples that evaluations list, drawn from the attack and dataset files that they name."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from advkey.errors import AdvkeyError
from advkey.reporting import wording
from advkey.reporting.evaluation import Evaluation
from advkey.reporting.examples import MOST_SHOWN
from advkey.reporting.metrics import Row
from advkey.reporting.overview import where
from advkey.reporting.pictures import CELLS, Pictures, pictures
from advkey.reporting.tally import Array
from advkey.store.artifact import Artifact
from advkey.store.workspace import Workspace

ABSENT = "The attack and dataset files that the evaluation names are not here."
UNCHECKED = "The evaluation does not say which images are safe to show. Run advkey evaluate again."
NO_WIN = "No attack of advkey's own won on an image that was right when clean."
NONE_SAFE = "Even the coarsest copies of the winning images still got wrong answers accepted."


@dataclass(frozen=True)
class Example:
    title: str
    source: str
    pictures: Pictures
    label: str
    answer: str
    cell: int


@dataclass(frozen=True)
class Gallery:
    model: str
    examples: list[Example]
    reason: str  # why there are none


def galleries(evaluations: Sequence[Evaluation], rows: Sequence[Row]) -> list[Gallery]:
    """One for each attacked model. Its repeats under other seeds or keys add nothing to see."""
    found: dict[str, Gallery] = {}
    test_images: dict[str, Array] = {}
    for evaluation in evaluations:
        about = evaluation.about
        name = where(rows, model=about["model"], members=about["members"])[0]["name"]
        if about["runs"] and not (name in found and found[name].examples):
            found[name] = _gallery(name, evaluation, test_images)
    return list(found.values())


def _gallery(name: str, evaluation: Evaluation, test_images: dict[str, Array]) -> Gallery:
    if (listed := evaluation.about.get("gallery")) is None:
        return Gallery(name, [], UNCHECKED)
    if not listed["examples"]:
        return Gallery(name, [], NONE_SAFE if listed["wins"] else NO_WIN)
    if evaluation.file is None:
        return Gallery(name, [], ABSENT)
    try:
        return Gallery(name, list(_examples(evaluation.file, test_images)), ABSENT)
    except (AdvkeyError, OSError):  # the message would put a private path on a public page
        return Gallery(name, [], ABSENT)
    except (LookupError, ValueError, TypeError):  # the list does not fit the files
        return Gallery(name, [], UNCHECKED)


def _examples(file: Artifact, test_images: dict[str, Array]) -> Iterator[Example]:
    about = file.details
    listed = about["gallery"]["examples"]
    shown = listed[:: math.ceil(len(listed) / MOST_SHOWN)]  # each attack file brings its own
    for named in file.manifest.inputs["attack"]:
        own = [e for e in shown if e["attack"] == named["digest"]]
        if not own:
            continue
        attack = Artifact.open(file.path.resolve().parent / named["path"], "attack")
        if attack.digest != named["digest"]:
            return  # its images are not the ones that were checked
        if (data := about["dataset_digest"]) not in test_images:
            test_images[data] = Workspace().dataset_of(file).arrays()["test.images"]
        adversarial = attack.arrays()["images"]
        for example in own:
            yield _example(example, about, test_images[data], adversarial)


def _example(
    facts: dict[str, Any], about: dict[str, Any], originals: Array, adversarial: Array
) -> Example:
    if facts["cell"] not in CELLS:
        raise ValueError("a finer cell would show the exploit, and a huge one fill the memory")
    run = about["runs"][facts["run"]]
    return Example(
        f"Knows {run['knows']}",
        f"{run['attack']}, {wording.budget(run)}",
        pictures(originals[facts["sample"]], adversarial[facts["row"]], facts["cell"]),
        about["classes"][facts["label"]],
        about["classes"][facts["prediction"]],
        facts["cell"],
    )
