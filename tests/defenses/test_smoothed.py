import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision

import advkey
from advkey.models.smoothed import Smoothed
from advkey.store.artifact import Artifact
from advkey.threat import LEVELS

OTHER_KEY = bytes(16)
PROOF = {"samples": 40, "trials": 2000, "queries": 300, "eps": 1.0}
AUDIT = {"samples": 40, "queries": 300, "eps": 1.0, "quick": True}


@pytest.fixture(scope="module")
def smoothed(trained):
    return trained({"epochs": 12}, defense="smoothed", draws=16)


def rows(*results, **wanted):
    every = json.loads(advkey.report(*results, format="json"))
    return {row["knows"]: row for row in every if row.items() >= wanted.items()}


def test_the_defaults_are_printed_and_training_needs_no_key(cli, digits, monkeypatch):
    monkeypatch.delenv("ADVKEY_KEY_HEX")
    finished = cli("encode-dataset", digits, "--defense", "smoothed")
    assert "64 copies of each image, with noise of σ = 0.4" in finished.err
    trained = cli("train", finished.path, "--steps", 1)
    assert "of the 64 votes" in trained.err
    cli("evaluate", trained.path).assert_refused("no key at")


def test_an_answer_is_the_same_in_any_batch_thread_count_and_process(smoothed, held_out, tmp_path):
    model, clean = advkey.load(smoothed), torch.tensor(held_out[0])
    images = clean // 2 + clean.flip(0) // 2
    decision = model.decide(images)
    assert 20 < (decision.margin < 0).sum() < 130
    for size in (1, 7, 150):
        assert torch.equal(
            torch.cat([model.predict(part) for part in images.split(size)]), decision.prediction
        )
    np.save(tmp_path / "images.npy", images.flip(0))
    script = (
        "import sys, advkey, numpy, torch; torch.set_num_threads(3)\n"
        "model = advkey.load(sys.argv[1])\n"
        "print(model.decide(torch.tensor(numpy.load(sys.argv[2]))).margin.tolist())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, smoothed, tmp_path / "images.npy"]
    )
    assert json.loads(printed)[::-1] == decision.margin.tolist()


def test_voting_stops_once_the_answer_is_settled(smoothed):
    ensemble, passes = advkey.load(smoothed).ensemble, []

    def undecided(inputs):
        passes.append(len(inputs))
        return inputs.flatten(1)[:, :3]

    unsure = Smoothed(**vars(ensemble) | {"network": undecided})
    assert (unsure.predict(torch.zeros(20, 1, 14, 14, dtype=torch.uint8)) == advkey.REJECTED).all()
    assert sum(passes) < 20 * 16 * 0.6


def test_one_file_works_under_any_key_and_results_say_which(smoothed, trained):
    results = [advkey.evaluate(smoothed, key=key) for key in (None, OTHER_KEY)]
    margins = [pd.read_parquet(result).query("attack == 'none'")["margin"] for result in results]
    assert (margins[0] != margins[1]).any()
    clean = [rows(result, attack="none")[None] for result in results]
    assert clean[0]["key_fingerprint"] != clean[1]["key_fingerprint"]
    assert min(row["accuracy"] for row in clean) > 0.8 and "(2 runs)" in advkey.report(*results)

    asked = {"knows": "weights", **AUDIT, "samples": 3}
    attack = advkey.attack(smoothed, **asked)
    assert attack != advkey.attack(smoothed, **asked, key=OTHER_KEY)
    (row,) = rows(advkey.evaluate(smoothed, attack, key=OTHER_KEY), attack="worst").values()
    assert "another model" in row["cautions"][-1]

    twin = trained({"epochs": 12}, defense="smoothed", draws=16, unkeyed=True)
    assert advkey.evaluate(twin) == advkey.evaluate(twin, key=OTHER_KEY)
    assert (
        Artifact.open(twin).manifest.details["thresholds"]
        == Artifact.open(smoothed).manifest.details["thresholds"]
    )


def test_a_reject_rate_sets_a_whole_quorum(trained):
    def quorum(rate):
        model = trained({"epochs": 12, "reject_rate": rate}, defense="smoothed", draws=16)
        return Artifact.open(model).manifest.details["thresholds"][0]

    assert quorum(0) == 9 < quorum(0.1) < quorum(0.9) == 16


@pytest.mark.slow
def test_the_truth_lies_between_the_attacks_and_the_proof(smoothed):
    proof = advkey.certify(smoothed, **PROOF)
    result = advkey.evaluate(smoothed, advkey.attack(smoothed, **AUDIT))
    bounds, found = (rows(proof, result, attack=name) for name in ("proven", "worst"))
    assert tuple(bounds) == tuple(found) == LEVELS
    assert [row["tries"] for row in bounds.values()] == [1, 1, 301, 301, 10**12 + 301]
    assert bounds["scheme"]["error"] < bounds["weights"]["error"] < bounds["key"]["error"]
    assert 0.1 < found["weights"]["error"] <= bounds["weights"]["error"] < 0.95
    assert all(row["reliable"] for row in (*bounds.values(), *found.values()))
    curve = [bound for _, bound in bounds["weights"]["bounds"]]
    assert curve == sorted(curve) and curve[3] == pytest.approx(bounds["weights"]["error"])
    page = advkey.report(proof, result, format="html")
    assert "attacks found" in page and "is possible" in page and "Proven error against ε" in page
    assert "300 images near each one" in advkey.report(proof, brief=True, by="class", width=999)


def test_redrawing_wins_what_one_try_does_not(smoothed):
    def error(attack, knows):
        result = advkey.evaluate(
            smoothed, advkey.attack(smoothed, attack=attack, knows=knows, **AUDIT)
        )
        return rows(result, attack=attack)[knows]["error"]

    once = error("eot", "key")
    assert 0 < 1.5 * once < min(error("redraw", knows) for knows in ("weights", "key"))


def test_a_public_key_gets_only_the_offline_bound(smoothed, trained, monkeypatch):
    keyed = rows(advkey.certify(smoothed, **PROOF), attack="proven")
    twin = trained({"epochs": 12}, defense="smoothed", draws=16, unkeyed=True)
    monkeypatch.setattr("advkey.audit.certification.Certification._count", None)  # they are cached
    public = rows(advkey.certify(twin, **PROOF), attack="proven")
    assert {row["error"] for row in public.values()} == {keyed["key"]["error"]}


def test_a_proof_that_an_attack_beats_is_called_broken(smoothed, monkeypatch, tmp_path):
    monkeypatch.setattr("advkey.audit.smoothing_proof.ndtri", lambda p: np.where(p > 0.5, 9, -9))
    proof = advkey.certify(smoothed, **PROOF | {"eps": 1.5}, artifacts=tmp_path)
    asked = AUDIT | {"eps": 1.5}
    attack = advkey.attack(smoothed, attack="redraw", knows="weights", key=OTHER_KEY, **asked)
    result = advkey.evaluate(smoothed, attack, key=OTHER_KEY)
    assert not rows(proof, result, attack="proven")["weights"]["reliable"]
    assert "Something is broken" in advkey.report(proof, result, brief=True, width=999)


def test_linf_is_covered_by_the_ball_around_it(smoothed):
    linf = advkey.certify(smoothed, **PROOF | {"norm": "linf", "eps": "17/255"})
    l2 = advkey.certify(smoothed, **PROOF | {"eps": 14 * 17 / 255})
    assert rows(linf, attack="proven")["weights"]["error"] == pytest.approx(
        rows(l2, attack="proven")["weights"]["error"]
    )


def test_certify_resumes_and_spreads(smoothed, tmp_path, monkeypatch):
    asked = PROOF | {"trials": 100, "samples": 3}
    monkeypatch.setattr("advkey.audit.certification._VALUES_A_SHARD", 1)
    counted, votes = [], Smoothed.votes
    whole = Artifact.open(advkey.certify(smoothed, **asked, artifacts=tmp_path / "whole"))

    def dies_once(self, images, draws, *more):
        counted.extend([draws] * (draws == 100))
        if len(counted) == 2:
            raise KeyboardInterrupt
        return votes(self, images, draws, *more)

    monkeypatch.setattr(Smoothed, "votes", dies_once)
    with pytest.raises(KeyboardInterrupt):
        advkey.certify(smoothed, **asked, artifacts=tmp_path / "resumed")
    resumed = advkey.certify(smoothed, **asked, artifacts=tmp_path / "resumed")
    spread = advkey.certify(smoothed, **asked, artifacts=tmp_path / "spread", device="cpu,cpu")
    assert len(counted) == 4 and {Artifact.open(path).digest for path in (resumed, spread)} == {
        whole.digest
    }


def test_mistakes(cli, digits, smoothed, model):
    cli("certify", model).assert_refused("no proof")
    cli("certify", smoothed, "--eps", "inf").assert_refused("without a limit")
    cli("attack", model, "--attack", "redraw", "--samples", 1).assert_refused(
        "for a smoothed model"
    )
    encode = "encode-dataset", digits, "--defense=smoothed"
    for option, words in (
        ("--sigma=nan", "0–1 scale"),
        ("--draws=0", "from 1"),
        ("--members=2", "one network"),
    ):
        cli(*encode, option).assert_refused(words)
    cli("encode-dataset", digits, "--sigma=0.5").assert_refused("does not apply")


def test_a_network_whose_votes_depend_on_the_batch_is_refused(cli, digits, user_module):
    layers = "nn.BatchNorm2d(1, track_running_stats=False), nn.Flatten(), nn.Linear(196, outputs)"
    name = user_module(f"def network(shape, outputs): return nn.Sequential({layers})")
    data = advkey.encode_dataset(digits, defense="smoothed")
    cli("train", data, "--arch", f"{name}:network").assert_refused("rest of its batch")


def test_a_recipe_trains_and_audits_it(cli, digits, tmp_path):
    recipe = tmp_path / "smoothed.toml"
    recipe.write_text(
        f"datasets = ['{digits}']\n"
        "attack = { samples = 4, knows = ['weights'], queries = 20, quick = true }\n"
        "[[models]]\n"
        "name = 'votes'\n"
        "encode = { defense = 'smoothed', draws = 16 }\n"
        "train.epochs = 12\n"
    )
    finished = cli("run", recipe, "--format=json")
    assert {row["norm"] for row in json.loads(finished.out) if row["attack"] == "redraw"} == {"l2"}


def test_it_starts_from_pretrained_weights(trained, tmp_path):
    start = torchvision.models.resnet18().state_dict()
    torch.save(start, tmp_path / "start.pt")
    asked = {"arch": "resnet18", "init": tmp_path / "start.pt", "steps": 2}
    stored = Artifact.open(trained(asked, defense="smoothed", draws=2)).tensors()
    (tuned,) = (value for name, value in stored.items() if name.endswith("layer1.0.conv1.weight"))
    assert 0 < (tuned - start["layer1.0.conv1.weight"]).abs().max() < 1e-3
