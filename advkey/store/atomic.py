"""Writes that leave a file whole or absent."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from advkey.errors import AdvkeyError
from advkey.store.partial import partial_beside

_FIXES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some space, or choose"),
    **dict.fromkeys((errno.EROFS, errno.EACCES, errno.EPERM), "Make it writable, or choose"),
}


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
