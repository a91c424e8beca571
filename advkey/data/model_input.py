"""What a model that was trained elsewhere needs of the images and their labels."""

import re
from dataclasses import dataclass

from advkey.errors import AdvkeyError
from advkey.shape import Crop


@dataclass(frozen=True)
class ModelInput:
    channels: int | None = None
    size: tuple[int, int] | None = None
    crop: Crop | None = None
    classes: list[str] | None = None  # the name of each output, if they are not the data's classes
    are_defaults: bool = False  # nobody gave those names for this model; they are ImageNet's

    def outputs_for(self, labels: list[str]) -> tuple[list[str], list[int]]:
        """The model's classes, and the output that stands for each of the data's labels."""
        own = list(range(len(labels)))
        if self.classes is None:
            return labels, own
        outputs: dict[str, set[int]] = {}
        for number, name in enumerate(self.classes):
            for spelling in _spellings(name):
                outputs.setdefault(spelling, set()).add(number)
        found = [
            {n for n, name in enumerate(self.classes) if name == label}
            or outputs.get(_plain(label), set())
            for label in labels
        ]
        if not all(found) and all(re.fullmatch("[0-9]{1,4}", label) for label in labels):
            # A few small numbers are more likely a data set's own than ImageNet's.
            is_index = not self.are_defaults and max(map(int, labels)) < len(self.classes)
            found = [{int(label)} for label in labels] if is_index else found
        if (
            self.are_defaults
            and len(labels) == len(self.classes)
            and any(len(f) != 1 for f in found)
        ):
            return labels, own
        for label, numbers in zip(labels, found, strict=True):
            if len(numbers) != 1:
                raise AdvkeyError(
                    f"The class '{label}' matches {len(numbers) or 'none'} of the model's "
                    f"{len(self.classes):,} outputs, whose first is '{self.classes[0]}'. "
                    "Give --classes a file that names each output as the data does, a line each."
                )
        return self.classes, [min(numbers) for numbers in found]


def _spellings(name: str) -> set[str]:
    """ImageNet's lists give an id and synonyms, as in `n01440764 tench, Tinca tinca`."""
    numbered = re.fullmatch(r"(n\d{8}|\d+)[\s,:]+(.+)", name)
    parts = [numbered[1], *numbered[2].split(",")] if numbered else name.split(",")
    return {_plain(part) for part in (name, *parts)}


def _plain(name: str) -> str:
    return name.replace("_", " ").strip().casefold()
