"""Rows of small images as one figure."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from torch import Tensor

from advkey.console import printable

_INCHES = 1.7


def sheet(title: str, rows: Sequence[Sequence[tuple[str, Tensor]]]) -> Figure:
    """Each panel is a caption and a C×H×W image on the 0–1 scale."""
    columns = max(map(len, rows))
    figure = Figure(figsize=(_INCHES * columns, (_INCHES + 0.2) * len(rows) + 0.3))
    figure.suptitle(title)
    for row, panels in enumerate(rows):
        for column, (caption, image) in enumerate(panels):
            axes = figure.add_subplot(len(rows), columns, row * columns + column + 1)
            pixels = image.detach().cpu().clamp(0, 1).permute(1, 2, 0).numpy()
            shown = pixels if pixels.shape[2] == 3 else pixels[..., 0]
            axes.imshow(shown, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
            axes.set_title(printable(caption), fontsize=9)
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color="#bbbbbb")
    return figure
