"""Reading a CSV file. With the standard library, because a cache hit has to read it too."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from advkey.data.columns import choose_column, columns_named
from advkey.data.files import read_text, reading
from advkey.errors import AdvkeyError

_DELIMITERS = ",;\t|"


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
