"""Jobs on this machine: a process for each, and one at a time on each listed device."""

import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from advkey.jobs.job import Failure, Job

# Not multiprocessing, which would run the user's script again in every process.
_SERVE = "from advkey.jobs.job import serve; serve()"


def run_side_by_side(jobs: Sequence[Job], devices: Sequence[str | None]) -> list[Failure | None]:
    free: SimpleQueue[str | None] = SimpleQueue()
    for device in devices:
        free.put(device)
    started: list[subprocess.Popen[bytes]] = []

    def run(job: Job) -> Failure | None:
        device = free.get()
        try:
            started.append(process := _start())
            answer, errors = process.communicate(pickle.dumps((job, device)))
        finally:
            free.put(device)
        if process.returncode:
            last = errors.decode(errors="replace").strip().rpartition("\n")[2]
            return Failure(f"it ended with status {process.returncode} ({last}).")
        failure: Failure | None = pickle.loads(answer)
        return failure

    pool = ThreadPoolExecutor(len(devices))
    try:
        return list(pool.map(run, jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for process in started:
            process.kill()


def _start() -> subprocess.Popen[bytes]:
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OMP_WAIT_POLICY": "PASSIVE",  # threads that spin would starve the other jobs'
    }
    pipe = subprocess.PIPE
    command = [sys.executable, "-P", "-c", _SERVE]
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)
