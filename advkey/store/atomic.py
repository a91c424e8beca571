"""Writes that leave a file whole or absent."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_file(path: Path, *, secret: bool, replace: bool = True) -> Iterator[BinaryIO]:
    """Yield a temporary file that becomes `path` only if the block finishes.

    A secret file is 0600 from its creation. Without `replace`, an existing `path` raises
    FileExistsError, even if another process made it a moment ago.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    mode = 0o600 if secret else 0o666
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(partial, path)
    finally:
        partial.unlink(missing_ok=True)
