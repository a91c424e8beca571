"""What commands put on stdout, and the reports and figures that they write."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from advkey.console import printable


def print_path(path: Path) -> None:
    """As the file system spells it, whatever the locale, so that a script can pass it on."""
    if sys.stdout.isatty() or os.name == "nt":
        print(printable(str(path)))
    else:
        _print_bytes(os.fsencode(path) + b"\n")


def print_document(text: str, format: str, secret: bool = False) -> None:
    """A table is for a terminal, and follows the locale. Any other format is UTF-8 when saved."""
    if secret:
        with suppress(OSError, AttributeError):
            if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
                os.fchmod(sys.stdout.fileno(), 0o600)
    if format == "table":
        print(text, end="")
    elif sys.stdout.isatty():
        print("\n".join(map(printable, text.split("\n"))), end="")
    else:
        _print_bytes(text.encode(errors="surrogateescape"))


def _print_bytes(content: bytes) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(content)
    sys.stdout.flush()
