import json
from pathlib import Path

import pytest
import torch

import advkey
from advkey.models.rules import LikelihoodRule
from advkey.store.artifact import Artifact
from advkey.threat import LEVELS


@pytest.fixture(scope="module")
def hardened(trained):
    return trained({"adversarial": 0.2, "reject_rate": 0.05}, defense="hardened")


def worst(model, **options):
    attack = advkey.attack(model, eps=0.2, samples=20, quick=True, **options)
    rows = json.loads(advkey.report(advkey.evaluate(model, attack), format="json"))
    return {row["knows"]: row for row in rows if row["attack"] == "worst"}


@pytest.mark.slow
def test_it_resists_what_breaks_a_plain_network(hardened, trained):
    ours = worst(hardened, knows="key")["key"]
    plain = worst(trained({"reject_rate": 0.05}, defense="plain"), knows="key")["key"]
    assert ours["reliable"] and ours["clean_accuracy"] > 0.85
    assert ours["error"] < 0.25 and plain["error"] > ours["error"] + 0.3


def test_no_change_within_eps_to_black_reaches_the_network(hardened):
    ensemble = advkey.load(hardened).ensemble
    levels = torch.tensor([0, 51, 60], dtype=torch.uint8).view(3, 1, 1, 1).expand(3, 1, 14, 14)
    black, at_eps, beyond = ensemble.logits(levels)[0]
    assert torch.allclose(black, at_eps, atol=1e-5) and not torch.allclose(black, beyond)
    inputs = (levels / 255).requires_grad_()  # yet it hides no gradient from an attack
    (gradient,) = torch.autograd.grad(ensemble.relaxed_logits(inputs).var(2).sum(), inputs)
    assert gradient[0].abs().max() > 0


def test_the_member_that_users_get_is_the_one_that_is_judged(hardened, held_out):
    model, images = advkey.load(hardened), torch.tensor(held_out[0])
    (member,) = model.members
    plain = member.network(member.transform(images / 255))
    assert torch.allclose(plain, model.ensemble.logits(images)[0], atol=1e-3)


@pytest.mark.slow
def test_without_a_key_the_weights_are_everything(hardened):
    levels = worst(hardened, knows=LEVELS[:-1])
    assert tuple(levels) == LEVELS
    for figure in ("error", "tries", "partial", "reliable"):
        assert levels["weights"][figure] == levels["key"][figure]


def test_a_pattern_that_is_no_code_is_less_likely_than_one_that_is():
    rule = LikelihoodRule(torch.eye(3)[None])
    one_bit, two_bits, no_bit = [-5.0, 5, -5], [4.0, 5, -5], [-5.0, -4, -5]
    assert rule.decide(torch.tensor([[one_bit, two_bits, no_bit]])).prediction.tolist() == [
        1,
        -1,
        -1,
    ]


def test_it_needs_no_key(digits, monkeypatch):
    monkeypatch.delenv("ADVKEY_KEY_HEX")
    encoded = advkey.encode_dataset(digits, defense="hardened", members=2)
    assert Artifact.open(encoded).manifest.key_fingerprint is None


def test_it_has_no_paper_schedule(cli, digits):
    encoded = advkey.encode_dataset(digits, defense="hardened")
    cli("train", encoded, "--schedule", "paper").assert_refused("from no paper")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attack", "broken"),
    [(None, 6), ("apgd", 6), ("creep", 5), ("lure", 5), ("byte-search", 5), ("pgd", 4)],
)
def test_a_floor_on_the_error_found_in_a_stored_robust_model(attack, broken, short_square):
    stored = Path(__file__).parents[1] / "fixtures" / "format-2" / "model-hardened.safetensors"
    found = advkey.attack(stored, attack=attack, knows="key", eps=0.2)
    rows = json.loads(advkey.report(advkey.evaluate(stored, found), format="json"))
    errors = {row["attack"]: row["error"] * row["samples"] for row in rows}
    assert errors["none"] == 0 and round(errors["worst"]) >= broken  # of 30
