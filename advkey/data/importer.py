"""From a source to three splits of images with one shape and one list of classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from advkey.console import note
from advkey.data.contents import Contents, Images, Part
from advkey.data.holdout import hold_out
from advkey.data.images import Pixels
from advkey.data.limits import check_count, check_size
from advkey.data.profiles import PROFILES
from advkey.data.recognition import class_names, identify
from advkey.data.shapes import choose_shape
from advkey.data.sources import Source
from advkey.errors import AdvkeyError
from advkey.shape import Shape
from advkey.store.records import MAX_CLASSES

# For a missing split: the share of the training images that it takes, and the most that it takes.
_HOLD_OUTS = {"test": (0.2, 10_000), "val": (0.1, 5_000)}


@dataclass(frozen=True)
class Split:
    labels: NDArray[np.int64]
    _images: Images
    _rows: Sequence[int]
    _shape: Shape

    def chunks(self) -> Iterator[Pixels]:
        """The images in the order of `labels`, a few megabytes at a time."""
        return self._images.chunks(self._rows, self._shape)


@dataclass(frozen=True)
class Imported:
    classes: list[str]
    shape: Shape
    profile: str | None
    splits: dict[str, Split]


def read(source: Source, size: tuple[int, int] | None) -> Imported:
    """Read labels and headers now. Pixels are decoded when a split's chunks are asked for."""
    if size:
        check_size(size)
    contents = source.format.read(source.path)
    parts = _given_parts(source, contents)
    classes = _classes(source, parts, contents)
    profile = identify(source, contents.known_set, parts)
    if size is None and profile:
        size = PROFILES[profile].size
    shape = choose_shape((part.images for part in parts.values()), size)
    index = {name: number for number, name in enumerate(classes)}
    splits = {}
    for name, (part, rows) in _all_splits(source, parts).items():
        labels = np.array([index[part.labels[row]] for row in rows], np.int64)
        splits[name] = Split(labels, part.images, rows, shape)
    return Imported(class_names(profile, classes), shape, profile, splits)


def _given_parts(source: Source, contents: Contents) -> dict[str, Part]:
    parts = dict(contents.parts)
    if "train" not in parts:
        raise AdvkeyError(f"{source.path} has no training images. Add a split named train.")
    if "val" in parts and "test" not in parts:
        note(f"{source.name} has no test split, so its val split serves as test.")
        parts["test"] = parts.pop("val")
    for name, part in parts.items():
        check_count(f"The {name} split of {source.path}", len(part.labels))
    return {name: parts[name] for name in ("train", "val", "test") if name in parts}


def _classes(source: Source, parts: dict[str, Part], contents: Contents) -> list[str]:
    trained, order = set(parts["train"].labels), contents.class_order
    if contents.known_set:  # its labels cannot be misspelt, so an excerpt may lack some in train
        named = {label for part in parts.values() for label in part.labels}
    else:
        named = trained
    if not 2 <= len(trained) <= MAX_CLASSES:
        raise AdvkeyError(
            f"{source.path} has {len(trained):,} class(es) to train on, but needs 2 to "
            f"{MAX_CLASSES:,}. Check that its folders or labels name the classes."
        )
    for name, part in parts.items():
        present = set(part.labels)
        if unseen := present - named:
            raise AdvkeyError(
                f"{source.path}: class '{min(unseen)}' is in {name} but not in train. "
                "Spell it as in train, or remove it."
            )
        if absent := named - present:
            note(f"{len(absent)} class(es) have no {name} images, such as '{min(absent)}'.")
    for name in sorted(named):
        if name != name.lower() and name.lower() in named:
            note(f"'{name}' and '{name.lower()}' count as two classes.")
    if named <= set(order):
        return [name for name in dict.fromkeys(order) if name in named]
    if all(name.isdecimal() for name in named):
        return sorted(named, key=lambda name: (int(name), name))
    return sorted(named)


def _all_splits(source: Source, parts: dict[str, Part]) -> dict[str, tuple[Part, Sequence[int]]]:
    splits: dict[str, tuple[Part, Sequence[int]]]
    splits = {name: (part, range(len(part.labels))) for name, part in parts.items()}
    for name, (share, most) in _HOLD_OUTS.items():
        if name in splits:
            continue
        train, rows = splits["train"]
        count = max(1, min(round(share * len(rows)), most))
        held = hold_out(rows, train.labels, train.groups, count)
        if not held and train.groups:
            note(f"There are too few tracks to hold whole ones out, so {name} shares some.")
            held = hold_out(rows, train.labels, None, count)
        if not held:
            raise AdvkeyError(
                f"{source.path} has too few images to set some aside for {name}. "
                "Give each class at least three."
            )
        note(f"Holding out {len(held):,} of {len(rows):,} training images as {name}.")
        splits[name] = train, held
        splits["train"] = train, sorted(set(rows).difference(held))
    return {name: splits[name] for name in ("train", "val", "test")}
