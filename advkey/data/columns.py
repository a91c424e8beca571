"""Finding a table's columns by the names that people give them, and reading a label cell."""

import re
from collections.abc import Sequence
from pathlib import Path

from advkey.data.files import canonical
from advkey.errors import AdvkeyError

# The first is the one that messages ask for.
IMAGE_COLUMNS = (
    *("path", "filepath", "imagepath", "imgpath"),
    *("image", "img", "filename", "file", "imagename"),
)
LABEL_COLUMNS = ("label", "labels", "finelabel", "class", "classid", "classname", "category")
SPLIT_COLUMNS = ("split", "subset")


def columns_named(header: Sequence[str], names: Sequence[str]) -> list[str]:
    """The columns with one of these names, whatever their case, spaces and punctuation."""
    return [column for column in header if _plain(column) in map(_plain, names)]


def choose_column(file: Path, header: Sequence[str], names: Sequence[str]) -> str:
    """The column called `names[0]`, or else the only one with any of the other names."""
    found = columns_named(header, names[:1]) or columns_named(header, names)
    if not found:
        raise AdvkeyError(
            f"{file} has no '{names[0]}' column; its header is: {', '.join(header)[:200]}. "
            f"Name the column '{names[0]}', in the first row."
        )
    if len(found) > 1:
        raise AdvkeyError(
            f"{file}: both '{found[0]}' and '{found[1]}' could be the {names[0]}. "
            f"Name only the right one '{names[0]}'."
        )
    return found[0]


def label_text(value: object) -> str:
    """A class's name. Numbers that passed through floats, as 3.0, are the same class as 3."""
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return canonical(re.sub(r"^(-?\d+)\.0+$", r"\1", text.strip("\0").strip()))


def _plain(column: str) -> str:
    return "".join(filter(str.isalnum, column.lower()))
