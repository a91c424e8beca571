"""Telling the folders of splits and of classes from those that only wrap others."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from advkey.console import note
from advkey.data.files import (
    TABLE_SUFFIXES,
    Unreadable,
    files_in,
    is_image,
    split_named,
    split_within,
    subfolders,
)

UNLABELLED = "unlabelled"

_UNLABELLED_WORDS = {"pred", "predict", "prediction", "unlabeled", "unlabelled", "inference"}
_CONTAINERS = ("images", "image", "imgs", "img")


def unwrapped(path: Path) -> Path:
    """Past any folders that hold only one other, as unpacking an archive leaves them."""
    while len(inner := subfolders(path)) == 1 and not split_named(inner[0].name):
        is_wrapper = subfolders(inner[0]) or any(map(_is_labelled, files_in(inner[0])))
        if (
            inner[0].is_symlink()
            or not is_wrapper
            or any(_is_labelled(f) or is_image(f.name) for f in files_in(path))
        ):
            break
        path = inner[0]
    return path


def wrappers(path: Path) -> Iterator[Path]:
    """The folders above that hold no other, and whose files may be about this one."""
    with suppress(Unreadable):  # they need not be the user's
        while subfolders(path.parent) == [path]:
            yield (path := path.parent)


def split_folders(path: Path) -> dict[Path, str]:
    """Empty if they are classes, as `train` is in CIFAR-100 and `test tube` in ImageNet."""
    folders = subfolders(path)
    named = {folder: split for folder in folders if (split := _split_of(folder.name))}
    nested = [folder for folder in named if subfolders(folder)]
    are_most = 2 * len(named) >= len(folders)
    is_several = "train" in named.values() and len(set(named.values())) > 1
    is_plain = any(split_named(folder.name) for folder in nested)
    return named if is_plain or (are_most and (nested or is_several or len(folders) == 1)) else {}


def class_folders_in(split: Path) -> list[Path]:
    """None if it holds only `images`. A split may be doubled, as `seg_train/seg_train` is."""
    inner = subfolders(split)
    is_doubled = (
        len(inner) == 1
        and not inner[0].is_symlink()
        and (
            inner[0].name == split.name
            or is_container(inner[0])
            or (_split_of(inner[0].name) and subfolders(inner[0]))
        )
    )
    if is_doubled and not any(is_image(file.name) for file in files_in(split)):
        return class_folders_in(inner[0])
    return inner


def has_classes(path: Path) -> bool:
    """Judging by names alone."""
    train = [folder for folder, split in split_folders(path).items() if split == "train"]
    classes = class_folders_in(train[0] if train else path)
    return len(classes) > 1 and not any(map(is_container, classes))


def is_container(folder: Path) -> bool:
    return folder.name.lower() in _CONTAINERS


def note_unlabelled(what: object) -> None:
    note(f"Leaving out {what}, which has no labels.")


def _split_of(name: str) -> str | None:
    is_unlabelled = _UNLABELLED_WORDS.intersection(re.findall("[a-z]+", name.lower()))
    return UNLABELLED if is_unlabelled else split_within(name)


def _is_labelled(file: Path) -> bool:
    """Whether it may be a table, or a part of IDX's or CIFAR's layout."""
    return file.name.lower().endswith((*TABLE_SUFFIXES, "ubyte", ".gz", ".bin"))
