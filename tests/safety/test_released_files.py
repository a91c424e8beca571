"""Files from the first release, opened from a folder other than the one they were made in."""

import json

import pandas as pd
import pytest

import advkey
from advkey.store.artifact import Artifact
from forging import RELEASED, forge

FILES = sorted(f.name for f in RELEASED.iterdir() if f.suffix in (".safetensors", ".parquet"))
PREDICTIONS = json.loads((RELEASED / "predictions.json").read_text())


@pytest.mark.parametrize("name", FILES)
def test_it_is_whole_and_finds_its_inputs(stored, name):
    artifact = Artifact.open(stored / name, name.split(".")[0].split("-")[0])
    assert artifact.is_whole()
    for kind, (link,) in artifact.manifest.inputs.items():
        assert "/" not in link["path"]
        assert Artifact.open(artifact.input_path(kind), kind).digest == link["digest"]


@pytest.mark.parametrize("defense", PREDICTIONS)
def test_a_model_gives_the_same_answers(stored, defense):
    images = Artifact.open(stored / "dataset.safetensors", "dataset").arrays()["test.images"]
    model = advkey.load(stored / f"model-{defense}.safetensors", stored / "key.safetensors")
    assert model.predict(images).tolist() == PREDICTIONS[defense]


@pytest.mark.parametrize("defense", PREDICTIONS)
def test_encoded_data_still_trains(stored, defense):
    assert advkey.train(stored / f"encoded-{defense}.safetensors", arch="lenet", epochs=1).exists()


def test_the_attack_is_judged_and_reported_as_before(stored):
    old = stored / "evaluation.parquet"
    new = advkey.evaluate(stored / "model-pseudorandom.safetensors", stored / "attack.safetensors")
    attacked = [pd.read_parquet(path).query("run >= 0") for path in (old, new)]
    assert attacked[0]["prediction"].tolist() == attacked[1]["prediction"].tolist()
    rows = json.loads(advkey.report(old, format="json"))
    assert [row["error"] for row in rows if row["attack"] == "worst"] == [1.0]


@pytest.mark.parametrize("name", FILES)
def test_a_newer_format_is_refused(cli, stored, name):
    newer = forge(stored / name, lambda fields, _: fields.update(format=2, something_new=1))
    cli("inspect", newer).assert_refused("has format 2, and this advkey reads up to 1. Upgrade")
