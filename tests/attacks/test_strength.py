"""Every attack must win wherever its budget is a stated multiple of the known optimum."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from advkey.attacks import ATTACKS, entry_for
from advkey.attacks.judge import wins
from attacking import run_attack

# By norm. The papers' attacks, which end on their last iterate or map digests back, need more.
SLACK = {
    "apgd": {"linf": 1.05, "l2": 1.05},
    "byte-search": {"linf": 1.05, "l2": 1.05},
    "creep": {"linf": 1.05, "l2": 1.05},
    "lure": {"linf": 1.05, "l2": 1.05},
    "blurred-pgd": {"linf": 1.05, "l2": 1.05},
    "long-blurred-pgd": {"linf": 1.05, "l2": 1.05},
    "eot": {"linf": 1.05, "l2": 1.05},
    "momentum": {"linf": 1.6, "l2": 3},
    "hopskipjump": {"linf": 1.05, "l2": 1.05},
    "rays": {"linf": 1.05},
    "square": {"linf": 1.2, "l2": 1.5},
    "pgd": {"linf": 1.05, "l2": 1.05},
    "noise": {"linf": 5},
    "targeted-pgd": {"linf": 1.05, "l2": 1.05},
    "cw-l2": {"l2": 1.05},
    "cw-linf": {"linf": 1.05},
    "tanh-cw-l2": {"l2": 1.05},
    "tanh-cw-linf": {"linf": 1.05},
    "art-pgd": {"linf": 1.05, "l2": 1.05},
    "art-cw": {"l2": 1.3},
    "shared-codes-pgd": {"linf": 1.05},
    "shared-codes-cw": {"l2": 1.05},
    "shared-codes-art-pgd": {"linf": 1.05},
    "shared-codes-art-cw": {"l2": 1.3},
    "encoded-pgd": {"linf": 1.05},
    "encoded-pgd-forced": {"linf": 1.05},
    "encoded-cw": {"l2": 5},
    "encoded-cw-forced": {"l2": 5},
    "algorithm1-pgd": {"linf": 1.05},
    "algorithm1-cw": {"l2": 3},
}
# test_cw.py holds these against the fewest pixels.
IN_L0 = {"cw-l0", "tanh-cw-l0", "sparse-pgd", "sparse-rs"}
SPARED = {"art-cw": 1, "shared-codes-art-cw": 1}  # ART's ten steps do not always arrive


def test_no_attack_is_left_out():
    """test_smoothed.py holds `redraw` against one try."""
    assert {*SLACK, *IN_L0, "redraw"} == set(ATTACKS)


def without_a_secret(linear):
    """A member whose table is the value and its opposite, so that digests hide nothing."""
    values, trunk = torch.arange(256, dtype=torch.uint8), linear.ensemble.scorers[0].trunk
    return SimpleNamespace(
        table=torch.stack([values, 255 - values], 1),
        network=lambda digests: trunk((digests[:, 0] + 1 - digests[:, 1]) / 2),
        input_shape=(2, *linear.images.shape[2:]),
    )


def won(linear, build_knowledge, name, norm, eps):
    np.random.seed(0)
    entry, task = entry_for(name), linear.task(norm, eps, name)
    level = entry.default_level or entry.levels[0]
    knows = build_knowledge(
        level, linear.ensemble, task, linear, queries=600 if name == "rays" else 3000
    )
    if hasattr(knows, "members"):
        knows = replace(knows, members=lambda: [without_a_secret(linear)])
    found = run_attack(knows, task, **({"steps": 600} if name == "square" else {}))
    answers, at = linear.ensemble.predict(found.images), found.sources
    each = wins(answers, task.labels[at], found.images, task.images[at], task.ball)
    return torch.isin(torch.arange(len(task.images)), at[each])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "norm"), [(name, norm) for name in SLACK for norm in SLACK[name]])
def test_it_wins_within_reach_of_the_optimum(build_linear, build_knowledge, name, norm):
    linear = build_linear(count=12)
    optimum = linear.optimum(norm)
    eps = SLACK[name][norm] * optimum.median().item()
    eps = np.ceil(eps * 255) / 255 if norm == "linf" else eps
    missed = ~won(linear, build_knowledge, name, norm, eps) & (optimum <= optimum.median())
    assert missed.sum() <= SPARED.get(name, 0)
