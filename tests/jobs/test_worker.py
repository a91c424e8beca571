import subprocess
import sys

import pytest
from filelock import FileLock

PARENT = """
import functools, sys, time
from advkey.jobs.worker import Worker
worker = Worker()
hold = f"import filelock, sys; sys.held = filelock.FileLock({sys.argv[1]!r}); sys.held.acquire()"
worker.send(functools.partial(exec, hold, {}))
worker.receive()
worker.send(functools.partial(time.sleep, 60))
print(flush=True)
time.sleep(60)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="a process there keeps its parent's id")
def test_a_busy_worker_ends_when_its_parent_is_killed(tmp_path):
    lock = FileLock(tmp_path / "lock")
    line = [sys.executable, "-c", PARENT, lock.lock_file]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        with pytest.raises(TimeoutError):
            lock.acquire(timeout=0)
        parent.kill()
    with lock.acquire(timeout=10):
        pass
