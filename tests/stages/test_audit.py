import json
from dataclasses import fields

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import advkey
from advkey.attacks import knowledge
from advkey.attacks.base import Candidates
from advkey.audit import checks, runner
from advkey.store.artifact import Artifact
from advkey.threat import LEVELS

HIDES_GRADIENTS = """
class Staircase(advkey.Transform):
    def __init__(self, stream, shape):
        super().__init__(stream, shape)
        self.phase = nn.Buffer(torch.tensor(stream.uniform(*shape), dtype=torch.float32))

    def forward(self, images):
        return torch.floor(images * 32 + self.phase) / 32
"""


@pytest.fixture(autouse=True)
def small_audit(monkeypatch, short_square):
    monkeypatch.setattr("advkey.audit.runner.PROBE_SIZE", 6)
    monkeypatch.setattr("advkey.audit.key_search._PASSES", 50)


def judged(model, trust_code=False, **options):
    attack = advkey.attack(model, trust_code=trust_code, **{"samples": 12, **options})
    evaluation = advkey.evaluate(model, attack, trust_code=trust_code)
    return Artifact.open(attack), Artifact.open(evaluation)


def worst(evaluation):
    rows = json.loads(advkey.report(evaluation.path, format="json"))
    return {row["knows"]: row for row in rows if row["attack"] == "worst"}


@pytest.mark.slow
@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.3), ("l2", 3), ("l0", 20)])
def test_the_audit_stores_what_was_judged(model, held_out, norm, eps):
    attack, evaluation = judged(model, norm=norm, eps=eps, queries=60)
    stored, rows = load_file(attack.path), evaluation.rows()
    rows = rows[rows["run"] >= 0]
    assert advkey.load(model).predict(stored["images"]).tolist() == rows["prediction"].tolist()
    change = (stored["images"].numpy() / 255 - held_out[0][stored["sample"]] / 255).reshape(
        len(rows), -1
    )
    sizes = np.linalg.norm(change, {"linf": np.inf, "l2": 2, "l0": 0}[norm], axis=1)
    assert sizes.max() <= eps + 1e-9
    assert np.allclose(sizes, rows["distance"])
    assert 0 < rows["queries"].max() <= 60
    errors = [worst(evaluation)[level]["error"] for level in LEVELS]
    assert errors == sorted(errors)
    assert errors[-1] > 0.9
    starved = [level for level, row in worst(evaluation).items() if row["partial"]]
    assert starved == ["queries", "weights"]
    checked = {found["check"] for found in attack.manifest.details["findings"]}
    assert checked == {"unbounded", "monotone", "gradients", "white-box"}


def test_the_cascade_skips_broken_images_beyond_the_probe(model):
    attack, evaluation = judged(model, norm="linf", eps=0.3, queries=60)
    rows, probe = evaluation.rows(), set(attack.manifest.details["runs"][0]["probe"])
    broken = set()
    for _, run in rows[rows["run"] >= 0].groupby("run"):
        assert probe <= set(run["sample"])
        assert not (set(run["sample"]) - probe) & broken
        broken |= set(run["sample"][run["outcome"] == "wrong"])
    assert broken - probe


@pytest.mark.slow
def test_keyless_attacks_do_not_depend_on_the_key(trained, monkeypatch):
    models = [trained(members=2, key=bytes([n] * 16)) for n in (1, 2)]
    monkeypatch.delenv("ADVKEY_KEY_HEX")
    first, second = (
        load_file(advkey.attack(model, knows="nothing,scheme", samples=6, eps=0.3, quick=True))
        for model in models
    )
    assert first["images"].float().std() > 0
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_each_level_holds_only_its_own_knowledge(model, monkeypatch):
    seen = {}

    def spy(_, knows, threat, images, labels):
        seen[type(knows)] = knows
        return Candidates(images)

    monkeypatch.setattr("advkey.attacks.apgd.AutoPgd.__call__", spy)
    advkey.attack(model, attack="apgd", knows=LEVELS, samples=1, seed=41)
    assert "oracle" not in {field.name for field in fields(seen[knowledge.KnowsScheme])}
    assert not hasattr(seen[knowledge.KnowsQueries], "networks")
    table = advkey.load(model).members[0].table
    assert not torch.equal(seen[knowledge.KnowsWeights].members()[0].table, table)
    assert torch.equal(seen[knowledge.KnowsKey].members()[0].table, table)


@pytest.mark.slow
def test_a_seed_fixes_the_result(model, tmp_path):
    options = {"knows": "queries,key", "samples": 8, "eps": 0.1, "queries": 40}
    first = advkey.attack(model, **options)
    again = advkey.attack(model, **options, output=tmp_path / "again", force=True)
    assert Artifact.open(first).digest == Artifact.open(again).digest


@pytest.mark.slow
def test_a_transform_that_hides_gradients_is_broken(trained, user_module):
    transform = f"{user_module(HIDES_GRADIENTS)}:Staircase"
    model = trained({"trust_code": True}, defense="diversified", transform=transform, members=1)
    _, evaluation = judged(model, trust_code=True, knows="weights,key", eps=0.3, quick=True)
    assert [(row["error"], row["reliable"]) for row in worst(evaluation).values()] == [
        (1, True)
    ] * 2


@pytest.mark.slow
def test_without_a_learnt_gradient_the_self_checks_object(trained, user_module, monkeypatch):
    monkeypatch.setattr("advkey.audit.surrogates.with_gradients", lambda ensemble, _: ensemble)
    transform = f"{user_module(HIDES_GRADIENTS)}:Staircase"
    model = trained({"trust_code": True}, defense="diversified", transform=transform, members=1)
    attack, evaluation = judged(model, trust_code=True, knows="weights,key", eps=0.3, quick=True)
    failed = {
        found["check"] for found in attack.manifest.details["findings"] if not found["passed"]
    }
    assert failed >= {"gradients", "white-box"}
    assert not worst(evaluation)["key"]["reliable"]


def test_a_lead_by_square_starts_a_harder_search(trained, monkeypatch):
    def harder_ran(**options):
        attack, evaluation = judged(
            trained(defense="plain"), knows="key", eps=0.4, samples=6, **options
        )
        assert worst(evaluation)["key"]["reliable"]
        return "long-blurred-pgd" in [run["attack"] for run in attack.manifest.details["runs"]]

    assert not harder_ran()
    real = runner.build_attack

    def feeble(name, *arguments):
        if name in ("square", "long-blurred-pgd"):
            return real(name, *arguments)
        return lambda knows, threat, images, labels: Candidates(images)

    monkeypatch.setattr(runner, "build_attack", feeble)
    assert harder_ran(seed=7)


@pytest.mark.slow
@pytest.mark.parametrize("transform", ["dct/flip/bands", "pixel/permute"])
def test_surrogate_transforms_replace_a_mask_or_a_permutation(trained, transform):
    model = trained(defense="diversified", transform=transform, members=2)
    _, evaluation = judged(model, knows="weights", eps=0.3, quick=True)
    assert worst(evaluation)["weights"]["error"] > 0.7


@pytest.mark.slow
def test_a_model_that_rejects_everything(model, monkeypatch):
    monkeypatch.setattr("advkey.models.rules.CUT_OFF", 1e4)
    monkeypatch.setattr(checks, "_SLACK", 0)
    _, evaluation = judged(model, knows="queries,key", eps=0.2, samples=3, queries=30, seed=5)
    for row in worst(evaluation).values():
        assert (row["error"], row["rejected"], row["clean_rejected"]) == (0, 1, 1)
    assert not worst(evaluation)["key"]["reliable"]


def test_two_classes_and_images_that_are_already_wrong(digits, tmp_path):
    arrays = dict(np.load(digits))
    arrays["y_train"], arrays["y_test"] = arrays["y_train"] == 1, arrays["y_test"] != 1
    np.savez(tmp_path / "swapped.npz", **arrays)
    encoded = advkey.encode_dataset(tmp_path / "swapped.npz", defense="plain")
    _, evaluation = judged(advkey.train(encoded, epochs=2), samples=4, queries=30)
    assert [row["error"] for row in worst(evaluation).values()] == [1] * len(LEVELS)


def test_exported_and_outside_images_are_judged_alike(cli, model, tmp_path):
    attack, evaluation = judged(model, attack="byte-search", eps=0.3, quick=True)
    folder = cli("inspect", attack.path, "--export", tmp_path / "pictures").path
    stored = load_file(attack.path)
    floats = stored["images"].permute(0, 2, 3, 1).numpy() / 255
    np.savez(tmp_path / "theirs.npz", images=floats, sample=stored["sample"].numpy())
    cli("evaluate", model, folder, "--eps", 0.1).assert_refused("over the budget")
    outside = cli("evaluate", model, folder, tmp_path / "theirs.npz", "--eps", 0.3).path
    answers = [
        dict(zip(run["sample"], run["prediction"], strict=True))
        for rows in (evaluation.rows(), Artifact.open(outside).rows())
        for _, run in rows[rows["run"] >= 0].groupby("run")
    ]
    assert answers == [answers[0]] * 3
    assert worst(Artifact.open(outside))["key"]["error"] > 0.9


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--eps", 8), "8/255"),
        (("--eps", -0.1), "more than 0"),
        (("--eps", 0.001), "under one byte level"),
        (("--eps", "nan"), "takes a number"),
        (("--eps", "inf"), "minimum-norm"),
        (("--norm", "l0", "--eps", 0.3), "whole number"),
        (("--knows", "weight"), "Did you mean 'weights'"),
        (("--attack", "rays", "--norm", "l2"), "works in linf"),
        (("--attack", "rays", "--knows", "scheme"), "--knows queries"),
        (("--attack", "cw-l2,pgd", "--eps", 1), "different norms"),
        (("--members", 3), "from 1 to 2"),
        (("--samples", 0), "at least 1"),
    ],
)
def test_bad_options(cli, model, options, words):
    cli("attack", model, *options).assert_refused(words)
