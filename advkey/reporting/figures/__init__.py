"""The figures that `inspect` draws. Unlike a report, they need torch."""

from advkey.registry import Registry

FIGURES = Registry(
    "figure",
    {
        "saliency": "advkey.reporting.figures.saliency:draw",
        "table": "advkey.reporting.figures.table:draw",
        "training": "advkey.reporting.figures.training:draw",
        "transforms": "advkey.reporting.figures.transforms:draw",
    },
)
