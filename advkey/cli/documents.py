"""Writing a report or a figure, which unlike an artifact has no manifest to know it by."""

from collections.abc import Callable
from pathlib import Path

from advkey.errors import AdvkeyError
from advkey.store.atomic import atomic_file

_READ = 64 << 20  # more than any report or figure, and less than a dataset


def write_document(
    path: Path, content: bytes, kind: str, is_of_kind: Callable[[bytes], bool], force: bool
) -> None:
    """Print `path` once it holds `content`. `force` replaces only a file of the same kind."""
    if path.exists() and (old := _start_of(path)) != content:
        if old is None or not is_of_kind(old):
            raise AdvkeyError(f"{path} is not a {kind}, so it is never replaced.")
        if not force:
            raise AdvkeyError(f"{path} exists. Add --force to replace it.")
    with atomic_file(path, secret=False) as file:
        file.write(content)
    print(path)


def _start_of(path: Path) -> bytes | None:
    """None for a folder, a pipe or a device."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(_READ)
