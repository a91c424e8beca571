"""Values that depend on the scale or the data set, such as `{ small = 4, paper = 150 }`."""

from dataclasses import dataclass
from typing import Any

SCALES = ("small", "medium", "paper")
OTHER = "other"


@dataclass(frozen=True)
class Case:
    scale: str
    dataset: str | None = None

    def pick(self, value: Any) -> Any:
        """What `value` comes to in this case, or None if it says nothing of it."""
        if isinstance(value, dict):
            scales = (self.scale, SCALES[0]) if self.scale == "medium" else (self.scale,)
            found = (key for key in (self.dataset, *scales, OTHER) if key in value)
            return self.pick(value.get(next(found, None)))
        if isinstance(value, list):
            return [item for item in map(self.pick, value) if item is not None]
        return value

    def settings(self, *layers: dict[str, Any]) -> dict[str, Any]:
        """Later layers win, wherever they say anything."""
        picked = ((name, self.pick(value)) for layer in layers for name, value in layer.items())
        return {name: value for name, value in picked if value is not None}
