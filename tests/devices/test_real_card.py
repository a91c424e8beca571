"""What no simulation shows."""

import pytest
import torch

import advkey
from advkey.models.batches import halving_batches
from advkey.store.artifact import Artifact

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("defense", ["pseudorandom", "diversified"])
def test_the_audit_breaks_the_papers_defenses(trained, defense):
    model = trained({"device": "cuda", "seed": 77}, defense=defense, members=2)
    attack = advkey.attack(model, eps=0.3, samples=8, queries=50, knows="key", device="cuda")
    rows = Artifact.open(advkey.evaluate(model, attack, device="cuda")).rows()
    assert rows[(rows["run"] >= 0) & (rows["outcome"] == "wrong")]["sample"].nunique() == 8


@pytest.mark.parametrize("defense", ["pseudorandom", "diversified", "hardened", "smoothed"])
def test_replayed_steps_learn(trained, held_out, defense):
    model = trained({"device": "cuda", "seed": 78, "epochs": 10}, defense=defense, members=1)
    nearest, _ = advkey.load(model).decide(torch.tensor(held_out[0]))
    assert (nearest.cpu().numpy() == held_out[1]).mean() > 0.9


def test_members_train_side_by_side_on_one_card(trained, held_out):
    model = trained({"device": "cuda:0,cuda:0", "seed": 79}, members=2)
    nearest, _ = advkey.load(model).decide(torch.tensor(held_out[0]))
    assert (nearest.cpu().numpy() == held_out[1]).mean() > 0.9


def test_work_goes_on_after_memory_has_run_out():
    wanted = [16, torch.cuda.mem_get_info()[1] * 2]
    assert len(halving_batches(lambda: torch.empty(wanted.pop(), device="cuda"))) == 16
