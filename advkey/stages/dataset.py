"""Importing images into a dataset artifact, once for all defenses."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

from advkey.console import note, status
from advkey.data.depth import white_for
from advkey.data.files import some_of
from advkey.data.listing import Columns
from advkey.data.model_input import ModelInput
from advkey.data.profiles import PROFILES
from advkey.data.sources import NAMES, locate
from advkey.errors import AdvkeyError
from advkey.manifests.dataset import SPLITS, DatasetFile
from advkey.manifests.records import Counts, DataDetails, DataInfo
from advkey.stages.options import Config, Context, flag_of, resolved
from advkey.store.artifact import StrPath
from advkey.store.atomic import writing
from advkey.store.tensor_file import Chunks
from advkey.store.workspace import Request, Result
from advkey.threat import ThreatModel

if TYPE_CHECKING:
    from advkey.data.importer import Imported

_ALGORITHM = 3
_CLASSES_SHOWN = 20

SOURCES = f"{', '.join(NAMES)}, or your own folder, .csv, .jsonl, .parquet or .npz."

Size = int | str | tuple[int, int] | None


@dataclass(frozen=True, kw_only=True)
class DataConfig(Config):
    """The options of any stage that reads a user's images."""

    size: Size = resolved(None, "Resize images to N or HxW.")
    bit_depth: int | None = resolved(
        None, "The bits that 16-bit files really use, such as 12. Default: from their values."
    )
    path_column: str | None = resolved(None, "The column of a table that names each image.")
    label_column: str | None = resolved(None, "The column of a table that holds each class.")
    group_column: str | None = resolved(
        None, "Keep rows that agree in this column, such as a patient, in one split."
    )
    data: StrPath | None = resolved(None, "Folder in which data sets by name are kept.")


def import_dataset(
    source: StrPath, config: DataConfig, context: Context, model: ModelInput | None = None
) -> DatasetFile:
    """With a `model` that was trained elsewhere, test images are enough."""
    if Path(source).suffix == ".safetensors":
        for name in ("size", "bit_depth", "path_column", "label_column", "group_column"):
            if getattr(config, name) is not None:
                raise AdvkeyError(
                    f"{flag_of(name)} cannot change a dataset file. Give the images themselves."
                )
        if model and (model.crop or model.classes):
            raise AdvkeyError("This model has its own crop or classes. Give the images themselves.")
        return DatasetFile.open(source)
    named = config.path_column, config.label_column
    folder, columns = (
        None if config.data is None else Path(config.data),
        Columns(*named) if any(named) else None,
    )
    found, white = locate(str(source), folder, columns), white_for(config.bit_depth)
    size, workspace = _parse_size(config.size) or (model.size if model else None), context.workspace
    asked = [found.stamp(), config.size, config.group_column, *named, white, *filter(None, [model])]
    with ExitStack() as files:

        def compute() -> Result:
            from advkey.data.importer import read

            spool = files.enter_context(TemporaryFile(dir=workspace.folder("datasets")))
            with writing(workspace.root):
                imported = read(found, size, config.group_column, spool, model, white)
            return _stored(found.name, imported, model)

        request = Request(
            "dataset", found.name, _ALGORITHM, None, outside=asked, may_be_stored=True
        )
        dataset = DatasetFile.open(workspace.produce(request, compute, force=context.force).path)
    if str(source) not in NAMES and not (model and model.classes):
        note(f"The classes are {some_of(dataset.data.classes, _CLASSES_SHOWN)}.")
    return dataset


def _parse_size(size: Size) -> tuple[int, int] | None:
    if size is None or isinstance(size, tuple):
        return size
    if not (match := re.fullmatch(r"(\d{1,9})(?:[xX×](\d{1,9}))?", str(size))):
        raise AdvkeyError(f"--size takes N or HxW, such as 32 or 48x64, not '{size}'.")
    return int(match[1]), int(match[2] or match[1])


def _stored(name: str, imported: Imported, model: ModelInput | None) -> Result:
    counts = {split: len(own.labels) for split, own in imported.splits.items()}
    status(
        f"{name}: {len(imported.classes):,} classes at {'×'.join(map(str, imported.shape))}; "
        + ", ".join(f"{count:,} {split}" for split, count in counts.items())
    )
    contents: dict[str, Any] = {}
    for split in SPLITS:
        own, count = imported.splits.get(split), counts.setdefault(split, 0)
        contents[f"{split}.labels"] = Chunks("int64", (count,), [own.labels] if own else [])
        pieces = (chunk.ravel() for chunk in (own.chunks() if own else ()))
        contents[f"{split}.images"] = Chunks("uint8", (count, *imported.shape), pieces)
    if imported.budgets:
        budget = ThreatModel.parse("linf", PROFILES[imported.budgets].eps["linf"])
        status(f"Attacks and adversarial training will default to {budget}.")
    facts = imported.classes, imported.shape, imported.profile, Counts(**counts), imported.budgets
    crop = model.crop if model else None
    return Result(
        contents, DataDetails(DataInfo(name, *facts, imported.seen, crop, imported.white))
    )
