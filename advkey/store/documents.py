"""Files that are not artifacts: reports, figures and exported models."""

import re
from pathlib import Path

from advkey.errors import AdvkeyError, refuse_pasted_key
from advkey.store.atomic import atomic_file

_ARTIFACT = re.compile(rb"PAR1|.{4}\0{4}\{", re.DOTALL)  # parquet or safetensors, even if damaged


def write_document(path: Path, content: bytes, force: bool, secret: bool) -> Path:
    """Even `force` never replaces an artifact or a key."""
    refuse_pasted_key(path)
    if path.exists() and (old := _start_of(path, len(content) + 16)) != content:
        if old is None or _ARTIFACT.match(old):
            raise AdvkeyError(
                f"{path} is an artifact, a key or no plain file, so it is never replaced."
            )
        if not force:
            raise AdvkeyError(f"{path} exists. Add --force to replace it.")
    with atomic_file(path, secret=secret) as file:
        file.write(content)
    return path


def _start_of(path: Path, length: int) -> bytes | None:
    """None for a folder, a pipe or a device."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(length)
