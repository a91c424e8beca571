"""The stages as a shell script meets them."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import advkey
from advkey.store.artifact import Artifact
from advkey.store.tensor_file import TensorFile

QUICK = ("--knows", "key", "--quick", "--samples", 12, "--eps", 0.3)


@pytest.fixture(scope="module")
def made(digits, model):
    attack = advkey.attack(model, knows="key", quick=True, samples=12, eps=0.3)
    return {
        "encoded": advkey.encode_dataset(digits, members=2),
        "model": model,
        "attack": attack,
        "evaluation": advkey.evaluate(model, attack),
    }


def test_the_chain(cli, digits, made):
    data = cli("encode-dataset", digits, "--members", 2).path
    model = cli("train", data, "--epochs", 4).path
    attack = cli("attack", model, *QUICK).path
    result = cli("evaluate", model, attack).path
    assert [data, model, attack, result] == list(made.values())
    assert [path.stat().st_mode & 0o077 for path in (data, model, attack)] == [0, 0, 0]
    rows = json.loads(cli("report", result, "--format", "json").out)
    (worst,) = (row for row in rows if row["attack"] == "worst")
    assert (worst["knows"], worst["error"], worst["eps"]) == ("key", 1.0, 76 / 255)
    inputs = json.loads(cli("inspect", result, "--json").out)["inputs"]
    assert (result.parent / inputs["model"][0]["path"]).resolve() == model


def test_cache_hits_and_inspect_do_not_import_torch(digits, made):
    commands = [
        ["--help"],
        ["encode-dataset", digits, "--members", 2],
        ["train", made["encoded"], "--epochs", 4],
        ["attack", made["model"], *QUICK],
        ["evaluate", made["model"], made["attack"]],
        *(["inspect", path] for path in made.values()),
    ]
    script = f"""
import sys
from advkey.cli import main
for command in {[list(map(str, command)) for command in commands]}:
    try:
        main(command)
    except SystemExit as stop:
        assert stop.code == 0, command
    assert "torch" not in sys.modules, command
    assert "pandas" not in sys.modules or command[0] == "inspect", command  # it reads the rows
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_wrong_or_missing_key_gets_no_numbers(cli, made, monkeypatch, tmp_path):
    monkeypatch.setenv("ADVKEY_KEY_HEX", "11" * 16)
    cli("evaluate", made["model"], made["attack"]).assert_refused("Wrong key")
    cli("attack", made["model"], *QUICK).assert_refused("Wrong key")
    cli("evaluate", made["model"], "--key", tmp_path / "none").assert_refused("no key at")
    monkeypatch.setenv("ADVKEY_KEY_HEX", "not hexadecimal")
    cli("evaluate", made["model"]).assert_refused("hexadecimal digits")


READERS = {"encoded": "train", "model": "evaluate", "evaluation": "report"}


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_truncated_file_is_refused(cli, made, tmp_path, kind, share):
    whole = made[kind].read_bytes()
    (tmp_path / "cut").write_bytes(whole[: int(share * len(whole))])
    cli(READERS[kind], tmp_path / "cut").assert_refused("truncated")


def test_a_changed_weight_is_refused(cli, made, tmp_path):
    changed = bytearray(made["model"].read_bytes())
    changed[len(changed) // 2] ^= 1
    (tmp_path / "changed").write_bytes(changed)
    cli("evaluate", tmp_path / "changed", "--force").assert_refused("damaged")


@pytest.mark.parametrize("kind", READERS)
def test_the_wrong_kind_is_refused(cli, made, kind):
    cli(READERS[kind], made["attack"]).assert_refused(f"'{kind}' is needed")


def test_an_attack_on_another_model_is_refused(cli, made, trained):
    cli("evaluate", trained(defense="plain"), made["attack"]).assert_refused("another model")


def test_output_replaces_only_its_own_kind_and_only_with_force(cli, digits, made, tmp_path):
    output = tmp_path / "data.safetensors"
    assert cli("encode-dataset", digits, "-o", output).path == output
    assert cli("encode-dataset", digits, "-o", output).path == output
    cli("encode-dataset", digits, "--members", 1, "-o", output).assert_refused("--force")
    cli("encode-dataset", digits, "--members", 1, "-o", output, "--force")
    assert Artifact.open(output).manifest.settings["design"]["members"] == 1
    cli("train", output, "-o", output, "--force").assert_refused("never replaced")
    cli("report", made["evaluation"], "-o", output, "--force").assert_refused("never replaced")


def test_output_copies_a_cached_result(made, tmp_path, monkeypatch):
    monkeypatch.setattr("advkey.audit.evaluation.Judging", None)
    copy = advkey.evaluate(made["model"], made["attack"], output=tmp_path / "copy.parquet")
    assert Artifact.open(copy).digest == Artifact.open(made["evaluation"]).digest
    assert Artifact.open(copy).input_path("model").resolve() == made["model"]


def test_a_file_larger_than_memory_opens(tmp_path):
    size = 1 << 38
    header = json.dumps({"images": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}})
    with (tmp_path / "sparse").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header.encode())
        file.truncate(8 + len(header) + size)
    assert TensorFile(tmp_path / "sparse").arrays()["images"][-1] == 0


def test_one_pixel_or_the_key_misses_the_cache(digits, tmp_path):
    arrays, copy = dict(np.load(digits)), tmp_path / digits.name
    np.savez(copy, **arrays)
    first = advkey.encode_dataset(copy)
    assert first == advkey.encode_dataset(digits)
    assert advkey.encode_dataset(copy, key=bytes(16)) != first
    arrays["x_train"][5, 0, 0, 0] ^= 1
    np.savez(copy, **arrays)
    assert advkey.encode_dataset(copy) != first


def test_a_moved_workspace_still_works(made, home, tmp_path):
    moved = shutil.copytree(home / "artifacts", tmp_path / "moved")
    model = moved / "models" / made["model"].name
    result = advkey.evaluate(model, artifacts=tmp_path / "new")
    assert Artifact.open(result).input_path("dataset").resolve().is_relative_to(moved)


def test_dense_is_the_table_at_every_pixel(digits, held_out):
    stored = load_file(advkey.encode_dataset(digits, members=2, dense=True))
    for member in (0, 1):
        expected = stored[f"table.{member}"][torch.tensor(held_out[0]).long()]
        assert torch.equal(stored[f"test.encoded.{member}"], expected)
    assert not torch.equal(stored["table.0"], stored["table.1"])


def test_the_twin_has_the_same_codes_and_needs_no_key(trained, model, monkeypatch):
    twin = trained(members=2, unkeyed=True)
    assert torch.equal(load_file(twin)["codebook.1"], load_file(model)["codebook.1"])
    monkeypatch.delenv("ADVKEY_KEY_HEX")
    assert advkey.load(twin).members[0].table is None


def test_fewer_members(made):
    rows = pd.read_parquet(advkey.evaluate(made["model"], members=1))
    assert set(rows["members"]) == {1}
    mismatched = advkey.evaluate(made["model"], made["attack"], members=1)
    reported = json.loads(advkey.report(mismatched, format="json"))
    assert [row["reliable"] for row in reported if row["attack"] == "worst"] == [False]


def test_predict_keeps_names_as_text(cli, model, held_out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(held_out[0][0, 0]).save("=[red]é.PNG", "PNG")
    (name,) = advkey.load(model).classify("=[red]é.PNG")
    assert "=[red]é.PNG" in cli("predict", model, ".").out
    csv = cli("predict", model, ".", "--format", "csv").out
    assert csv.startswith(f"file,class,margin\n./=[red]é.PNG,{name or 'rejected'},")
    assert json.loads(cli("predict", model, ".", "--format", "json").out)[0]["class"] == name


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--defense", "diversifed"), "Did you mean 'diversified'"),
        (("--defense", "plain", "--hash", "sha256"), "does not apply"),
        (("--defense", "plain", "--dense"), "--dense"),
        (("--defense", "diversified", "--transform", "dct"), "BASIS/OPERATOR"),
        (("--members", 0), "--members"),
        (("--size", "big"), "N or HxW"),
    ],
)
def test_bad_options(cli, digits, options, words):
    cli("encode-dataset", digits, *options).assert_refused(words)
