"""A folder a class, either directly or under `train`, `val` and `test`."""

from pathlib import Path

from advkey.data.annotations import label_file, refuse_masks
from advkey.data.contents import Contents, Part
from advkey.data.files import (
    TEXT_SUFFIXES,
    canonical,
    files_in,
    images_among,
    is_image,
    note_skipped,
    some_of,
    subfolders,
    walk,
)
from advkey.data.folder_layout import (
    UNLABELLED,
    class_folders_in,
    is_container,
    note_unlabelled,
    split_folders,
    wrappers,
)
from advkey.errors import AdvkeyError

_DOCUMENTS = (*TEXT_SUFFIXES, ".md", ".pdf", ".xml", ".yaml", ".yml", ".py", ".ipynb", ".xlsx")

_Classes = dict[str, str | None]  # of each image, or None if it is in no class's folder


def matches(path: Path) -> bool:
    return bool(subfolders(path))


def files(path: Path) -> list[str]:
    return [file for file in walk(path) if is_image(file) or file.lower().endswith(TEXT_SUFFIXES)]


def read(path: Path) -> Contents:
    from advkey.data.image_files import ImageFiles

    skipped: list[str] = []
    found = {
        folder: (split, _classes(folder, skipped))
        for folder, split in _splits(path, skipped).items()
    }
    parts, above = {}, [str(file) for folder in wrappers(path) for file in files_in(folder)]
    for folder, (split, classes) in found.items():
        loose = [image for image, label in classes.items() if label is None]
        if listed := label_file([*skipped, *above], classes):
            raise AdvkeyError(
                f"{listed} gives the images in {folder.name} labels that their folders do not. To "
                "use a CSV or JSON Lines file, pass it. To ignore it, move it away."
            )
        if split == UNLABELLED or (split == "test" and loose and len(loose) == len(classes)):
            note_unlabelled(folder)
        elif loose:
            raise AdvkeyError(
                f"{loose[0]} is in no class's folder. Move it into one or out of {folder.name}; "
                "if the labels are in a CSV file, pass that file."
            )
        elif classes:
            parts[split] = Part(ImageFiles(list(classes)), list(map(str, classes.values())))
    note_skipped("files that are not images in a class folder", skipped)
    if not parts:
        raise AdvkeyError(
            f"{path} has no images in its subfolders. Put each class's images in a subfolder, "
            "or pass the folder or file that holds the data itself."
        )
    return Contents(parts)


def _splits(path: Path, skipped: list[str]) -> dict[Path, str]:
    if not (named := split_folders(path)):
        return {path: "train"}
    skipped += map(str, files_in(path))
    splits: dict[Path, str] = {}
    for folder in subfolders(path):
        split = named.get(folder)
        if split and (split == UNLABELLED or split not in splits.values()):
            splits[folder] = split
        elif images_among(walk(folder), skipped):
            raise AdvkeyError(
                f"{folder} lies beside {next(iter(named)).name}, so it is unclear which split or "
                "class its images are. Keep only one train, val and test folder there."
            )
    return splits


def _classes(split: Path, skipped: list[str]) -> _Classes:
    folders = class_folders_in(split)
    if not folders:
        return dict.fromkeys(images_among(walk(split), skipped))
    beside = {file for top in (split, folders[0].parent) for file in files_in(top)}
    classes: _Classes = dict.fromkeys(images_among(map(str, sorted(beside)), skipped))
    empty = []
    for folder in folders:
        inside = walk(folder)
        if members := images_among(inside, skipped):
            refuse_masks(folder, members)
            classes |= dict.fromkeys(members, canonical(folder.name))
        elif unknown := [file for file in inside if not file.lower().endswith(_DOCUMENTS)]:
            raise AdvkeyError(
                f"{folder} has no images that advkey knows, only files such as {unknown[0]}. If "
                "it is a class, convert them to PNG. If not, move it away."
            )
        else:
            empty.append(folder)
        if members and is_container(folder):
            others = some_of([other.name for other in folders if other != folder])
            raise AdvkeyError(
                f"{folder} is no class, so neither are the folders beside it: {others}. Pass a "
                "folder with a subfolder a class, or a CSV file of paths and labels."
            )
    note_skipped("folders with no images", empty)
    return classes
