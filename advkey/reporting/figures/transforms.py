"""Taran's Figures 5, 6 and 8: one image under each transform."""

from matplotlib.figure import Figure
from torch import Tensor

from advkey.defenses.design import NO_TRANSFORM, Spec
from advkey.reporting.figures.source import THROWAWAY, Source, sheet

_BANDS = ("v", "h", "d")
_COLUMNS = 4
_MOST_CLIPPED = 0.05  # beyond this a panel is stretched: with its mean flipped, it would be black


def draw(source: Source) -> Figure:
    original = source.test_split()[0][:1] / 255
    drawn = [NO_TRANSFORM]

    def under(*specs: Spec, caption: str = "") -> tuple[str, Tensor]:
        image = original.clone()
        for spec in specs:
            image = source.throwaway(spec)(image)
        drawn.extend(specs)
        # Where a byte has become many, the first of them stands for it.
        channels = image[0, :: max(1, image.shape[1] // original.shape[1])]
        if (channels - channels.clamp(0, 1)).abs().mean() > _MOST_CLIPPED:
            channels = (channels - channels.min()) / (channels.max() - channels.min())
        return caption or _caption(specs[0]), channels

    whole = (_subspace("pixel", "permute", "all"), _subspace("dct", "flip", "all"))
    panels = [("original", original[0]), *map(under, (*whole, source.default_injection()))]
    for operator in ("flip", "zero"):
        bands = [_subspace("dct", operator, band) for band in _BANDS]
        panels += [*map(under, bands), under(*bands, caption="all three")]
    panels += [under(spec) for spec in source.specs if spec not in drawn]
    rows = [panels[start : start + _COLUMNS] for start in range(0, len(panels), _COLUMNS)]
    return sheet(f"An image under each transform, {THROWAWAY}", rows)


def _subspace(basis: str, operator: str, region: str) -> Spec:
    return {"name": "subspace", "basis": basis, "operator": operator, "region": region}


def _caption(spec: Spec) -> str:
    """As `--transform` spells it."""
    parts = [spec[part] for part in ("basis", "operator", "region") if part in spec]
    return "/".join(map(str, parts or [spec["name"]]))
