"""Plain tables and CSV in which a user's text stays text. Light to import."""

import csv
import io
import re
import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

from advkey.console import printable

# A tuple's parts are stacked in a terminal and joined by spaces elsewhere.
Cell = str | tuple[str, ...]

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
    grid = [[_parts(cell) for cell in row] for row in (header, *rows)]
    text_columns = len(header) if text_columns is None else text_columns
    widths, gap = _fit(list(zip(*grid, strict=True)), text_columns, width)

    def lay_out(row: list[list[str]]) -> list[str]:
        cells = [
            [line for part in parts for line in wrap(part, room)]
            for parts, room in zip(row, widths, strict=True)
        ]
        return [
            (" " * gap)
            .join(_pad(text, widths[i], i < text_columns) for i, text in enumerate(line))
            .rstrip()
            for line in zip_longest(*cells, fillvalue="")
        ]

    lines = [bold(line, colour) for line in lay_out(grid[0])]
    lines.append((" " * gap).join("-" * room for room in widths))
    lines += [line for row in grid[1:] for line in lay_out(row)]
    return "\n".join(lines) + "\n"


def csv_text(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Write CSV. A cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [_defuse(printable(cell)) for cell in row] for row in (header, *rows)
    )
    return buffer.getvalue()


def inline(cell: Cell) -> str:
    return " ".join(_parts(cell))


def bold(text: str, colour: bool) -> str:
    return f"\x1b[1m{text}\x1b[0m" if colour else text


def wrap(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    # textwrap counts characters, and some take two cells.
    return [piece for line in textwrap.wrap(text, width) for piece in chop_cells(line, width)]


def _parts(cell: Cell) -> list[str]:
    return [printable(part) for part in ([cell] if isinstance(cell, str) else cell)]


def _pad(text: str, width: int, left: bool) -> str:
    padding = " " * (width - cell_len(text))
    return text + padding if left else padding + text


def _defuse(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _fit(
    columns: Sequence[Sequence[list[str]]], text_columns: int, width: int | None
) -> tuple[list[int], int]:
    """Column widths and their gap: wrap between words, then close the gap, then break words."""
    texts = [[part for parts in column for part in parts] for column in columns]
    widths = [max(map(cell_len, column)) for column in texts]
    if width is None:
        return widths, 2
    words = [max(map(cell_len, " ".join(column).split(" "))) for column in texts[:text_columns]]
    for gap, floors in ((2, words), (1, words), (1, [8] * text_columns)):
        while sum(widths) + gap * (len(widths) - 1) > width:
            roomy = [i for i, floor in enumerate(floors) if widths[i] > floor]
            if not roomy:
                break
            widths[max(roomy, key=widths.__getitem__)] -= 1
        else:
            break
    return widths, gap
