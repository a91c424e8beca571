"""A NumPy archive of images and labels: `x` and `y`, `x_train`, `test_labels` and the like."""

import re
from collections import defaultdict
from pathlib import Path

from advkey.data.contents import Contents, Part
from advkey.data.files import note_skipped, split_within
from advkey.errors import AdvkeyError

_ROLES = {
    "images": {"x", "images", "image", "imgs", "data"},
    "labels": {"y", "labels", "label", "targets", "target"},
}
_UNNAMED = {"arr_0": "images", "arr_1": "labels"}


def matches(path: Path) -> bool:
    return path.suffix.lower() == ".npz" and path.is_file()


def files(path: Path) -> list[Path]:
    return [path]


def read(path: Path) -> Contents:
    from advkey.data.stored_arrays import StoredArray, array_names, as_images, as_labels

    names = array_names(path)
    parts = {}
    for split, roles in _by_split(path, names).items():
        images, labels = (StoredArray(path, roles[role]) for role in _ROLES)
        if images.shape[0] != labels.shape[0]:
            raise AdvkeyError(
                f"{images} has {images.shape[0]:,} rows but '{labels.name}' has "
                f"{labels.shape[0]:,}. Save one label an image, with images along the first axis."
            )
        parts[split] = Part(as_images(images), as_labels(labels))
    return Contents(parts)


def _by_split(path: Path, names: list[str]) -> dict[str, dict[str, str]]:
    splits: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        if role := _role(name):
            other = splits[split_within(name) or "train"].setdefault(role, name)
            if other != name:
                raise AdvkeyError(
                    f"{path}: both '{other}' and '{name}' could be the {role}. Save only one."
                )
    if not splits or any(len(roles) < len(_ROLES) for roles in splits.values()):
        raise AdvkeyError(
            f"{path} has the arrays {', '.join(names)[:200]}, which are not pairs of images and "
            "labels. Name them x and y, or x_train, y_train, x_test and so on."
        )
    note_skipped(f"other arrays in {path.name}", [name for name in names if not _role(name)])
    return splits


def _role(name: str) -> str | None:
    words = {word for word in re.findall("[a-z]+", name.lower()) if not split_within(word)}
    roles = (role for role, known in _ROLES.items() if words and words <= known)
    return next(roles, _UNNAMED.get(name))
