import pytest
import torch

import advkey
from advkey.store.artifact import Artifact

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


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
