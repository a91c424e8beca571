"""Reading a CSV file. With the standard library, because a cache hit has to read it too."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from advkey.data.files import reading
from advkey.errors import AdvkeyError

_DELIMITERS = ",;\t|"


class Table:
    def __init__(self, file: Path) -> None:
        self.file = file
        with reading(file, csv.Error):
            try:
                text = file.read_text(encoding="utf-8-sig")
            except UnicodeDecodeError:
                raise AdvkeyError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
            delimiter = max(_DELIMITERS, key=text.lstrip().partition("\n")[0].count)
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = {reader.line_num: row for row in reader if "".join(row).strip()}
        if len(rows) < 2:
            raise AdvkeyError(f"{file} has no rows. It needs a header, then a row an image.")
        self.header = rows.pop(min(rows))
        self.rows = rows
        """By line number."""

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


def columns_named(header: Sequence[str], names: Sequence[str]) -> list[str]:
    """The columns with one of these names, whatever their case, spaces and punctuation."""
    return [column for column in header if "".join(filter(str.isalnum, column.lower())) in names]


def choose_column(file: Path, header: Sequence[str], names: Sequence[str]) -> str:
    found = columns_named(header, names)
    if not found:
        raise AdvkeyError(
            f"{file} has no '{names[0]}' column; its columns are {', '.join(header)[:200]}. "
            f"Name one of them '{names[0]}', in the header."
        )
    if len(found) > 1:
        raise AdvkeyError(
            f"{file}: both '{found[0]}' and '{found[1]}' could be the {names[0]}. Rename one."
        )
    return found[0]
