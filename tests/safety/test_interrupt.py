"""Ctrl-C, sent as a terminal sends it: to the whole process group."""

import os
import signal
import subprocess
import sys

import pytest
from PIL import Image

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")

PROGRAM = """
import os, signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)
def pause(*_):
    print(flush=True)
    for _ in range(600):  # a signal that comes just before a sleep waits for its end
        time.sleep(0.1)
{}
from advkey.__main__ import main
main()
"""
MOMENTS = {
    "importing": """
class Finder:
    def find_spec(name, *_):
        if name == {module!r}:
            try:
                pause()
            except BaseException:  # as some libraries do while they load
                import traceback; traceback.print_exc()
sys.meta_path.insert(0, Finder)
""",
    "writing": "os.fsync = pause",
    "starting workers": """
from advkey.data import image_files
from advkey.jobs import worker
image_files._FILES_PER_BATCH, os.process_cpu_count = 1, lambda: 2
worker._CODE = "import time; time.sleep(60)"
worker.Worker.receive = pause
""",
    "leaving": "import atexit; atexit.register(pause); sys.argv[1:] = ['keygen', '-o', 'k']",
}


@pytest.mark.parametrize(
    "setup",
    [
        *(MOMENTS["importing"].format(module=module) for module in ("typer", "numpy")),
        *(setup for moment, setup in MOMENTS.items() if moment != "importing"),
    ],
    ids=["importing typer", "importing numpy", *list(MOMENTS)[1:]],
)
def test_it_exits_at_once_and_quietly(tmp_path, setup):
    for number in range(20):
        (folder := tmp_path / "photos" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), number).save(folder / f"{number}.png")
    command = [sys.executable, "-c", PROGRAM.format(setup), "encode-dataset", "photos"]
    with subprocess.Popen(
        [*command, "--artifacts", "cache"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        assert b"\n" in process.stdout  # reads up to the pause
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=20)  # a worker left behind would hold stderr open
    assert process.returncode == 130
    assert b"Traceback" not in errors and b"KeyboardInterrupt" not in errors
    assert not list(tmp_path.rglob("*.partial"))
