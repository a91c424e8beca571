"""The program: it takes charge of Ctrl-C before it imports anything slow."""

import io
import os
import signal
import sys
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import NoReturn

_INTERRUPTED = 128 + signal.SIGINT
_SHOW_CURSOR = b"\x1b[?25h\n"  # a progress bar hides it


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # not in a background job
        signal.signal(signal.SIGINT, _unwind)
    for name in ("stdout", "stderr"):
        # If one is closed, the next file to be opened would take its number, and what it is sent.
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has × or ε
    try:
        from advkey import cli

        cli.main()
    finally:
        if signal.getsignal(signal.SIGINT) is _leave:
            _leave()
        if signal.getsignal(signal.SIGINT) is _unwind:
            signal.signal(signal.SIGINT, _leave)  # shutting torch down takes a moment


def _unwind(_: int, frame: FrameType | None) -> None:
    """Let the command tidy up, unless a library might swallow or report the interruption."""
    signal.signal(signal.SIGINT, _leave)
    sys.unraisablehook = _leave
    if any("importlib._bootstrap" in outer.f_code.co_filename for outer, _ in walk_stack(frame)):
        _leave()
    raise KeyboardInterrupt


def _leave(*_: object) -> NoReturn:
    if os.isatty(2):
        os.write(2, _SHOW_CURSOR)
    os._exit(_INTERRUPTED)


if __name__ == "__main__":
    main()
