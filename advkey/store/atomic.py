"""Writes that leave a file whole or absent, and clearing away what killed writers left."""

import errno
import hashlib
import os
import platform
import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from advkey.errors import AdvkeyError

_FIXES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some space, or choose"),
    **dict.fromkeys((errno.EROFS, errno.EACCES, errno.EPERM), "Make it writable, or choose"),
}
_HOST = hashlib.sha256(platform.node().encode(errors="replace")).hexdigest()[:8]
_NAME = re.compile(r"\..+\.(?P<host>[0-9a-f]{8})?[0-9a-f]{8}\.partial")
_ABANDONED_AFTER = 24 * 3600  # seconds without a write


@contextmanager
def atomic_file(path: Path, *, secret: bool, replace: bool = True) -> Iterator[BinaryIO]:
    """Yield a temporary file that becomes `path` only if the block finishes.

    A secret file is 0600 from its creation. Without `replace`, an existing `path` raises
    FileExistsError, even if another process made it a moment ago.
    """
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial_beside(path, 0o600 if secret else 0o666) as (partial, file):
            yield file
            file.flush()
            os.fsync(file.fileno())
            file.close()  # Windows cannot rename an open file
            (os.replace if replace else os.link)(partial, path)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a full disk or a read-only folder by the name that the user knows."""
    try:
        yield
    except OSError as error:
        if error.errno not in _FIXES:
            raise
        raise AdvkeyError(
            f"Cannot write {path}: {error.strerror}. {_FIXES[error.errno]} another folder."
        ) from error


@contextmanager
def partial_beside(path: Path, mode: int) -> Iterator[tuple[Path, BinaryIO]]:
    """Yield a new file, which stays locked even once it is closed, and then remove its name."""
    while True:
        partial = path.with_name(f".{path.name}.{_HOST}{secrets.token_hex(4)}.partial")
        with ExitStack() as stack:
            stack.callback(_remove, partial)
            file = stack.enter_context(
                open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode))
            )
            with suppress(OSError):  # some file systems have no locks
                stack.enter_context(_locked(file, wait=True))
            if partial.exists():  # else it was taken for abandoned just before it was locked
                yield partial, file
                return


def remove_abandoned(folder: Path) -> None:
    """The lock dies with its writer. Another machine's may not show here, so age decides those."""
    with suppress(OSError):
        for partial in folder.glob(".*.partial"):
            if name := _NAME.fullmatch(partial.name):
                with suppress(OSError):
                    _remove_if_abandoned(partial, is_local=name["host"] == _HOST)


def _remove_if_abandoned(partial: Path, is_local: bool) -> None:
    if is_local and sys.platform != "win32":
        with partial.open("r+b") as file, _locked(file, wait=False):
            partial.unlink()
    elif time.time() - partial.stat().st_mtime > _ABANDONED_AFTER:
        partial.unlink()


@contextmanager
def _locked(file: BinaryIO, wait: bool) -> Iterator[None]:
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            holder = os.dup(file.fileno())
            stack.callback(os.close, holder)
            fcntl.flock(holder, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def _remove(partial: Path) -> None:
    with suppress(OSError):
        partial.unlink()
