"""Loss and accuracy by epoch, for each member."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from advkey.errors import AdvkeyError
from advkey.manifests.model import TrainedFile
from advkey.reporting.drawing import COLOURS
from advkey.reporting.figures.source import Source


def draw(source: Source) -> Figure:
    model = source.artifact
    if not (isinstance(model, TrainedFile) and model.details.histories):
        raise AdvkeyError("--figure training needs a model that advkey 0.3 or later has trained.")
    figure = Figure(figsize=(7, 5))
    above, below = figure.subplots(2, sharex=True)
    for index, history in enumerate(model.details.histories):
        numbers, colour = range(1, len(history.epochs) + 1), COLOURS[index % len(COLOURS)]
        above.plot(
            numbers,
            [each.loss for each in history.epochs],
            ".-",
            color=colour,
            label=f"member {index + 1}",
        )
        curves = {"clean": [each.accuracy for each in history.epochs]}
        if robust := [e.robust_accuracy for e in history.epochs if e.robust_accuracy is not None]:
            curves["under a short attack"] = robust
        for (name, values), dashes in zip(curves.items(), (".-", ".--"), strict=False):
            below.plot(
                numbers[: len(values)], values, dashes, color=colour, label="_" * bool(index) + name
            )
        if history.kept != len(numbers):
            below.axvline(history.kept, color=colour, linewidth=0.8, label="the weights kept")
    above.set(ylabel="training loss")
    below.set(xlabel="epoch", ylabel="validation accuracy,\nif it must answer")
    below.xaxis.set_major_locator(MaxNLocator(integer=True))
    below.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in (above, below):
        axes.legend(frameon=False)
    return figure
