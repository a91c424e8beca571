"""From a source to three splits of images with one shape and one list of classes."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import repeat
from tempfile import TemporaryFile
from typing import IO

import numpy as np
from numpy.typing import NDArray

from advkey.console import note, status
from advkey.data.contents import Contents, Images, Part
from advkey.data.copies import Copies, Signatures
from advkey.data.depth import choose_white
from advkey.data.files import Unreadable, some_of
from advkey.data.holdout import hold_out
from advkey.data.image_arrays import spool_images
from advkey.data.images import Pixels
from advkey.data.limits import MAX_CLASSES, check_count, check_size
from advkey.data.model_input import ModelInput
from advkey.data.profiles import PROFILES, nearest_profile
from advkey.data.recognition import class_names, identify, recognise
from advkey.data.shapes import choose_shape, typical_pixels
from advkey.data.sources import Source
from advkey.errors import AdvkeyError
from advkey.shape import Preparation, Shape

# For a missing split: the share of the training images that it takes, and the most that it takes.
_HOLD_OUTS = {"test": (0.2, 10_000), "val": (0.1, 5_000)}
_FAULTS_IN_A_MESSAGE = 5

_Rows = dict[str, tuple[str, Sequence[int]]]  # for each split, a part and its rows


@dataclass(frozen=True)
class Split:
    labels: NDArray[np.int64]
    _images: Images
    _rows: Sequence[int]
    _how: Preparation

    def chunks(self) -> Iterator[Pixels]:
        """The images in the order of `labels`, a few megabytes at a time."""
        with _naming_all_faults([self._images]):
            yield from self._images.chunks(self._rows, self._how)


@dataclass(frozen=True)
class Imported:
    classes: list[str]
    shape: Shape
    profile: str | None  # the published set that this is
    budgets: str | None  # for any other data, the set whose budgets it takes
    splits: dict[str, Split]
    white: int | None  # its value, in images of more than 8 bits
    seen: int | None  # test images with a copy among the training images, if that was searched


def read(
    source: Source,
    size: tuple[int, int] | None,
    group_column: str | None = None,
    spool: IO[bytes] | None = None,
    model: ModelInput | None = None,
    white: int | None = None,
) -> Imported:
    """Read a source's labels, and split its images.

    Args:
        source: Where the images are.
        size: Their height and width once prepared, or None to choose.
        group_column: The column of a table whose equal cells must stay in one split.
        spool: An empty file to hold the prepared pixels, so that each image is decoded once.
            By default it is a temporary file. A published set needs none.
        model: What a model that was trained elsewhere needs, if the images are for one.
        white: Its value in images of more than 8 bits, or None to choose.
    """
    if size:
        check_size(size)
    contents = source.format.read(source.path)
    parts = _given_parts(source, contents, needs_train=model is None)
    if group_column is not None:
        parts = {name: _grouped(source, part, group_column) for name, part in parts.items()}
    labels = _classes(source, parts, contents, fewest=1 if model and model.classes else 2)
    images = [part.images for part in parts.values()]
    with _naming_all_faults(images):
        published = contents.known_set or recognise(parts)
        profile = identify(source, published)
        if size is None and profile:
            size = PROFILES[profile].size
        shape, crop = choose_shape(images, size), None
        white = white or choose_white(peak for each in images for peak in each.peaks())
        pixels = typical_pixels(images[0])
    classes, numbers = class_names(profile, labels), list(range(len(labels)))
    if model:
        shape, crop = (model.channels or shape[0], *shape[1:]), model.crop
        classes, numbers = model.outputs_for(classes)
    budgets = None if profile else nearest_profile(shape[0], pixels)
    how, seen = Preparation(shape, crop, white), None
    if "train" not in parts:
        rows: _Rows = {name: (name, range(len(part.labels))) for name, part in parts.items()}
    elif published and group_column is None:
        rows = _all_splits(source, parts, parts["train"].groups)
    else:
        spool = spool or TemporaryFile()  # noqa: SIM115 (the splits read it later)
        with _naming_all_faults(images):
            parts, rows, seen = _splits_without_copies(source, parts, how, spool)
        how = Preparation(shape)  # the spooled images have had the rest
    index, splits = dict(zip(labels, numbers, strict=True)), {}
    for name, (given, chosen) in rows.items():
        own = np.array([index[parts[given].labels[row]] for row in chosen], np.int64)
        splits[name] = Split(own, parts[given].images, chosen, how)
    return Imported(classes, shape, profile, budgets, splits, white, seen)


@contextmanager
def _naming_all_faults(parts: Sequence[Images]) -> Iterator[None]:
    """After the first damaged image, look for the others, so that one run finds them all."""
    try:
        yield
    except Unreadable as error:
        faults = [fault for images in parts for fault in images.faults()]
        if len(faults) < 2:
            raise
        for fault in faults if len(faults) > _FAULTS_IN_A_MESSAGE else ():
            note(fault)
        first = " ".join(faults[:_FAULTS_IN_A_MESSAGE])
        raise Unreadable(f"{len(faults):,} images cannot be read. {first}") from error


def _grouped(source: Source, part: Part, column: str) -> Part:
    if part.column is None:
        raise AdvkeyError(f"--group-column names a column of a table, and {source.path} is none.")
    return replace(part, groups=part.column(column))


def _splits_without_copies(
    source: Source, parts: dict[str, Part], how: Preparation, spool: IO[bytes]
) -> tuple[dict[str, Part], _Rows, int]:
    """The parts as spooled, the splits' rows, and how many test images were seen anyway."""
    signatures, spooled, starts = Signatures(), {}, {}
    for name, part in parts.items():
        starts[name], count = len(signatures.digests), len(part.labels)
        chunks = signatures.taken_from(part.images.chunks(range(count), how))
        spooled[name] = replace(part, images=spool_images(chunks, how.shape, spool))
    labels = [label for part in parts.values() for label in part.labels]
    named: list[str | None] = []
    for part in parts.values():
        named += part.groups or repeat(None, len(part.labels))
    copies = Copies.find(signatures, named)
    groups, parted = copies.groups(labels)
    if parted and len(parts) < 3:
        note(
            f"About {parted:,} images look alike, but only the closest copies are kept in one "
            "split. If several show one object, list them and give --group-column."
        )
    splits = _all_splits(source, parts, groups.tolist())

    numbers = {name: starts[given] + np.asarray(rows) for name, (given, rows) in splits.items()}
    seen = {name: copies.seen(numbers[name], numbers["train"], labels) for name in _HOLD_OUTS}
    for name, count in seen.items():
        if count:
            note(
                f"{count:,} of the {len(numbers[name]):,} {name} images have a copy, a near copy "
                "or another of their group among the training images. Figures on them will flatter."
            )
    return spooled, splits, seen["test"]


def _given_parts(source: Source, contents: Contents, needs_train: bool) -> dict[str, Part]:
    parts = dict(contents.parts)
    if needs_train and "train" not in parts:
        raise AdvkeyError(f"{source.path} has no training images. Add a split named train.")
    if not needs_train and list(parts) == ["train"]:
        note(f"{source.name} has one split, so all of its images are test images.")
        parts["test"] = parts.pop("train")
    if "val" in parts and "test" not in parts:
        note(f"{source.name} has no test split, so its val split serves as test.")
        parts["test"] = parts.pop("val")
    for name, part in parts.items():
        check_count(f"The {name} split of {source.path}", len(part.labels))
    return {name: parts[name] for name in ("train", "val", "test") if name in parts}


def _classes(source: Source, parts: dict[str, Part], contents: Contents, fewest: int) -> list[str]:
    named, order = {label for part in parts.values() for label in part.labels}, contents.class_order
    trained = set(parts["train"].labels) if "train" in parts else named
    if not contents.known_set:  # whose labels cannot be misspelt, so train may lack some
        named = trained
    if not fewest <= len(trained) <= MAX_CLASSES:
        raise AdvkeyError(
            f"{source.path} has {len(trained):,} class(es) to train on, "
            f"{some_of(sorted(trained))}, but needs 2 to {MAX_CLASSES:,}. "
            "Check that its folders or labels name the classes."
        )
    for name, part in parts.items():
        present = set(part.labels)
        if unseen := present - named:
            raise AdvkeyError(
                f"{source.path}: class '{min(unseen)}' is in {name} but not in train. "
                "Spell it as in train, or remove it."
            )
        _note_absent(named - present, name)
    for name in sorted(named):
        if name != name.lower() and name.lower() in named:
            note(f"'{name}' and '{name.lower()}' count as two classes.")
    if named <= set(order):
        return [name for name in dict.fromkeys(order) if name in named]
    if all(name.isdecimal() for name in named):
        return sorted(named, key=lambda name: (int(name), name))
    return sorted(named)


def _all_splits(source: Source, parts: dict[str, Part], groups: Sequence[Hashable] | None) -> _Rows:
    """Hold the missing splits out of train, whose images have these `groups`."""
    splits: _Rows = {name: (name, range(len(part.labels))) for name, part in parts.items()}
    labels = parts["train"].labels
    for name, (share, most) in _HOLD_OUTS.items():
        if name in splits:
            continue
        _, rows = splits["train"]
        count = max(1, min(round(share * len(rows)), most))
        held = hold_out(rows, labels, groups, count)
        if not held and (held := hold_out(rows, labels, None, count)):
            note(f"There are too few distinct images or groups to hold whole ones out as {name}.")
        if not held:
            raise AdvkeyError(
                f"{source.path} has too few images to set some aside for {name}. "
                "Give each class at least three."
            )
        status(f"Holding out {len(held):,} of {len(rows):,} training images as {name}.")
        _note_absent(set(labels) - {labels[row] for row in held}, name)
        splits[name] = "train", held
        splits["train"] = "train", sorted(set(rows).difference(held))
    return {name: splits[name] for name in ("train", "val", "test")}


def _note_absent(classes: set[str], split: str) -> None:
    if classes:
        note(f"{len(classes)} class(es) have no {split} images, such as '{min(classes)}'.")
