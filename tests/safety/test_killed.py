"""SIGKILL at random moments. ADVKEY_KILLS sets how many for each command."""

import multiprocessing
import os
import random
import sys
import time
from functools import partial

import pytest

import advkey
from advkey.cli import main
from advkey.store.artifact import Artifact
from advkey.store.scratch import Scratch
from advkey.training.checkpoint import Checkpoint

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")

KILLS = int(os.environ.get("ADVKEY_KILLS", "1"))
RECIPE = """
encode = {{ source = '{}', members = 2 }}
train = {{ epochs = 2 }}
attack = {{ attack = "byte-search", samples = 4, quick = true }}
models = [{{}}]
"""


def start(*arguments):
    """Forked from a server that has done the slow imports, so that a kill lands in the work."""
    context = multiprocessing.get_context("forkserver")
    slow = ["advkey.training.ensemble", "advkey.audit.execution", "torch._dynamo", "pandas"]
    context.set_forkserver_preload(["advkey.cli", *slow])
    process = context.Process(target=main, args=([str(argument) for argument in arguments],))
    process.start()
    return process


def finish(*arguments):
    (process := start(*arguments)).join()
    assert process.exitcode == 0


def whole_files(folder):
    files = [file for file in folder.glob("*/*") if file.suffix in (".safetensors", ".parquet")]
    artifacts = list(map(Artifact.open, files))
    assert all(artifact.is_whole() for artifact in artifacts)
    return {a.path.name: a.digest for a in artifacts if a.manifest.kind != "scratch"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["encode-dataset", "train", "attack", "run"])
def test_the_same_command_again_ends_as_an_unbroken_one(digits, model, tmp_path, name):
    (recipe := tmp_path / "recipe.toml").write_text(RECIPE.format(digits))
    arguments = {
        "encode-dataset": [digits, "--dense"],
        "train": [advkey.encode_dataset(digits, members=2), "--epochs=3"],
        "attack": [model, "--knows=key", "--samples=6", "--quick"],
        "run": [recipe],
    }[name]
    finish("--version")
    started = time.perf_counter()
    finish(name, *arguments, "--artifacts", tmp_path / "unbroken")
    seconds, expected = time.perf_counter() - started, whole_files(tmp_path / "unbroken")

    moments, killed = random.Random(name), 0
    while killed < KILLS:
        command = [name, *arguments, "--artifacts", folder := tmp_path / str(moments.random())]
        (process := start(*command)).join(moments.uniform(0, seconds))
        process.kill()
        process.join()
        killed += process.exitcode != 0
        assert whole_files(folder).items() <= expected.items()
        finish(*command)
        assert whole_files(folder) == expected


def interrupted(monkeypatch, kind, after, work, folder):
    """Stop `work` at that many saves, and run it again. Returns its result and all the saves."""
    saves, save = [], kind.save

    def counted(*arguments, **options):
        save(*arguments, **options)
        saves.append(arguments)
        if len(saves) == after:
            raise KeyboardInterrupt

    monkeypatch.setattr(kind, "save", counted)
    with pytest.raises(KeyboardInterrupt):
        work(artifacts=folder)
    assert {file.stat().st_mode & 0o777 for file in folder.glob("scratch/*.s*")} == {0o600}
    return Artifact.open(work(artifacts=folder)), len(saves)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("defense", "options"),
    [("pseudorandom", {"schedule": "paper"}), ("pseudorandom", {}), ("hardened", {})],
)
def test_training_goes_on_from_its_last_epoch(digits, tmp_path, monkeypatch, defense, options):
    encoded = advkey.encode_dataset(digits, defense=defense, members=1)
    work = partial(advkey.train, encoded, epochs=2, **options)
    unbroken = Artifact.open(work())
    resumed, epochs_run = interrupted(monkeypatch, Checkpoint, 1, work, tmp_path)
    assert (resumed.digest, epochs_run) == (unbroken.digest, 2)
    assert not list(tmp_path.glob("scratch/*.safetensors"))


def test_an_attack_goes_on_from_its_last_shard(model, tmp_path, monkeypatch):
    work = partial(advkey.attack, model, attack="apgd,byte-search,creep", samples=3, quick=True)
    unbroken = Artifact.open(work())
    resumed, shards_run = interrupted(monkeypatch, Scratch, 2, work, tmp_path)
    assert (resumed.digest, shards_run) == (unbroken.digest, 3)


def test_force_starts_afresh(model, tmp_path, monkeypatch):
    options = {"attack": "apgd,creep", "samples": 2, "quick": True, "force": True}
    work = partial(advkey.attack, model, **options)
    assert interrupted(monkeypatch, Scratch, 1, work, tmp_path)[1] == 3
