"""Decoding many image files on every core.

Small images hold the GIL, so threads do not help. `multiprocessing` would either fork a process
that has torch's threads or run the user's script again. So a worker is a plain subprocess that
runs this module: it reads a line of JSON and answers with another, followed by raw bytes.
"""

import json
import os
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, cast

from advkey.data.pictures import raster
from advkey.errors import AdvkeyError
from advkey.shape import Shape

_MAX_WORKERS = 8
_BATCHES_WORTH_A_WORKER = 4
# On Windows, Ctrl-C reaches the whole console. The parent alone reports it, and ends its workers.
_WORKER_CODE = """
import sys
sys.path[:] = sys.argv[1:]
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
from advkey.data.workers import serve
serve()
"""


def decode(batches: Sequence[Sequence[str]], shape: Shape) -> Iterator[bytes]:
    """For each batch in order, its rasters."""
    count = min(_usable_cores(), _MAX_WORKERS, len(batches) // _BATCHES_WORTH_A_WORKER)
    if count < 2:
        yield from (_decode_batch(files, shape) for files in batches)
        return
    with ExitStack() as stack:
        busy: deque[_Worker] = deque()
        for files in batches[:count]:
            busy.append(stack.enter_context(_started_worker()))
            busy[-1].send(files, shape)
        for files in batches[count:]:
            answer = busy[0].receive()
            busy[0].send(files, shape)
            busy.rotate(-1)
            yield answer
        yield from (worker.receive() for worker in busy)


def serve() -> None:
    for request in sys.stdin.buffer:
        if not request.endswith(b"\n"):
            return  # The parent was killed as it wrote.
        try:
            answer, error = _decode_batch(*json.loads(request)), None
        except AdvkeyError as failure:
            answer, error = b"", str(failure)
        try:
            _write(sys.stdout.buffer, [len(answer), error], answer)
        except BrokenPipeError:
            os._exit(1)  # The parent was killed; a normal exit would complain as it flushed.


def _decode_batch(files: Sequence[str], shape: Shape) -> bytes:
    return b"".join(raster(file, shape) for file in files)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _write(pipe: IO[bytes], header: object, body: bytes = b"") -> None:
    pipe.write(json.dumps(header).encode() + b"\n" + body)
    pipe.flush()


class _Worker:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._requests = cast(IO[bytes], process.stdin)
        self._answers = cast(IO[bytes], process.stdout)
        self._first_file = ""

    def send(self, files: Sequence[str], shape: Shape) -> None:
        self._first_file = files[0]
        with suppress(BrokenPipeError):  # `receive` reports a worker that has died.
            _write(self._requests, [files, shape])

    def receive(self) -> bytes:
        if header := self._answers.readline():
            length, error = json.loads(header)
            if error:
                raise AdvkeyError(error)
            if len(answer := self._answers.read(length)) == length:
                return answer
        raise AdvkeyError(
            f"The image decoder stopped at or soon after {self._first_file}. "
            "Free some memory, or look for a damaged file there."
        )


@contextmanager
def _started_worker() -> Iterator[_Worker]:
    command = [sys.executable, "-c", _WORKER_CODE, *map(str, sys.path)]
    # Detached from the terminal, a worker that has yet to ignore Ctrl-C cannot receive it.
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    )
    try:
        yield _Worker(process)
    finally:
        process.kill()
        process.communicate()
