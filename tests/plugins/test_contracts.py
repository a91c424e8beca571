"""What every registered attack and defense must do, ours and another package's alike."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch

import advkey
from advkey.attacks import ATTACKS, entry_for
from advkey.attacks.building import attack_parameters, build_attack
from advkey.defenses import DEFENSES
from advkey.store.artifact import Artifact

EVERY_ATTACK, EVERY_DEFENSE = [*ATTACKS, "fgsm"], [*DEFENSES, "negated"]


def test_none_is_left_out():
    assert set(ATTACKS.names()) == set(EVERY_ATTACK) and set(DEFENSES.names()) == set(EVERY_DEFENSE)


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_ATTACK)
def test_an_attack(model, trained, tmp_path, name):
    model = trained(defense="smoothed", draws=8) if name == "redraw" else model
    attack = build_attack(name, {}, entry_for(name).levels[0], quick=False)
    assert dataclasses.replace(attack) == attack and hash(attack) is not None
    parameters = attack_parameters(name)
    assert all(parameter.help for parameter in parameters.values())

    asked = {"attack": name, "samples": 2, "queries": 30, "quick": True}
    asked["set"] = {"steps": 3} if "steps" in parameters else {}
    asked["set"] |= {"tries": 30} if "tries" in parameters else {}
    first = Artifact.open(advkey.attack(model, **asked))
    again = Artifact.open(advkey.attack(model, **asked, output=tmp_path / "again", force=True))
    assert first.digest == again.digest
    (run,) = first.manifest.details["runs"]
    rows = pd.read_parquet(advkey.evaluate(model, first.path)).query("run >= 0")
    assert rows["sample"].nunique() == 2 and run["partial"]
    assert rows["distance"].max() <= (run["eps"] or np.inf) + 1e-9 and rows["queries"].max() <= 30


@pytest.mark.slow
@pytest.mark.parametrize("defense", EVERY_DEFENSE)
def test_a_defense(trained, held_out, defense):
    path = trained({"epochs": 3}, defense=defense, members=1)
    model, images = advkey.load(path), torch.tensor(held_out[0])
    assert isinstance(model, advkey.Classifier)
    decision = model.decide(images)
    assert (decision.nearest.numpy() == held_out[1]).mean() > 0.8
    assert torch.equal(model.predict(images), decision.prediction)
    assert torch.equal(
        torch.cat([model.predict(part) for part in images[:9].split(4)]), decision.prediction[:9]
    )

    proxy, inputs = model.ensemble, (images[:9] / 255).requires_grad_()
    (gradient,) = torch.autograd.grad(proxy.objective(inputs, decision.nearest[:9]).sum(), inputs)
    assert isinstance(proxy, advkey.Differentiable) and gradient.flatten(1).any(1).all()
    twin = trained({"steps": 1}, defense=defense, members=1, unkeyed=True)
    assert advkey.load(twin, key=bytes(16)).predict(images).shape == (len(images),)
