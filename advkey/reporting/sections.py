"""A report's tables, in no particular format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from advkey.reporting.text import Cell, inline
from advkey.reporting.wording import NOT_AUDITED, UNDEFINED

_BLANKS = {"", UNDEFINED, inline(NOT_AUDITED)}


@dataclass(frozen=True)
class Section:
    """A table with its title and notes. Its text is not yet escaped."""

    title: str
    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    text_columns: int = 1
    cautions: Sequence[str] = ()  # to be read before the table


def tidied(sections: Iterable[Section]) -> list[Section]:
    """Without the columns that hold no figure, or the notes that an earlier table has given."""
    said: set[str] = set()

    def unsaid(sentences: Sequence[str]) -> list[str]:
        fresh = [each for each in dict.fromkeys(sentences) if each not in said]
        said.update(fresh)
        return fresh

    return [
        replace(_filled(each), notes=unsaid(each.notes), cautions=unsaid(each.cautions))
        for each in sections
    ]


def _filled(section: Section) -> Section:
    columns = [
        (title, *cells)
        for place, (title, *cells) in enumerate(zip(section.header, *section.rows, strict=True))
        if place < section.text_columns or not _BLANKS.issuperset(map(inline, cells))
    ]
    header, *rows = zip(*columns, strict=True)
    return replace(section, header=header, rows=rows)
