"""Killed writers, full disks, read-only folders, rivals, and what -o may replace."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from advkey.errors import AdvkeyError
from advkey.store import atomic, workspace
from advkey.store.workspace import Request, Result, Workspace

REQUEST = Request("model", "tiny", 1, {})
PRELUDE = """
import os, sys, time
from pathlib import Path
from advkey.store.atomic import atomic_file
from advkey.store.tensor_file import Chunks
from advkey.store.workspace import Request, Result, Workspace
"""


def compute():
    return Result({"weights": np.arange(9)})


@contextmanager
def running(code, folder):
    """A process that has printed its first line."""
    command = [sys.executable, "-c", PRELUDE + code, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_a_partial_file_is_private_and_goes_only_once_its_writer_is_dead(tmp_path):
    code = """
os.umask(0)
with atomic_file(Path(sys.argv[1], "members", "x"), secret=True):
    print(flush=True)
    input()
"""
    with running(code, tmp_path):
        (partial,) = tmp_path.glob("members/.*.partial")
        assert partial.stat().st_mode & 0o777 == 0o600
        Workspace(tmp_path).produce(REQUEST, compute)
        assert partial.exists()
    Workspace(tmp_path).produce(REQUEST, compute, force=True)
    assert list((tmp_path / "members").iterdir()) == []


def test_another_machines_partial_file_is_left_for_a_day(tmp_path):
    recent, old, foreign = (
        tmp_path / name
        for name in (f".a.{'0' * 16}.partial", f".b.{'0' * 16}.partial", ".c.partial")
    )
    for file in (recent, old, foreign):
        file.touch()
    for file in (old, foreign):
        os.utime(file, (0, 0))
    Workspace(tmp_path / "cache").produce(REQUEST, compute, tmp_path / "out")
    assert set(tmp_path.glob(".*.partial")) == {recent, foreign}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("contents", [{"x": np.arange(9)}, pd.DataFrame({"x": range(99_999)})])
def test_a_full_disk_keeps_the_old_result(tmp_path, monkeypatch, contents):
    path = Workspace(tmp_path).produce(REQUEST, compute).path
    before, real = path.read_bytes(), atomic.partial_beside

    @contextmanager
    def on_a_full_disk(*arguments):
        with real(*arguments) as (partial, file), Path("/dev/full").open("wb") as full:
            os.dup2(full.fileno(), file.fileno())
            yield partial, file

    monkeypatch.setattr(atomic, "partial_beside", on_a_full_disk)
    with pytest.raises(AdvkeyError, match=f"Cannot write {path}: No space.*Free some"):
        Workspace(tmp_path).produce(REQUEST, lambda: Result(contents), force=True)
    assert path.read_bytes() == before
    assert not list(path.parent.glob(".*.partial"))


@pytest.mark.parametrize("used", [False, True])
def test_a_read_only_folder_serves_hits_and_refuses_before_the_work(tmp_path, used):
    code = """
import filelock, numpy
from advkey.errors import AdvkeyError
os.chdir(sys.argv[1])
Workspace("warm-up").produce(Request("model", "", 1, {}), lambda: Result({}))
if os.getuid() == 0:
    os.setuid(65534)  # root may write anywhere
for settings in ({}, {"new": 1}):
    try:
        Workspace("cache").produce(Request("model", "tiny", 1, settings), sys.exit)
        print("hit", end="|")
    except AdvkeyError as error:
        print(error, end="|")
"""
    (root := tmp_path / "cache").mkdir()
    if used:
        Workspace(root).produce(REQUEST, compute)
    tmp_path.chmod(0o755)
    for path in (root, *root.rglob("*")):
        path.chmod(0o555)
    answers = subprocess.check_output([sys.executable, "-c", PRELUDE + code, tmp_path], text=True)
    first, second, _ = answers.split("|")
    assert first == "hit" if used else first.startswith("Cannot write")
    assert second.startswith("Cannot write") and "another folder" in second


@pytest.mark.parametrize("survives", [True, False])
def test_a_second_process_waits_for_the_first(tmp_path, monkeypatch, survives):
    code = """
def compute():
    print(flush=True)
    input()
    return Result({"theirs": Chunks("uint8", (1,), [b"x"])})
Workspace(sys.argv[1]).produce(Request("model", "tiny", 1, {}), compute)
"""
    waiting = threading.Event()
    monkeypatch.setattr(workspace, "note", lambda text: "Waiting" in text and waiting.set())
    with ThreadPoolExecutor(1) as pool, running(code, tmp_path) as first:
        second = pool.submit(Workspace(tmp_path).produce, REQUEST, compute)
        assert waiting.wait(60)
        first.communicate(b"\n") if survives else first.kill()
        assert list(second.result(60).arrays()) == ["theirs" if survives else "weights"]


@pytest.mark.parametrize("name", ["key.safetensors", "dataset.safetensors", "README.md", ""])
def test_output_never_replaces_another_file(cli, stored, name):
    before = {file: file.read_bytes() for file in stored.iterdir()}
    source = stored / "dataset.safetensors"
    cli("encode-dataset", source, "-o", stored / name, "--force").assert_refused("never replaced")
    assert {file: file.read_bytes() for file in stored.iterdir()} == before


def test_output_never_replaces_an_input_of_its_own_kind(tmp_path):
    first = Workspace(tmp_path).produce(REQUEST, compute)
    (tmp_path / "link").symlink_to(first.path)
    for given in ({"inputs": [first]}, {"files": [("init", "", tmp_path / "link")]}):
        with pytest.raises(AdvkeyError, match="is an input"):
            Workspace(tmp_path).produce(replace(REQUEST, **given), compute, first.path, force=True)


def test_output_never_replaces_a_file_that_appears_during_the_work(tmp_path):
    def slowly():
        (tmp_path / "out").write_text("mine")
        return compute()

    with pytest.raises(AdvkeyError, match="never replaced"):
        Workspace(tmp_path).produce(REQUEST, slowly, tmp_path / "out", force=True)
    assert (tmp_path / "out").read_text() == "mine"


@pytest.mark.parametrize("own_files", [[], ["models/mine.py"]])
def test_the_cache_stays_out_of_git_and_hides_nothing_else(tmp_path, own_files):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "models").mkdir()
    for name in own_files:
        (tmp_path / name).touch()
    for kind in ("model", "encoded"):
        Workspace(tmp_path).produce(replace(REQUEST, kind=kind), compute)
    untracked = ["git", "ls-files", "--others", "--exclude-standard"]
    assert subprocess.check_output(untracked, cwd=tmp_path, text=True).split() == own_files
