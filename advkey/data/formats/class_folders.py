"""A folder a class, either directly or under `train`, `val` and `test`."""

from pathlib import Path

from advkey.data.contents import Contents, Part
from advkey.data.files import (
    canonical,
    files_in,
    images_among,
    is_image,
    note_skipped,
    split_named,
    subfolders,
    walk,
)
from advkey.errors import AdvkeyError


def matches(path: Path) -> bool:
    return bool(subfolders(path))


def files(path: Path) -> list[str]:
    return list(filter(is_image, walk(path)))


def split_folders(path: Path) -> list[Path]:
    """Empty unless one of them holds classes: `train` may be a class itself, as in CIFAR-100."""
    named = [folder for folder in subfolders(path) if split_named(folder.name)]
    return named if any(map(subfolders, named)) else []


def read(path: Path) -> Contents:
    skipped: list[str] = []
    parts = {split: _part(folder, skipped) for split, folder in _splits(path, skipped).items()}
    note_skipped("files that are not images in a class folder", skipped)
    if not any(part.labels for part in parts.values()):
        raise AdvkeyError(
            f"{path} has no images in its subfolders. Put each class's images in a subfolder, "
            "or pass the folder or file that holds the data itself."
        )
    return Contents({split: part for split, part in parts.items() if part.labels})


def _splits(path: Path, skipped: list[str]) -> dict[str, Path]:
    named = split_folders(path)
    if not named:
        return {"train": path}
    skipped += map(str, files_in(path))
    splits: dict[str, Path] = {}
    for folder in subfolders(path):
        split = split_named(folder.name)
        if split and split not in splits:
            splits[split] = folder
        elif images_among(walk(folder), skipped):
            raise AdvkeyError(
                f"{folder} lies beside {named[0].name}, so it is unclear which split or class "
                "its images are. Keep only one train, val and test folder there."
            )
    return splits


def _part(folder: Path, skipped: list[str]) -> Part:
    from advkey.data.image_files import ImageFiles

    if loose := images_among(map(str, files_in(folder)), skipped):
        raise AdvkeyError(
            f"{loose[0]} is in no class's folder. Move it into one or out of {folder.name}; "
            "if the labels are in a CSV file, pass that file."
        )
    images: list[str] = []
    labels: list[str] = []
    empty = []
    for class_folder in subfolders(folder):
        members = images_among(walk(class_folder), skipped)
        images += members
        labels += [canonical(class_folder.name)] * len(members)
        if not members:
            empty.append(class_folder)
    note_skipped("folders with no images", empty)
    return Part(ImageFiles(images), labels)
