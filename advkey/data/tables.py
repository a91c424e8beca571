"""Tables of any kind, and finding their columns by the names that people give them.

Text is read with the standard library, because a cache hit has to read it too.
"""

import csv
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from advkey.data.files import canonical, text_file
from advkey.errors import AdvkeyError

Rows = Iterator[tuple[str, list[Any]]]  # each row's place, for messages, and its cells

_DELIMITERS = ",;\t|"


class Table(ABC):
    """It is read afresh for each question, since a column of images may be large."""

    file: Path
    header: list[str]

    @abstractmethod
    def rows(self, columns: Sequence[str]) -> Rows:
        """An absent value is None."""

    def names_in(self, column: str) -> list[str]:
        """What the numbers in a column stand for, if the file says."""
        return []

    def find(self, *choices: Sequence[str]) -> str | None:
        """The one column with any name among the first of `choices` that has a match."""
        for names in choices:
            found = [column for column in self.header if column in names]
            if not (len(names) == 1 and found):
                found = [c for c in self.header if plain(c) in map(plain, names)]
            if len(found) > 1:
                raise AdvkeyError(
                    f"{self.file}: both '{found[0]}' and '{found[1]}' could be the "
                    f"{choices[0][0]}. Name only the right one '{choices[0][0]}'."
                )
            if found:
                return found[0]
        return None

    def lacks(self, name: str, advice: str = "") -> AdvkeyError:
        return AdvkeyError(
            f"{self.file} has no '{name}' column; its header is: "
            f"{', '.join(self.header)[:200]}.{advice}"
        )

    def column(self, names: Sequence[str]) -> list[str]:
        """The cells, none of them empty, of the one column that has any of these names."""
        if (name := self.find(names[:1], names)) is None:
            raise self.lacks(names[0])
        cells = []
        for place, (cell,) in self.rows([name]):
            if cell is None:
                raise AdvkeyError(f"{place}: no {name}. Fill it in or remove the row.")
            cells.append(label_text(cell))
        return cells


class CsvTable(Table):
    def __init__(self, file: Path) -> None:
        self.file = file
        first = list(islice(self._lines(), 2))
        if len(first) < 2:
            raise AdvkeyError(f"{file} has no rows. It needs a header, then a row an image.")
        self.header = [name.strip() for name in first[0][1]]

    def rows(self, columns: Sequence[str]) -> Rows:
        width, places = len(self.header), [self.header.index(name) for name in columns]
        for number, row in islice(self._lines(), 1, None):
            if "".join(row[width:]).strip():
                raise AdvkeyError(
                    f"{self.file}, line {number}: more cells than the header has. "
                    "Put quotes around a cell that holds the separator."
                )
            row += [""] * (width - len(row))
            yield f"{self.file}, line {number}", [row[at].strip() or None for at in places]

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        with text_file(self.file, csv.Error) as lines:
            # Excel's `sep=;` line is blanked rather than cut, which keeps the line numbers.
            start = [re.sub(r"\Asep=.", "", line) for line in islice(lines, 20)]
            delimiter = max(_DELIMITERS, key=next(filter(str.strip, start), "").count)
            reader = csv.reader(
                chain(start, lines), delimiter=delimiter, skipinitialspace=True, strict=True
            )
            yield from ((reader.line_num, row) for row in reader if any(map(str.strip, row)))


class JsonLinesTable(Table):
    def __init__(self, file: Path) -> None:
        self.file = file
        self.header = list({name: None for _, record in self._records() for name in record})

    def rows(self, columns: Sequence[str]) -> Rows:
        return (
            (place, [record.get(name) for name in columns]) for place, record in self._records()
        )

    def _records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        with text_file(self.file) as lines:
            for number, line in enumerate(lines, 1):
                place = f"{self.file}, line {number}"
                try:
                    record = json.loads(line) if line.strip() else None
                except ValueError, RecursionError:
                    record = line
                if isinstance(record, dict):
                    yield place, record
                elif line.strip():
                    raise AdvkeyError(f"{place}: not a JSON object. Write one for each image.")


def label_text(value: object) -> str:
    """A class's name. Numbers that passed through floats, as 3.0, are the same class as 3."""
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return canonical(re.sub(r"^(-?\d+)\.0+$", r"\1", text.strip("\0").strip()))


def plain(column: str) -> str:
    """Without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, column.lower()))
