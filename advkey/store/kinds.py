"""What each kind of artifact must hold. A digest proves nothing here: anyone can compute one."""

from dataclasses import dataclass
from typing import Any

from advkey.schema import require, require_type
from advkey.store import records
from advkey.store.manifest import Manifest
from advkey.store.tensor_file import Layout


@dataclass(frozen=True)
class Kind:
    made_by: str
    record: type  # of its settings and details together
    inputs: tuple[str, ...] = ()


KINDS = {
    "key": Kind("keygen", dict),
    "dataset": Kind("encode-dataset", records.Dataset),
    "encoded": Kind("encode-dataset", records.Encoded, ("dataset",)),
    "model": Kind("train", records.Model, ("dataset",)),
    "attack": Kind("attack", records.Attack, ("dataset", "model")),
    "evaluation": Kind("evaluate", records.Evaluation),
}
_SPLITS = ("train", "val", "test")
_SETTINGS = {"design", "context", "schedule", "init", "reject_rate", "accuracy", "members"}
_OUTCOMES = ("correct", "wrong", "rejected")


def check_header(manifest: Manifest, layout: Layout) -> None:
    """Everything that can be known without reading the contents."""
    kind, details = KINDS[manifest.kind], manifest.details
    fields = details
    if manifest.kind != "evaluation":  # whose details repeat its settings
        fields = {name: value for name, value in details.items() if name not in _SETTINGS}
        fields |= {name: value for name, value in manifest.settings.items() if name in _SETTINGS}
    require_type(fields, kind.record, manifest.kind)
    for name in (*kind.inputs, *(["init"] if fields.get("init") else [])):
        require(name in manifest.inputs, f"it does not name its {name}")
    if issubclass(kind.record, records.Dataset):
        require(details["data"]["shape"][0] in (1, 3), "its images are neither grey nor colour")

    if manifest.kind == "key":
        require_array(layout, "secret", "uint8", None)
    elif manifest.kind == "dataset":
        for split in _SPLITS:
            count = details["data"]["counts"][split]
            require_array(layout, f"{split}.images", "uint8", count, *details["data"]["shape"])
            require_array(layout, f"{split}.labels", "int64", count)
    elif manifest.kind == "attack":
        (rows,) = require_array(layout, "sample", "int64", None)
        require_array(layout, "images", "uint8", rows, None, None, None)
        for name in ("run", "target", "queries"):
            require_array(layout, name, "int64", rows)
        require(all(shape[:1] == (rows,) for _, shape in layout.values()), "its rows are uneven")


def require_array(layout: Layout, name: str, dtype: str, *wanted: int | None) -> tuple[int, ...]:
    """Return the array's shape. None in `wanted` allows any length."""
    found, shape = layout.get(name, ("", ()))
    fits = len(shape) == len(wanted) and all(
        length in (None, actual) for length, actual in zip(wanted, shape, strict=True)
    )
    require(found == dtype and fits, f"its array '{name}' is missing or of the wrong shape")
    return shape


def check_contents(manifest: Manifest, contents: Any) -> None:
    """Numbers that will be used as indices."""
    details = manifest.details
    if manifest.kind == "dataset":
        for split in _SPLITS:
            require_within(contents, f"{split}.labels", 0, len(details["data"]["classes"]))
    elif manifest.kind == "attack":
        require_within(contents, "run", 0, len(details["runs"]))
        require_within(contents, "sample", 0, records.MAX_IMAGES)
    elif manifest.kind == "evaluation":
        _check_rows(contents, len(details["classes"]), len(details["runs"]))


def require_within(columns: Any, name: str, start: int, stop: int) -> None:
    values = columns[name]
    is_whole = values.dtype.kind == "i"
    require(is_whole and ((start <= values) & (values < stop)).all(), f"a {name} is out of range")


def _check_rows(rows: Any, classes: int, runs: int) -> None:
    ranges = {
        "sample": (0, records.MAX_IMAGES),
        "label": (0, classes),
        "run": (-1, runs),
        **dict.fromkeys(("target", "prediction", "nearest"), (-1, classes)),
    }
    for name in (*ranges, "attack", "outcome", "margin", "l2"):
        require(name in rows, f"it has no column '{name}'")
    for name, bounds in ranges.items():
        require_within(rows, name, *bounds)
    require(rows["margin"].dtype.kind == rows["l2"].dtype.kind == "f", "a distance is no number")
    require(rows["l2"].between(0, 1e30).all(), "a distance is out of range")
    require(rows["outcome"].isin(_OUTCOMES).all(), "an outcome is unknown")
    require(rows["attack"].dtype == "category" and rows["attack"].notna().all(), "a row is unnamed")
    clean = rows["sample"][rows["attack"] == "none"]
    require(len(clean) and rows["sample"].isin(clean).all(), "an image has no clean row")
