"""Plain tables and CSV in which a user's text stays text. Light to import."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice, starmap

from rich.box import Box
from rich.console import Console, JustifyMethod
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from advkey.console import printable

# A tuple's parts are stacked in a terminal and joined by spaces elsewhere.
Cell = str | tuple[str, ...]

_RULE_UNDER_HEADER = Box("    \n    \n -  \n    \n    \n    \n    \n    \n", ascii=True)
_UNLIMITED = 10_000
_INDENT = "  "
_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")


def table(
    header: Sequence[Cell],
    rows: Sequence[Sequence[Cell]],
    text_columns: int | None = None,
    colour: bool = False,
    width: int | None = None,
) -> str:
    """Lay out a table, ending in a newline.

    The columns after the first `text_columns` hold figures: they align right and never wrap.
    The text columns, by default all, wrap as needed if a `width` is given.
    """
    layout = Table(box=_RULE_UNDER_HEADER, show_edge=False, pad_edge=False, header_style="bold")
    grid = [[Text("\n".join(parts(cell))) for cell in row] for row in (header, *rows)]
    for place, title in enumerate(grid[0]):
        is_figure = text_columns is not None and place >= text_columns
        justify: JustifyMethod = "right" if is_figure else "left"
        layout.add_column(title, justify=justify, no_wrap=is_figure, overflow="fold")
    for row in grid[1:]:
        layout.add_row(*row)
    layout.padding = (0, 1, 0, 0)
    if width and _measure(layout).maximum > width:
        layout.padding = 0
        # Without a gap, the rest of a wrapped name reads as the next row's.
        layout.show_lines = text_columns != 0 and _measure(layout).maximum > width
        if text_columns == 1 and rows and _measure(layout).minimum > width:
            return _names_above(header, rows, colour, width)
        if text_columns == 0:
            width = None  # a long line is better than a figure cut short
    return _printed(layout, colour, width or _UNLIMITED)


def paragraph(text: str, width: int, bold: bool = False) -> str:
    """Wrapped, and ending in a newline."""
    return _printed(Text(printable(text), style="bold"), bold, width)


def csv_text(
    header: Sequence[str], rows: Sequence[Sequence[str]], path_column: int | None = None
) -> str:
    """Write CSV. A cell that a spreadsheet would run as a formula gets a leading apostrophe.

    The cells of `path_column` must still name their files, so they get `./` instead.
    """

    def cell(column: int, text: str) -> str:
        if column == path_column:
            return f"./{text}" if _FORMULA.match(text) else text
        return _defuse(printable(text))

    def line(row: Sequence[str]) -> str:
        buffer = io.StringIO()
        csv.writer(buffer).writerow(starmap(cell, enumerate(row)))  # it quotes both \r and \n
        return buffer.getvalue().removesuffix("\r\n") + "\n"

    return "".join(map(line, (header, *rows)))


def inline(cell: Cell) -> str:
    return " ".join(parts(cell))


def _names_above(
    header: Sequence[Cell], rows: Sequence[Sequence[Cell]], colour: bool, width: int
) -> str:
    """For when the figures leave too little room for a name's longest word."""
    figures = table(header[1:], [row[1:] for row in rows], 0, colour, width - len(_INDENT))
    lines = (f"{_INDENT}{line}\n" for line in figures.splitlines())

    def take(row: Sequence[Cell], more: int = 0) -> str:
        return "".join(islice(lines, more + max(len(parts(cell)) for cell in row[1:])))

    top = take(header, more=1)
    return top + "".join(paragraph(inline(row[0]), width) + take(row) for row in rows)


def _measure(layout: Table) -> Measurement:
    return Console(width=_UNLIMITED).measure(layout)


def _printed(content: Table | Text, colour: bool, width: int) -> str:
    file = io.StringIO()
    console = Console(
        file=file, width=width, force_jupyter=False, color_system="standard" if colour else None
    )
    console.print(content)
    return "".join(f"{line.rstrip()}\n" for line in file.getvalue().splitlines())


def parts(cell: Cell) -> list[str]:
    return [printable(part) for part in ([cell] if isinstance(cell, str) else cell)]


def _defuse(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
