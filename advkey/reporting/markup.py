"""A section as terminal text, Markdown or LaTeX."""

import re
from collections.abc import Sequence

from advkey.reporting import text
from advkey.reporting.sections import Section

# Inline syntax anywhere, the starts of automatic links, and list markers at the start.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~#$@]|:(?=//)|(?<=www)\.|^[-+]")
_PAGE_WIDTH = 78  # in characters of small type, in the class article
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # At the start of a row, these would be read as arguments of the line break before.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "–": "--",
        "×": r"$\times$",
        "±": r"$\pm$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "≈": r"$\approx$",
        "∞": r"$_\infty$",
        "ε": r"$\varepsilon$",
    }
)


def terminal(section: Section, colour: bool, width: int) -> str:
    title = text.paragraph(section.title, width, bold=colour)
    table = text.table(section.header, section.rows, section.text_columns, colour, width)
    before, after = (
        "".join(text.paragraph(note, width) for note in notes)
        for notes in (section.cautions, section.notes)
    )
    return "\n".join(filter(None, [title, before, table, after]))


def markdown(section: Section) -> str:
    def escape(cell: text.Cell) -> str:
        return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text.inline(cell))

    header, *rows = (
        f"| {' | '.join(map(escape, row))} |" for row in (section.header, *section.rows)
    )
    rule = "|" + ":--|" * section.text_columns + "--:|" * _figure_columns(section)
    notes = [line for note in section.notes for line in ("", escape(note))]
    cautions = [line for caution in section.cautions for line in (escape(caution), "")]
    return _lines([f"### {escape(section.title)}", "", *cautions, header, rule, *rows, *notes])


def latex(section: Section) -> str:
    def escape(cell: text.Cell) -> str:
        return text.inline(cell).translate(_LATEX)

    def stack(cell: text.Cell, align: str) -> str:
        """Stacked as in the terminal, or five levels would run off the page."""
        if isinstance(cell, str) or len(cell) == 1:
            return escape(cell)
        parts = r"\\".join(map(escape, cell))
        return rf"\begin{{tabular}}[t]{{@{{}}{align}@{{}}}}{parts}\end{{tabular}}"

    def line(row: Sequence[text.Cell]) -> str:
        return " & ".join(map(stack, row, columns, strict=True)) + r" \\"

    columns = "l" * section.text_columns + "r" * _figure_columns(section)
    if section.text_columns == 1 and _characters(section) > _PAGE_WIDTH:
        # As in the terminal, each name goes on a line above its figures.
        columns = columns[1:]
        span = rf"\multicolumn{{{len(columns)}}}{{l}}"
        header = line(section.header[1:])
        rows = [rf"{span}{{{escape(name)}}} \\ {line(rest)}" for name, *rest in section.rows]
    else:
        header, *rows = map(line, (section.header, *section.rows))
    return _lines(
        [
            r"\begin{table}[htbp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{escape(section.title)}}}",
            *(rf"{escape(caution)}\par\smallskip" for caution in section.cautions),
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}",
            *(rf"\par\smallskip {escape(note)}" for note in section.notes),
            r"\end{table}",
        ]
    )


def _characters(section: Section) -> int:
    """Its width, with stacked cells, and a gap between columns."""
    columns = zip(section.header, *section.rows, strict=True)
    return sum(
        1 + max(len(part) for cell in column for part in text.parts(cell)) for column in columns
    )


def _figure_columns(section: Section) -> int:
    return len(section.header) - section.text_columns


def _lines(lines: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
