"""What commands put on stdout, and the reports and figures that they write."""

import os
import re
import stat
import sys
from contextlib import suppress
from pathlib import Path

from advkey.console import printable
from advkey.errors import AdvkeyError
from advkey.store.atomic import atomic_file

_READ = 64 << 20  # more than any report or figure, and less than a dataset
_ARTIFACT = re.compile(rb"PAR1|.{4}\0{4}\{", re.DOTALL)  # parquet or safetensors, even if damaged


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


def write_document(path: Path, content: bytes, force: bool, secret: bool) -> None:
    """Print `path` once it holds `content`. Even `force` never replaces an artifact or a key."""
    if path.exists() and (old := _start_of(path)) != content:
        if old is None or _ARTIFACT.match(old):
            raise AdvkeyError(
                f"{path} is an artifact, a key or no plain file, so it is never replaced."
            )
        if not force:
            raise AdvkeyError(f"{path} exists. Add --force to replace it.")
    with atomic_file(path, secret=secret) as file:
        file.write(content)
    print_path(path)


def _print_bytes(content: bytes) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(content)
    sys.stdout.flush()


def _start_of(path: Path) -> bytes | None:
    """None for a folder, a pipe or a device."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(_READ)
