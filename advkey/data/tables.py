"""Tables: finding columns by the names that people give them, and reading a CSV file.

With the standard library, because a cache hit has to read it too.
"""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from advkey.data.files import canonical, read_text, reading
from advkey.errors import AdvkeyError

# The first is the one that messages ask for.
IMAGE_COLUMNS = (
    *("path", "filepath", "imagepath", "imgpath"),
    *("image", "img", "filename", "file", "imagename"),
)
LABEL_COLUMNS = ("label", "labels", "finelabel", "class", "classid", "classname", "category")
SPLIT_COLUMNS = ("split", "subset")
_DELIMITERS = ",;\t|"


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


class Table:
    def __init__(self, file: Path) -> None:
        self.file = file
        # Excel's `sep=;` line is blanked rather than cut, which keeps the line numbers.
        text = re.sub(r"\Asep=.", "", read_text(file))
        delimiter = max(_DELIMITERS, key=text.lstrip().partition("\n")[0].count)
        reader = csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        with reading(file, csv.Error):
            rows = [(reader.line_num, row) for row in reader if "".join(row).strip()]
        if len(rows) < 2:
            raise AdvkeyError(f"{file} has no rows. It needs a header, then a row an image.")
        self.header = rows[0][1]
        self.rows = dict(rows[1:])
        """By line number."""

    def has(self, names: Sequence[str]) -> bool:
        return bool(columns_named(self.header, names))

    def column(self, names: Sequence[str]) -> list[str]:
        """The cells, none of them empty, of the one column that has any of these names."""
        at = self.header.index(choose_column(self.file, self.header, names))
        cells = []
        for line, row in self.rows.items():
            if len(row) > len(self.header) and "".join(row[len(self.header) :]).strip():
                raise AdvkeyError(
                    f"{self.file}, line {line}: more cells than the header has. "
                    "Put quotes around a cell that holds the separator."
                )
            if at >= len(row) or not (cell := row[at].strip()):
                raise AdvkeyError(
                    f"{self.file}, line {line}: no {self.header[at]}. Fill it in or remove the row."
                )
            cells.append(cell)
        return cells
