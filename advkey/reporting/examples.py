"""Choose the wins that a gallery may show. `evaluate` does it, since `report` has no model."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import pandas

from advkey.reporting.pictures import CELLS, rebuilt
from advkey.reporting.tally import Array

MOST_SHOWN = 6
_CANDIDATES = 24  # a level


def choose_examples(
    wins: pandas.DataFrame,
    adversarial: Array,
    originals: Array,
    fools: Callable[[Array, int], bool],
) -> list[dict[str, Any]]:
    """A few rows of `wins` at each level, whose index points into `adversarial`.

    Each gets the finest cell at which no image rebuilt from its pictures `fools` the model.
    """
    chosen: list[dict[str, Any]] = []

    def harmless(candidates: list[dict[Any, Any]]) -> Iterator[dict[str, Any]]:
        for cell, win in itertools.product(CELLS, candidates):
            if all(win["sample"] != other["sample"] for other in chosen):
                guesses = rebuilt(originals[win["sample"]], adversarial[win["row"]], cell)
                if not any(fools(batch, win["label"]) for batch in guesses):
                    yield win | {"cell": cell}

    levels = wins.assign(row=wins.index).groupby(["norm", "eps", "knows"], sort=False)
    for _, at_level in levels:
        # Prefer new classes, or the one that is easiest to pass would fill the page.
        unseen = at_level[~at_level["label"].isin([example["label"] for example in chosen])]
        candidates = (unseen if len(unseen) else at_level).drop_duplicates("sample")
        facts = candidates[["row", "run", "sample", "label", "prediction"]][:_CANDIDATES]
        found = harmless(facts.to_dict("records"))
        for example in itertools.islice(found, max(1, MOST_SHOWN // len(levels))):
            chosen.append(example)  # one by one, since the search skips those already chosen
    return chosen
