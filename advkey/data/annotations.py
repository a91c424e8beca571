"""Files among class folders that are about the images: lists of labels, and masks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

from advkey.data.files import TEXT_SUFFIXES, reading, require_regular, stem
from advkey.data.limits import MAX_CLASSES
from advkey.data.listing import LABEL_NAMES
from advkey.data.tables import plain
from advkey.errors import AdvkeyError

_MASK = re.compile(
    r"(?i)[_\-. ]?(?<![a-z])(masks?|gt|ground[_\- ]?truth|seg(mentations?)?)(?![a-z])"
)
_CHARACTERS_READ = 1 << 24


def refuse_masks(folder: Path, images: list[str]) -> None:
    """A mask says so in its path, and has the name of another image of its class."""
    start = len(str(folder))
    marked = {file for file in images if _MASK.search(stem(file), start)}
    others = {Path(file).stem for file in images if file not in marked} if marked else set()
    for file in sorted(marked):
        name = Path(file).stem
        if {name, _MASK.sub("", name), _MASK.split(name)[0]} & others:
            raise AdvkeyError(
                f"{file} is one of the masks of the images in {folder}, and not an image of that "
                "class. Move the masks away, or list the images in a CSV file."
            )


def label_file(files: Iterable[str], classes: Mapping[str, str | None]) -> str | None:
    """The first text file that labels these images otherwise than `classes` does, if any."""
    if not (texts := [file for file in files if file.lower().endswith(TEXT_SUFFIXES)]):
        return None
    by_name = defaultdict(set)
    for image, label in classes.items():
        by_name[Path(image).stem].add(label)
    # A file for each image holds its caption or its boxes.
    lists = (file for file in texts if Path(file).stem not in by_name)
    return next((file for file in lists if _disagrees(Path(file), by_name)), None)


def _disagrees(file: Path, classes: Mapping[str, set[str | None]]) -> bool:
    """Whether it names most images, and has columns of categories, none of them their classes."""
    with reading(file):
        require_regular(file, file.stat())
        with file.open(encoding="utf-8", errors="replace") as text:
            lines = text.read(_CHARACTERS_READ).splitlines()
    named, columns = set(), defaultdict(list)
    for line in lines:
        cells = _cells(line)
        names = [_name_in(cell, classes) for cell in cells]
        named.update(names)
        own = next((name for name in reversed(names) if name and not name.isdecimal()), None)
        own = own or next(filter(None, names), None)
        for at, cell in enumerate(cells if own and len(classes[own]) == 1 else ()):
            columns[at].append((cell.strip(), next(iter(classes[own or ""]))))
    if 2 * len(named - {None}) < len(classes):
        return False
    if set().union(*classes.values()) == {None}:
        return True
    header = [plain(cell) for cell in _cells(lines[0])]
    if labelled := [at for at, name in enumerate(header) if name in chain(*LABEL_NAMES)]:
        columns = defaultdict(list, {at: columns[at] for at in labelled})
    kinds = [
        set(pairs)
        for pairs in columns.values()
        if 1 < len(dict(pairs)) <= min(MAX_CLASSES, len(pairs) // 2)
    ]
    return bool(kinds) and not any(
        len(pairs) == len(dict(pairs)) == len({c for _, c in pairs}) for pairs in kinds
    )


def _cells(line: str) -> list[str]:
    return re.split("[,;\t|]" if re.search("[,;\t|]", line) else " ", line)


def _name_in(cell: str, known: Mapping[str, object]) -> str | None:
    last = re.split(r'[/\\"]', cell.strip(' "{}[]'))[-1]
    return next((name for name in (stem(last), last) if name in known), None)
