"""Every defense and attack on a GPU: a simulated one, and a real one where there is one."""

import pytest
import torch

import advkey
from advkey.attacks import CATALOGUE
from advkey.attacks.building import attack_parameters
from advkey.defenses import DEFENSES
from advkey.store.artifact import Artifact

NUMPY_TRANSFORM = """
class Flip(advkey.Transform):
    def forward(self, images):
        return torch.from_numpy(images.detach().numpy()[..., ::-1].copy())
"""


def train(gpu, digits, steps=12, **encoding):
    encoded = advkey.encode_dataset(digits, artifacts=gpu["artifacts"], **encoding)
    return advkey.train(encoded, steps=steps, trust_code=True, **gpu)


def attack(gpu, model, name, **options):
    lengths = {"steps": 3, "screening_steps": 2, "restarts": 0}
    short = {each: lengths[each] for each in attack_parameters(name).keys() & lengths}
    options = {
        "attack": name,
        "set": short,
        "samples": 3,
        "queries": 60,
        "trust_code": True,
    } | options
    found = advkey.attack(model, **options, **gpu)
    rows = Artifact.open(advkey.evaluate(model, found, trust_code=True, **gpu)).rows()
    assert rows[rows["run"] >= 0]["sample"].nunique() == 3


def assert_agrees_with_the_cpu(model, images):
    images = torch.tensor(images[:40])
    here, there = (
        advkey.load(model, device=device, trust_code=True).decide(images)
        for device in ("cpu", "cuda")
    )
    assert there.margin.is_cuda and here.nearest.tolist() == there.nearest.tolist()
    assert there.margin.tolist() == pytest.approx(here.margin.tolist(), abs=1e-3, rel=1e-3)


def test_a_stray_cpu_tensor_would_be_noticed(gpu):
    with pytest.raises(RuntimeError, match="device"):
        torch.ones(2, device="cuda") + torch.ones(2)


@pytest.mark.slow
@pytest.mark.parametrize("defense", DEFENSES)
def test_a_defense(gpu, digits, held_out, defense):
    model = train(gpu, digits, defense=defense, **{"draws": 8} if defense == "smoothed" else {})
    assert_agrees_with_the_cpu(model, held_out[0])
    attack(gpu, model, "redraw" if defense == "smoothed" else "apgd")


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({*CATALOGUE} - {"eot", "redraw"}))
def test_an_attack(gpu, digits, name):
    attack(gpu, train(gpu, digits, members=1), name)


@pytest.mark.parametrize("norm", ["l2", "l0"])
def test_the_byte_search_in_another_norm(gpu, digits, norm):
    attack(gpu, train(gpu, digits, members=1), "byte-search", norm=norm)


@pytest.mark.parametrize("transform", ["injection", "block-shuffle", "dct/flip/bands", "numpy"])
def test_guessing_a_transform(gpu, digits, held_out, user_module, monkeypatch, transform):
    for limit in ("bpda._STEPS", "surrogate_transforms._STEPS", "key_search._PASSES"):
        monkeypatch.setattr(f"advkey.audit.{limit}", 3)
    monkeypatch.setattr("advkey.audit.key_search._SCREENED", 5)
    if transform == "numpy":
        transform = f"{user_module(NUMPY_TRANSFORM)}:Flip"
    defense = "pseudorandom" if transform == "injection" else "diversified"
    size = {"size": "16"} if transform == "block-shuffle" else {}
    model = train(gpu, digits, defense=defense, transform=transform, members=1, **size)
    if not size:
        assert_agrees_with_the_cpu(model, held_out[0])
    attack(gpu, model, "apgd", knows="weights,key")


def test_a_proof(gpu, digits):
    model = train(gpu, digits, defense="smoothed", draws=8)
    proof = advkey.certify(model, samples=3, trials=50, **gpu)
    assert Artifact.open(proof).rows()["chance"].notna().sum() == 3
