"""What a reader hands to the importer: labelled images that have not been decoded yet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from advkey.data.depth import Peak
from advkey.shape import Preparation, Shape

if TYPE_CHECKING:
    from advkey.data.images import Pixels


class Images(Protocol):
    def native_shapes(self) -> Iterator[Shape]:
        """The shapes that occur, lazily: the importer stops asking once it knows enough."""

    def chunks(self, rows: Sequence[int], how: Preparation) -> Iterator[Pixels]:
        """The images at these ascending rows, prepared, a bounded number at a time."""

    def peaks(self) -> Iterator[Peak]:
        """Of those that have more than 8 bits."""

    def faults(self) -> Iterator[str]:
        """What is wrong with each image that cannot be decoded."""


@dataclass(frozen=True)
class Part:
    """The images that a source gives for one split."""

    images: Images
    labels: Sequence[str]
    groups: Sequence[str] | None = None
    """Images of one group show one thing, so they must land in the same split."""
    column: Callable[[str], Sequence[str]] | None = None
    """Where the source is a table, the cells of another column by its name."""


@dataclass(frozen=True)
class Contents:
    parts: dict[str, Part]
    class_order: Sequence[str] = ()
    """The source's own order of classes, where it has one."""
    known_set: str | None = None
    """The data set that this is, where the layout alone says so."""
