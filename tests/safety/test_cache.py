"""A hit is never stale or damaged, and survives a move."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import advkey
from advkey.registry import import_foreign, source_digests
from advkey.store import workspace
from advkey.store.artifact import Artifact

TINY = {"arch": "lenet", "epochs": 1}


def rewrite_unnoticed(path, content):
    """Keep the size and the modification time."""
    before = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def flip_a_bit(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    rewrite_unnoticed(path, content)


@pytest.fixture
def photos(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    monkeypatch.delenv("ADVKEY_ARTIFACTS")
    rows = ["path,label"]
    for number, pixels in enumerate(np.random.default_rng(0).bytes(12)):
        Image.new("L", (12, 12), pixels).save(f"{number}.bmp")
        rows.append(f"{number}.bmp,{number % 2}")
    (project / "list.csv").write_text("\n".join(rows))
    return project / "list.csv"


@pytest.mark.parametrize("changed", ["3.bmp", "list.csv"], ids=["pixel", "label"])
def test_one_bit_of_the_source_misses(photos, changed):
    first = advkey.encode_dataset(photos)
    assert advkey.encode_dataset(photos) == first
    flip_a_bit(photos.with_name(changed), -1)
    assert advkey.encode_dataset(photos) != first


def test_the_key_and_every_setting_miss(photos):
    encodings = [{}, {"key": bytes(16)}, {"size": 13}, {"context": "x"}, {"code_bits": 6}]
    paths = [advkey.encode_dataset(photos, members=1, **options) for options in encodings]
    trainings = [{}, {"epochs": 2}, {"seed": 1}, {"reject_rate": 0.5}, {"tau": 1}]
    paths += [advkey.train(paths[0], **TINY | options) for options in trainings]
    assert len({Artifact.open(path).digest for path in paths}) == len(paths)


@pytest.mark.parametrize(
    "statement",
    ["import {}", "from {} import VALUE", "import importlib; importlib.import_module('{}')"],
)
def test_an_edited_helper_misses_and_old_code_never_runs_in_its_place(
    user_module, tmp_path, monkeypatch, statement
):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    module = user_module("")
    near, far = tmp_path / f"{module}_near.py", tmp_path / f"{module}_far.py"
    far.write_text("VALUE = 1")
    near.write_text(f"from {far.stem} import VALUE")
    body = f"{statement.format(near.stem)}; import sys; return sys.modules['{near.stem}'].VALUE"
    name = user_module(f"def value():\n    {body}") + ":value"
    first = source_digests([name])
    assert import_foreign("network", name)() == 1
    (tmp_path / "unrelated.py").write_text("")
    assert source_digests([name]) == first
    rewrite_unnoticed(far, b"VALUE = 2")
    with pytest.raises(advkey.AdvkeyError, match="Restart Python"):
        source_digests([name])
    del sys.modules[module]  # as in a new process
    assert source_digests([name]) != first


@pytest.mark.parametrize("folder", ["datasets", "encoded", "members", "models"])
def test_a_damaged_file_is_made_again(photos, folder):
    def run():
        return advkey.train(advkey.encode_dataset(photos, members=1), **TINY)

    model = run()
    (path,) = photos.parent.glob(f"artifacts/{folder}/*.safetensors")
    flip_a_bit(path, -1)
    if folder == "members":
        model.unlink()
    assert not Artifact.open(path).is_whole()
    run()
    assert Artifact.open(path).is_whole()


def test_a_file_too_slow_to_check_is_made_again_once_a_reader_has_failed(stored, monkeypatch):
    monkeypatch.setattr(workspace, "_QUICK_TO_CHECK", 0)
    encoded = advkey.encode_dataset(stored / "dataset.safetensors", members=1)
    evaluation = advkey.evaluate(model := advkey.train(encoded, **TINY))
    for path, at, read, make in (
        (evaluation, 30, advkey.report, lambda: advkey.evaluate(model)),
        (model, -1, advkey.load, lambda: advkey.train(encoded, **TINY)),
    ):
        flip_a_bit(path, at)
        with pytest.raises(advkey.AdvkeyError, match="damaged"):
            read(path)
        read(make())
        assert not list(path.parent.glob(".*.damaged"))


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_project_that_has_moved_still_hits(photos, tmp_path, monkeypatch, carry):
    def run():
        model = advkey.train(advkey.encode_dataset(photos.name, members=1), **TINY)
        return advkey.evaluate(model)

    def written():
        files = Path("artifacts").glob("[em]*/*")  # all but the dataset, whose images moved too
        return {file: file.stat().st_ino for file in files}

    first = run()
    monkeypatch.chdir(carry(photos.parent, tmp_path / "elsewhere"))
    before = written()
    assert (run(), written()) == (first, before)
    assert Artifact.open(first).input_path("dataset").resolve().is_relative_to(Path.cwd())
