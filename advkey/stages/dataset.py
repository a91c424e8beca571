"""Importing images into a dataset artifact, once for all defenses."""

import re
from pathlib import Path
from typing import Any

from advkey.console import note
from advkey.data.sources import Source, locate
from advkey.errors import AdvkeyError
from advkey.store.artifact import Artifact, StrPath
from advkey.store.tensor_file import Chunks
from advkey.store.workspace import Request, Result, Workspace

_ALGORITHM = 1

Size = int | str | tuple[int, int] | None


def import_dataset(
    source: StrPath, size: Size, data: StrPath | None, workspace: Workspace, force: bool
) -> Artifact:
    if Path(source).suffix == ".safetensors":
        if size is not None:
            raise AdvkeyError("--size cannot change a dataset file. Give the images themselves.")
        return Artifact.open(source, "dataset")
    found = locate(str(source), None if data is None else Path(data))
    height_and_width = _parse_size(size)
    request = Request("dataset", found.name, _ALGORITHM, {}, outside=[found.stamp(), size])
    return workspace.produce(request, lambda: _import(found, height_and_width), force=force)


def _parse_size(size: Size) -> tuple[int, int] | None:
    if size is None or isinstance(size, tuple):
        return size
    if not (match := re.fullmatch(r"(\d{1,9})(?:[xX×](\d{1,9}))?", str(size))):
        raise AdvkeyError(f"--size takes N or HxW, such as 32 or 48x64, not '{size}'.")
    return int(match[1]), int(match[2] or match[1])


def _import(source: Source, size: tuple[int, int] | None) -> Result:
    from advkey.data.importer import read

    imported = read(source, size)
    counts = {name: len(split.labels) for name, split in imported.splits.items()}
    note(
        f"{source.name}: {len(imported.classes)} classes at {'×'.join(map(str, imported.shape))}; "
        + ", ".join(f"{count:,} {name}" for name, count in counts.items())
    )
    contents: dict[str, Any] = {}
    for name, split in imported.splits.items():
        contents[f"{name}.labels"] = split.labels
        pieces = (chunk.ravel() for chunk in split.chunks())
        contents[f"{name}.images"] = Chunks("uint8", (counts[name], *imported.shape), pieces)
    facts = {"name": source.name, "classes": imported.classes, "shape": imported.shape}
    return Result(contents, {"data": {**facts, "profile": imported.profile, "counts": counts}})
