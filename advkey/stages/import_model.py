"""import-model: take in a model that was trained elsewhere, with the images to judge it on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

from advkey.data.files import read_text
from advkey.data.limits import MAX_OUTPUTS
from advkey.errors import AdvkeyError
from advkey.manifests.records import ImportedSettings
from advkey.parameters import comma_separated
from advkey.stages.dataset import SOURCES, DataConfig, import_dataset
from advkey.stages.options import STORED, Context, argument, as_function, resolved
from advkey.store.artifact import StrPath
from advkey.store.tensor_file import contents_digest
from advkey.store.workspace import Request
from advkey.training.plan import OperatingPoint

_ALGORITHM = 1

Numbers = Sequence[float] | str | float | None


@dataclass(frozen=True, kw_only=True)
class ImportConfig(DataConfig):
    spec: StrPath = argument("module:function, a torchvision name, timm:NAME, or an .onnx file.")
    source: StrPath = argument(f"Labelled images: {SOURCES}")
    weights: StrPath | None = resolved(
        None, "Its weights: safetensors, .pt, .pth or .ckpt. Default: its own."
    )
    classes: StrPath | None = resolved(
        None, "A text file that names its outputs, a line each, if they are not the data's classes."
    )
    mean: Numbers = resolved(None, "Subtracted from 0–1 images: one number, or three with commas.")
    std: Numbers = resolved(None, "Then they are divided by this. Both default to the model's own.")
    threshold: float | None = resolved(
        None, "Reject when the top softmax probability is below this."
    )
    reject_rate: float | None = resolved(
        None, "Or set it to reject this share of validation images."
    )
    name: str | None = resolved(None, "The model's name in reports.")


def run_import_model(config: ImportConfig, context: Context) -> Path:
    """Take in a model that was trained elsewhere, so that it can be audited. Trains nothing."""
    if config.threshold is not None and config.reject_rate is not None:
        raise AdvkeyError("Give one of --threshold and --reject-rate.")
    if not 0 <= (config.threshold or 0) <= 1:
        raise AdvkeyError("--threshold is a probability from 0 to 1, such as 0.8.")
    OperatingPoint(config.reject_rate)
    mean, std = _numbers("--mean", config.mean), _numbers("--std", config.std)
    if any(value <= 0 for value in std) or any(abs(value) > 1 for value in mean):
        raise AdvkeyError("--mean and --std are on the 0–1 scale, and --std is more than 0.")
    classes = _class_names(Path(config.classes)) if config.classes else None

    from advkey.devices import seeded, work_on
    from advkey.models.imported import examine
    from advkey.models.sources import find_model

    device, weights = (
        work_on(context.device),
        Path(config.weights) if config.weights else None,
    )
    with seeded("import"):
        source = find_model(str(config.spec), weights)
    needs = source.input
    if config.size is not None:  # the model's own crop belongs to its own size
        needs = replace(needs, crop=None)
    if classes:
        needs = replace(needs, classes=classes, are_defaults=False)
    if needs.channels is None and 3 in (len(mean), len(std)):
        needs = replace(needs, channels=3)
    dataset = import_dataset(config.source, config, context, needs)
    settings = ImportedSettings(
        source.kind,
        source.spec,
        mean or [*map(float, source.mean)],
        std or [*map(float, source.std)],
        config.threshold,
        config.reject_rate,
        config.name or (weights.stem if weights else source.spec),
    )
    # Only running it shows whether a model, which may be a service, is still the same.
    with seeded("examine"):
        result = examine(source, settings, dataset, device)
    outside = [contents_digest(cast(dict[str, Any], result.contents)), result.details]
    request = Request(
        "model",
        f"{dataset.data.name}-{settings.name}",
        _ALGORITHM,
        settings,
        [dataset],
        outside=outside,
    )
    return context.workspace.produce(
        config.keyed(request), lambda: result, context.output, context.force
    ).path


import_model = as_function(run_import_model, "device", "trust_code", *STORED)


def _numbers(name: str, given: Numbers) -> list[float]:
    try:
        values = [float(Fraction(part)) for part in comma_separated(given)]
    except ValueError, ZeroDivisionError, OverflowError:
        values = [math.nan] * 2
    if len(values) not in (0, 1, 3):
        raise AdvkeyError(f"{name} takes one number or three, such as 0.485,0.456,0.406.")
    return values


def _class_names(path: Path) -> list[str]:
    names = [line.strip() for line in read_text(path).rstrip().splitlines()]
    if not (2 <= len(names) <= MAX_OUTPUTS and all(names)) or "\0" in "".join(names):
        raise AdvkeyError(
            f"{path} must be UTF-8 text that names 2 to {MAX_OUTPUTS:,} outputs, a line each, "
            "with no blank line."
        )
    return names
