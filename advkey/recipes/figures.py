"""A recipe's `figures`, and the values that its paper gives for them."""

from typing import Any

from advkey.errors import AdvkeyError, require_known
from advkey.recipes.grid import columns_of, lines_of
from advkey.recipes.jobs import Line
from advkey.recipes.reading import Recipe

HEADINGS = {
    "error": "error",
    "error_if_right": "error if right",
    "detection": "detection",
    "accuracy": "accuracy",
    "rejected": "rejected",
    "median_l2": "median L2",
}


def check_figures(recipe: Recipe) -> None:
    """A value that no line would show is a mistyped one."""
    figures = [require_known("figure", name, HEADINGS) for name in recipe.table.get("figures", [])]
    if not figures and recipe.table.keys() & {"figures", "paper"}:
        raise AdvkeyError(f'{recipe.path} names no figures. Add figures = ["error"], for instance.')
    if not figures:
        return
    lines = [line for scale in recipe.scales for line in lines_of(recipe, scale, recipe.datasets)]
    if not all(line.label for line in lines):
        raise AdvkeyError(f"{recipe.path}: with figures, every model needs a name.")
    count = len(columns_of(recipe)) * len(figures)
    for dataset, given in recipe.table.get("paper", {}).items():
        require_known("data set", dataset, dict.fromkeys(line.source for line in lines))
        labels = dict.fromkeys(str(line.label) for line in lines if line.source == dataset)
        for label, values in given.items():
            require_known(f"{dataset} model", label, labels)
            if len(values) != count:
                raise AdvkeyError(
                    f'{recipe.path}: paper.{dataset}."{label}" needs {count} values, which are '
                    f"{' and '.join(figures)} for each attack in turn."
                )


def published(recipe: Recipe, line: Line) -> dict[str, Any]:
    """The paper's figures for a line: NaN where it has none, and absent where it is unknown."""
    figures = recipe.table["figures"]
    values = recipe.table.get("paper", {}).get(line.source, {}).get(line.label, [])
    start = list(columns_of(recipe)).index(line.column) * len(figures)
    pairs = zip(figures, values[start:], strict=False)
    return {figure: value for figure, value in pairs if value != "?"}
