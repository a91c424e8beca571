"""GTSRB, as its authors published it or as Kaggle has it: class folders, and a CSV for the test."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from advkey.data.contents import Contents, Part
from advkey.data.files import images_among, is_image, note_skipped, subfolders, walk
from advkey.data.tables import CsvTable
from advkey.errors import AdvkeyError


@dataclass(frozen=True)
class _Layout:
    train: Path
    test: Path
    answers: Path


def matches(path: Path) -> bool:
    return _layout(path) is not None


def files(path: Path) -> list[str]:
    layout = _complete_layout(path)
    return [str(layout.answers), *filter(is_image, walk(layout.train) + walk(layout.test))]


def read(path: Path) -> Contents:
    layout = _complete_layout(path)
    skipped: list[str] = []
    parts = {"train": _train(layout, skipped), "test": _test(layout, skipped)}
    note_skipped("files that are not labelled images", [f for f in skipped if f[-4:] != ".csv"])
    return Contents(parts, known_set="gtsrb")


def _layout(path: Path) -> _Layout | None:
    # Meta.csv tells Kaggle's GTSRB from any other set with a Train folder and a Test.csv.
    if (path / "Meta.csv").is_file() and (path / "Train" / "0").is_dir():
        return _Layout(path / "Train", path / "Test", path / "Test.csv")
    for root in (path / "GTSRB", path):
        test = root / "Final_Test" / "Images"
        # The second is the smaller training set that torchvision downloads.
        for train in (root / "Final_Training" / "Images", root / "Training"):
            if train.is_dir() and test.is_dir():
                places = [folder / "GT-final_test.csv" for folder in (root.parent, root, test)]
                return _Layout(train, test, next(filter(Path.is_file, places), places[0]))
    return None


def _complete_layout(path: Path) -> _Layout:
    layout = _layout(path)
    if layout is None or not layout.answers.is_file():
        raise AdvkeyError(
            f"{path} lacks GTSRB's test labels. Add Kaggle's Test.csv, "
            "or GT-final_test.csv from GTSRB_Final_Test_GT.zip."
        )
    return layout


def _train(layout: _Layout, skipped: list[str]) -> Part:
    from advkey.data.image_files import ImageFiles

    images: list[str] = []
    labels: list[str] = []
    # By number, so that both layouts give the same order though only one pads with zeros.
    for folder in sorted(subfolders(layout.train), key=lambda folder: folder.name.zfill(5)):
        members = images_among(walk(folder), skipped)
        images += members
        labels += [folder.name.lstrip("0") or "0"] * len(members)
    # A frame is named [CLASS_]TRACK_FRAME, and a track shows one physical sign.
    tracks = [Path(image).stem.rpartition("_")[0].rpartition("_")[2] for image in images]
    return Part(ImageFiles(images), labels, list(map("/".join, zip(labels, tracks, strict=True))))


def _test(layout: _Layout, skipped: list[str]) -> Part:
    from advkey.data.image_files import ImageFiles

    table = CsvTable(layout.answers)
    # Only the name counts: some copies list paths from the machine that they were made on.
    names = [PureWindowsPath(cell).name for cell in table.column(["path", "filename"])]
    images = [str(layout.test / name) for name in names]
    skipped += sorted(set(walk(layout.test)).difference(images))
    return Part(ImageFiles(images), table.column(["classid"]))
