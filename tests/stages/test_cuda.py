import pytest
import torch

import advkey
from advkey.store.artifact import Artifact

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("defense", ["pseudorandom", "diversified"])
def test_the_stages_run_on_cuda_and_agree_with_the_cpu(trained, held_out, defense):
    model = trained({"device": "cuda", "seed": 77}, defense=defense, members=2)
    images = torch.tensor(held_out[0])
    on_cpu, on_cuda = (
        advkey.load(model, device=d).ensemble.logits(images) for d in ("cpu", "cuda")
    )
    assert torch.allclose(on_cpu, on_cuda.cpu(), atol=1e-3)
    attack = advkey.attack(model, eps=0.3, samples=8, queries=50, device="cuda")
    rows = Artifact.open(advkey.evaluate(model, attack, device="cuda")).rows()
    assert rows[(rows["run"] >= 0) & (rows["outcome"] == "wrong")]["sample"].nunique() == 8


@pytest.mark.parametrize("defense", ["pseudorandom", "hardened", "gat"])
def test_compiled_steps_learn(trained, held_out, monkeypatch, defense):
    monkeypatch.setattr("advkey.training.forward._STEPS_THAT_REPAY_COMPILING", 0)
    model = advkey.load(trained({"device": "cuda", "seed": 78}, defense=defense, members=1))
    nearest, _ = model.ensemble.decide(torch.tensor(held_out[0]))
    assert (nearest.cpu().numpy() == held_out[1]).mean() > 0.9


def test_members_train_side_by_side_on_one_card(trained, held_out):
    model = trained({"device": "cuda:0,cuda:0", "seed": 79}, members=2)
    assert (advkey.load(model).predict(held_out[0]) == held_out[1]).mean() > 0.85
