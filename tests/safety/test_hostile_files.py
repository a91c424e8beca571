"""A stranger's artifact is only data."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import advkey
from advkey.errors import AdvkeyError
from advkey.manifests.dataset import DatasetFile, dataset_of
from advkey.manifests.model import EncodedFile, ModelFile
from advkey.manifests.results import AttackFile, EvaluationFile
from advkey.store.keyfile import find_key
from advkey.store.workspace import Workspace
from forging import RELEASED, column, forge, setting
from fuzzing import mutate_json, mutated, rounds

MODEL, ENCODED = "model-pseudorandom.safetensors", "encoded-diversified.safetensors"
DATASET, ATTACK, KEY = "dataset.safetensors", "attack.safetensors", "key.safetensors"
EVALUATION = "evaluation.parquet"


def read_model(path):
    model = ModelFile.open_trusted(path, trust_code=False)
    dataset_of(model, Workspace(), None)
    return model.access, model.default_eps, model.subkeys(None), model.arrays()


READERS = {
    MODEL: read_model,
    ENCODED: lambda path: EncodedFile.open(path).design,
    DATASET: lambda path: DatasetFile.open(path).arrays(),
    ATTACK: lambda path: AttackFile.open(path).columns_for(ModelFile.open(RELEASED / MODEL).data),
    EVALUATION: lambda path: EvaluationFile.open(path).rows(),
    KEY: find_key,
}


@pytest.mark.parametrize("name", READERS)
def test_a_forgery_that_changes_nothing_is_read(stored, name):
    READERS[name](forge(stored / name, lambda *_: None))


@pytest.mark.parametrize(
    ("name", "edit", "words"),
    [
        (MODEL, setting("format", "1"), "no format version"),
        (MODEL, setting("settings", []), "manifest.settings"),
        (MODEL, setting("inputs.dataset", []), "not a link"),
        (MODEL, setting("inputs.dataset.0.path", "//elsewhere/share/x"), "not a link"),
        (MODEL, setting("inputs.dataset.0.path", "x" * 5000), "is gone"),
        (MODEL, setting("settings.context", "\ud800"), "not text"),
        (MODEL, setting("settings.init", "0" * 64), "does not name its init"),
        (MODEL, setting("settings.design.members", 10**9), "out of range"),
        (MODEL, setting("settings.design.members", 3), "codebook.2"),
        (MODEL, setting("settings.design.members", True), "design.members"),
        (MODEL, setting("settings.design.transforms", []), "too few"),
        (MODEL, setting("settings.design.transforms.0", {}), "no name"),
        (MODEL, setting("settings.design.guard", {"eps": 1}), "no name"),
        (MODEL, setting("settings.design.code.bits", 5), "misstated"),
        (MODEL, setting("settings.design.rule.tau", -1), "out of range"),
        (MODEL, setting("settings.design.rule.tau", float("nan")), "not finite"),
        (MODEL, setting("settings.design.novelty", 1), "design.novelty"),
        (MODEL, setting("settings.schedule.arch", 7), "schedule.arch"),
        (MODEL, setting("settings.schedule.epochs", 10**12), "out of range"),
        (MODEL, setting("settings.schedule.batch_size", 0), "trains on nothing"),
        (MODEL, setting("details.thresholds", [0]), "threshold"),
        (MODEL, setting("details.data.shape", [1, 10**5, 10**5]), "shape.1"),
        (MODEL, setting("details.data.shape", [2, 12, 12]), "neither grey nor colour"),
        (MODEL, setting("details.data.shape", [1, 13, 13]), "misstates its data"),
        (MODEL, column("codebook.0", lambda _: np.empty((10**12, 0), np.uint8)), "codebook.0"),
        (ENCODED, lambda _, arrays: arrays.pop("subkey.0"), "subkey.0"),
        (DATASET, setting("details.data.counts.test", 31), "test.images"),
        (DATASET, column("val.labels", lambda labels: labels + 1), "out of range"),
        (ATTACK, setting("details.runs", []), "a run is out of range"),
        (ATTACK, setting("details.runs.0.norm", "l7"), "norm is unknown"),
        (ATTACK, column("sample", lambda samples: samples + 30), "a sample is out of range"),
        (ATTACK, column("images", lambda images: images[:, :, 1:].copy()), "'images'"),
        (EVALUATION, setting("details.runs.0.probe", "all"), "probe"),
        (EVALUATION, column("label", lambda labels: labels + 3), "a label is out of range"),
        (EVALUATION, lambda _, rows: rows.pop("margin"), "no column 'margin'"),
        (KEY, lambda _, arrays: arrays.update(other=arrays.pop("secret")), "'secret'"),
    ],
)
def test_a_forgery_gets_a_message(stored, name, edit, words):
    with pytest.raises(AdvkeyError, match=words):
        READERS[name](forge(stored / name, edit))


@pytest.mark.parametrize(
    "place", ["schedule.arch", "schedule.optimiser", "design.transforms.0.name", "design.rule.name"]
)
def test_no_name_is_imported_without_trust(stored, user_module, place):
    module = user_module("")
    with pytest.raises(AdvkeyError, match="--trust-code"):
        advkey.load(forge(stored / MODEL, setting(f"settings.{place}", f"{module}:Thing")))
    assert module not in sys.modules


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (lambda: pa.nulls(5_000_000, pa.int8()), "too much memory"),
        (lambda: pa.array(["x" * 10_000_000]), "too much memory"),
        (lambda: pa.array([[1, 2]]), "not plain"),
    ],
    ids=["rows", "text", "nested"],
)
def test_a_small_table_cannot_claim_much_memory(cli, stored, monkeypatch, values, words):
    monkeypatch.setattr("advkey.store.table_file._ALWAYS_ALLOWED", 0)
    metadata = pq.read_schema(stored / EVALUATION).metadata
    table = pa.table({"sample": values()}, metadata=metadata)
    pq.write_table(table, stored / EVALUATION, compression="zstd")
    cli("report", stored / EVALUATION).assert_refused(words)


def test_fuzz_manifests(stored):
    """Half of the rounds forge a manifest, and half damage the file's bytes."""
    refused = []
    for rng in rounds(300):
        path = stored / rng.choice(list(READERS))
        original = (RELEASED / path.name).read_bytes()
        if rng.random() < 0.5:
            forge(path, lambda fields, _, rng=rng: mutate_json(fields, rng))
        else:
            header = len(original) if path.name == EVALUATION else 4000
            path.write_bytes(mutated(original[:header], rng) + original[header:])
        try:
            READERS[path.name](path)
            refused.append(False)
        except AdvkeyError:
            refused.append(True)
        path.write_bytes(original)
    assert any(refused) and not all(refused)
