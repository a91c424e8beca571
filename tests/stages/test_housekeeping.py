import json
import shutil
from pathlib import Path

import pytest
import torch
from filelock import FileLock

import advkey
from advkey.store.scratch import Scratch


@pytest.fixture
def root(digits, tmp_path, monkeypatch):
    monkeypatch.setenv("ADVKEY_ARTIFACTS", str(tmp_path))
    return tmp_path


def test_clean_leaves_all_that_is_the_users(cli, digits, root):
    encoded, unused = (advkey.encode_dataset(digits, members=n) for n in (1, 2))
    model = advkey.train(encoded, steps=2, name="mine")
    attack = advkey.attack(model, attack="pgd", samples=2, set="steps=1")
    result = advkey.evaluate(model, attack)
    (member, *_) = (root / "members").glob("*.safetensors")
    own = [
        advkey.train(encoded, steps=2, seed=1_000_003),  # as an attacker's is seeded
        advkey.keygen(key=root / "members" / "key.safetensors"),
        shutil.copy(member, root / "members" / "kept.safetensors"),
        shutil.copy(model, root / "scratch" / model.name),
    ]
    Scratch(root, "a" * 64).save("abandoned", {"steps": torch.tensor(1)})

    listed = cli("list").out
    assert "digits-mine" in listed and str(result) in listed and "digits-plain" not in listed
    assert "Attackers' surrogates: 2 file(s)" in listed
    before, named = set(root.rglob("*.*")), cli("clean", "--dry-run").out.splitlines()
    assert set(root.rglob("*.*")) == before
    assert "Removed" in cli("clean").err
    gone = before - set(root.rglob("*.*"))
    assert gone == set(map(Path, named)) and member in gone
    assert {file.parent.name for file in gone} == {"members", "surrogates", "scratch"}
    assert not gone & {encoded, unused, model, attack, result, *map(Path, own)}
    assert advkey.report(advkey.evaluate(model, attack, force=True), format="html", gallery=True)
    assert not any(entry["removable"] for entry in json.loads(cli("list", "--json").out))


def test_clean_waits_for_other_work(cli, digits, root):
    encoded = advkey.encode_dataset(digits)
    with FileLock(root / ".locks" / "abc"):
        cli("clean").assert_refused("at work")
    assert encoded.exists()


def test_an_empty_folder(cli, root):
    assert cli("list").status == cli("clean").status == 0 and not list(root.iterdir())
