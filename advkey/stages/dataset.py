"""Importing images into a dataset artifact, once for all defenses."""

import re
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from advkey.console import note
from advkey.data.profiles import PROFILES
from advkey.data.sources import Source, locate
from advkey.errors import AdvkeyError
from advkey.search.budget import Budget
from advkey.store.artifact import Artifact, StrPath
from advkey.store.atomic import writing
from advkey.store.tensor_file import Chunks
from advkey.store.workspace import Request, Result, Workspace

_ALGORITHM = 2

Size = int | str | tuple[int, int] | None


def import_dataset(
    source: StrPath,
    size: Size,
    data: StrPath | None,
    workspace: Workspace,
    force: bool,
    group_column: str | None = None,
) -> Artifact:
    if Path(source).suffix == ".safetensors":
        for option, value in (("--size", size), ("--group-column", group_column)):
            if value is not None:
                raise AdvkeyError(
                    f"{option} cannot change a dataset file. Give the images themselves."
                )
        return Artifact.open(source, "dataset")
    found = locate(str(source), None if data is None else Path(data))
    height_and_width = _parse_size(size)
    asked = [found.stamp(), size, group_column]
    with ExitStack() as files:

        def compute() -> Result:
            spool = files.enter_context(TemporaryFile(dir=workspace.folder("datasets")))
            with writing(workspace.root):
                return _import(found, height_and_width, group_column, spool)

        request = Request("dataset", found.name, _ALGORITHM, {}, outside=asked)
        return workspace.produce(request, compute, force=force)


def _parse_size(size: Size) -> tuple[int, int] | None:
    if size is None or isinstance(size, tuple):
        return size
    if not (match := re.fullmatch(r"(\d{1,9})(?:[xX×](\d{1,9}))?", str(size))):
        raise AdvkeyError(f"--size takes N or HxW, such as 32 or 48x64, not '{size}'.")
    return int(match[1]), int(match[2] or match[1])


def _import(
    source: Source, size: tuple[int, int] | None, group_column: str | None, spool: IO[bytes]
) -> Result:
    from advkey.data.importer import read

    imported = read(source, size, group_column, spool)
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
    facts: dict[str, Any] = {
        "name": source.name,
        "classes": imported.classes,
        "shape": imported.shape,
    }
    facts |= {"profile": imported.profile, "counts": counts}
    if imported.seen is not None:
        facts["seen"] = imported.seen
    if imported.budgets:
        facts["budgets"] = imported.budgets
        budget = Budget.parse("linf", PROFILES[imported.budgets].eps["linf"])
        note(f"Attacks and adversarial training will default to {budget}.")
    return Result(contents, {"data": facts})
