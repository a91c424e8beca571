"""Jobs, and another Python process to run them in.

`multiprocessing` would either fork a process that has torch's threads, or run the user's script
again. So this is a plain subprocess, which reads a pickled call and answers with a pickle.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryFile
from threading import Thread
from typing import IO, Any, NamedTuple, cast

from advkey.errors import AdvkeyError

# On Windows, Ctrl-C reaches the whole console. The parent alone reports it, and ends its workers.
_CODE = """
import sys
sys.path[:] = sys.argv[1:]
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
from advkey.jobs.worker import serve
serve()
"""


class Failure(NamedTuple):
    reason: str
    is_final: bool = False  # a mistake in the request, which another try would repeat


@dataclass(frozen=True)
class Job:
    name: str
    work: Callable[[str | None], object]  # takes a device, and leaves its result in the cache

    def __call__(self, device: str | None) -> Failure | None:
        try:
            self.work(device)
        except AdvkeyError as error:
            return Failure(str(error), is_final=True)
        return None


class WorkerDied(Exception):
    """Its message is the exit status, with the last line that the process printed."""


class Worker:
    def __init__(self) -> None:
        self._log = TemporaryFile()  # noqa: SIM115 (`close` does)
        self._process = subprocess.Popen(
            [sys.executable, "-c", _CODE, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"OMP_WAIT_POLICY": "PASSIVE"},  # spinning would starve the others
            start_new_session=True,  # so that Ctrl-C cannot reach it before it ignores that
        )
        self._calls = cast(IO[bytes], self._process.stdin)
        self._answers = cast(IO[bytes], self._process.stdout)

    def send(self, call: Callable[[], object]) -> None:
        with suppress(BrokenPipeError):  # `receive` reports a worker that has died
            self._calls.write(pickle.dumps(call))
            self._calls.flush()

    def receive(self) -> Any:
        """What the call returned. An AdvkeyError that it raised is raised here."""
        try:
            answer = pickle.load(self._answers)
        except EOFError, pickle.UnpicklingError:
            status = self._process.wait()
            self._log.seek(0)
            last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise WorkerDied(f"it ended with status {status} ({last}).") from None
        if isinstance(answer, AdvkeyError):
            raise answer
        return answer

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.communicate()
        self._log.close()


def _end_with(parent: int) -> None:
    """A parent that is killed cannot end its workers, which would go on holding their GPUs."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def serve() -> None:
    parent = os.getppid()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the work prints, from Python or from C, goes to the log
    Thread(target=_end_with, args=[parent], daemon=True).start()
    with suppress(EOFError, BrokenPipeError):  # the parent has ended
        while True:
            call = pickle.load(sys.stdin.buffer)
            try:
                answer = call()
            except AdvkeyError as error:
                answer = error
            pickle.dump(answer, answers)
            answers.flush()
