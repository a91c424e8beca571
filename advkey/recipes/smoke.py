"""Checking that a recipe runs at all: a few images and a few steps, which give no result."""

import math

from advkey.store.artifact import Artifact
from advkey.store.workspace import Request, Result, Workspace

TRAIN = {"steps": 2}
ATTACK = {"samples": 2, "queries": 100, "quick": True}

_ALGORITHM = 1
_IMAGES = {"train": 100, "val": 20, "test": 20}


def few_images(dataset: Artifact, workspace: Workspace) -> Artifact:
    """The same data with a few images a class. Every later file and table repeats its name."""
    facts = dataset.details["data"]

    def compute() -> Result:
        import numpy as np

        arrays, contents, counts = dataset.arrays(), {}, {}
        classes = range(len(facts["classes"]))
        for split, wanted in _IMAGES.items():
            labels, each = arrays[f"{split}.labels"], math.ceil(wanted / len(classes))
            chosen = np.concatenate([np.flatnonzero(labels == label)[:each] for label in classes])
            contents[f"{split}.images"] = arrays[f"{split}.images"][chosen]
            contents[f"{split}.labels"], counts[split] = labels[chosen], len(chosen)
        name = f"{facts['name']} (smoke test, NO RESULT)"
        return Result(contents, {"data": facts | {"name": name, "counts": counts}})

    request = Request("dataset", f"{facts['name']}-smoke", _ALGORITHM, {"few": _IMAGES}, [dataset])
    return workspace.produce(request, compute)
