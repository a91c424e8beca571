"""Files of every released format, opened from a folder other than the one they were made in."""

import json
import shutil

import pandas as pd
import pytest

import advkey
from advkey.manifests.dataset import DatasetFile
from advkey.stages.inspect import verified
from advkey.store.artifact import Artifact
from advkey.store.manifest import FORMAT_VERSION
from forging import RELEASED, forge

FOLDERS = [RELEASED.parent / f"format-{number}" for number in range(1, FORMAT_VERSION + 1)]
FILES = [f for d in FOLDERS for f in sorted(d.iterdir()) if f.suffix not in (".md", ".json")]
MODELS = [file for file in FILES if file.name.startswith("model-")]


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.name}")


@pytest.fixture
def moved(path, tmp_path, monkeypatch):
    monkeypatch.setenv("ADVKEY_ARTIFACTS", str(tmp_path / "artifacts"))
    return shutil.copytree(path.parent, tmp_path / "moved") / path.name


@each(FILES)
def test_it_is_whole_and_finds_its_inputs(moved):
    artifact = verified(moved)
    assert moved.stem.split("-")[0] == artifact.KIND
    for kind, (link,) in artifact.manifest.inputs.items():
        assert "/" not in link.path
        assert Artifact.open(artifact.input_path(kind)).digest == link.digest


@each(MODELS)
def test_a_model_gives_the_same_answers(moved):
    images = DatasetFile.open(moved.with_stem("dataset")).arrays()["test.images"]
    expected = json.loads(moved.with_name("predictions.json").read_text())
    model = advkey.load(moved, RELEASED / "key.safetensors")
    assert model.predict(images).tolist() == expected[moved.stem.removeprefix("model-")]


@each([file for file in FILES if file.name.startswith("encoded-")])
def test_encoded_data_still_trains(moved):
    assert advkey.train(moved, arch="lenet-wide", steps=1).exists()


@each([folder / "attack.safetensors" for folder in FOLDERS])
def test_the_attack_is_judged_and_reported_as_before(moved):
    old = moved.with_name("evaluation.parquet")
    new = advkey.evaluate(Artifact.open(moved).input_path("model"), moved)
    attacked = [pd.read_parquet(path).query("run >= 0") for path in (old, new)]
    assert attacked[0]["prediction"].tolist() == attacked[1]["prediction"].tolist()
    rows = json.loads(advkey.report(old, format="json"))
    assert {row["error"] for row in rows if row["attack"] == "worst"} == {1.0}


@each([file for file in FILES if file.parent == RELEASED])
def test_a_newer_format_is_refused(cli, moved):
    newer = forge(moved, lambda fields, _: fields.update(format=FORMAT_VERSION + 1, unheard_of=1))
    cli("inspect", newer).assert_refused(f"reads up to {FORMAT_VERSION}. Upgrade")


def test_an_old_model_is_named_as_sharpened_and_can_still_be_audited(tmp_path, monkeypatch):
    monkeypatch.setenv("ADVKEY_ARTIFACTS", str(tmp_path))
    model = RELEASED / "model-pseudorandom.safetensors"
    attack = advkey.attack(model, attack="momentum", samples=1, quick=True)
    assert "pseudorandom ×2 (sharpened)" in advkey.report(advkey.evaluate(model, attack))
