"""Small evaluations with known answers.

Answers are spelt a letter an image: `c` correct, `w` wrong, `r` rejected though nearest to the
right class, `x` rejected and nearest to the wrong one, `.` no row. Image i has label i % 2.
"""

import base64
import os
import re
from collections.abc import Sequence
from typing import Any

import pandas
import pytest

from advkey.manifests.records import EvaluationDetails
from advkey.reporting.metrics import summarise
from advkey.reporting.results import Evaluation
from advkey.schema import parse
from advkey.store.artifact import Artifact

OUTCOMES = {"c": "correct", "w": "wrong", "r": "rejected", "x": "rejected"}
ABOUT = {
    "model": "m1",
    "dataset": "pets",
    "dataset_digest": "d1",
    "classes": ["cat", "dog"],
    "defense": "pseudorandom",
    "unkeyed": False,
    "members": 3,
    "seed": 0,
    "key_fingerprint": "f1",
    "network": "lenet",
    "setup": "s1",
    "family": "fam",
    "lowest_margin": -2.0,
    "findings": [],
    "settings": {},
}
RUN = {"attack": "pgd", "knows": "key", "norm": "linf", "eps": 76 / 255, "probe": None}


def rows_of(
    attack: str, run: int, answers: str, margins: Sequence[float] = (), l2: Sequence[float] = ()
) -> list[dict[str, Any]]:
    """A space in `answers` starts another try on the same images."""
    rows = []
    for attempt in answers.split():
        for sample, letter in enumerate(attempt):
            if letter != ".":
                label, accepted = sample % 2, letter in "cw"
                nearest = label if letter in "cr" else 1 - label
                rows.append(
                    {
                        "attack": attack,
                        "run": run,
                        "sample": sample,
                        "target": -1,
                        "label": label,
                        "nearest": nearest,
                        "prediction": nearest if accepted else -1,
                        "outcome": OUTCOMES[letter],
                        "margin": margins[len(rows)] if margins else 1.0 if accepted else -1.0,
                        "l2": l2[len(rows)] if l2 else float(run >= 0),
                    }
                )
    return rows


def build(
    clean: str,
    *runs: dict[str, Any],
    margins: Sequence[float] = (),
    jpeg: str = "",
    **about: Any,
) -> Evaluation:
    rows = rows_of("none", -1, clean, margins) + rows_of("harmless:jpeg", -1, jpeg)
    described = []
    for index, run in enumerate(runs):
        facts = {**RUN, "samples": len(run["answers"].split()[0]), "partial": False, **run}
        facts = {"selection": f"first {facts['samples']}", "queries": None, **facts}
        answers = {name: facts.pop(name) for name in ("answers", "margins", "l2") if name in run}
        rows += rows_of(facts["attack"], index, **answers)
        described.append(facts)
    frame = pandas.DataFrame(rows).astype({"attack": "category", "outcome": "category"})
    return Evaluation(frame, parse({**ABOUT, "runs": described, **about}, EvaluationDetails, "it"))


@pytest.fixture
def evaluation():
    return build


@pytest.fixture
def twin():
    def build_twin(*arguments: Any, **about: Any) -> Evaluation:
        unkeyed = {"model": "m2", "setup": "s2", "unkeyed": True, "key_fingerprint": None}
        return build(*arguments, **unkeyed | about)

    return build_twin


@pytest.fixture
def finding():
    return {
        "check": "gradients",
        "passed": False,
        "detail": "They vanish.",
        "norm": "linf",
        "eps": 76 / 255,
        "knows": ["key"],
    }


@pytest.fixture
def secrets_in(model):
    """Search a file, and whatever it embeds, for `model`'s key, sub-keys and table rows."""
    encoded = Artifact.open(Artifact.open(model).input_path("encoded")).arrays()
    secrets = [bytes.fromhex(os.environ["ADVKEY_KEY_HEX"])]
    for name, array in encoded.items():
        if name.startswith(("subkey", "table")):
            secrets += [row.tobytes()[:12] for row in array.reshape(-1, array.shape[-1])]

    def spellings(secret: bytes) -> list[bytes]:
        numbers = ",".join(map(str, secret))
        return [secret, secret.hex().encode(), base64.b64encode(secret[:15]), numbers.encode()]

    def search(content: bytes) -> list[bytes]:
        embedded = re.findall(rb'base64,([^"]*)"', content)
        whole = b"".join([content, b"".join(content.split()), *map(base64.b64decode, embedded)])
        return [s for s in secrets if any(spelt in whole for spelt in spellings(s))]

    return search


@pytest.fixture
def summary():
    """The rows as the JSON has them."""
    return lambda *given, **options: [row.as_json() for row in summarise(*given, **options)]
