"""A recipe's table, from the evaluations of a run or from kept ones."""

from collections.abc import Mapping
from dataclasses import replace

from advkey.console import note
from advkey.errors import AdvkeyError, require_known
from advkey.recipes.comparison import compare
from advkey.recipes.figures import check_figures
from advkey.recipes.grid import lines_of
from advkey.recipes.jobs import Line, attacks_of, by_subject
from advkey.recipes.reading import Recipe, read
from advkey.recipes.records import Label, Record
from advkey.reporting.formats import FORMATS, render
from advkey.stages.inputs import open_with_runs
from advkey.store.artifact import StrPath


def table(
    recipe: Recipe,
    scale: str,
    lines: list[Line],
    records: Mapping[str, Record],
    format: str = "table",
    colour: bool = False,
    width: int = 80,
) -> str:
    if "figures" in recipe.table:
        return compare(recipe, scale, lines, records, format, colour, width)
    evaluations = []
    for subject, own in by_subject(lines).items():
        evaluation = records[subject].evaluation(attacks_of(own))
        if own[0].label and format not in ("csv", "json"):
            # The report adds the number of members itself.
            named = {"defense": own[0].label.removesuffix(f" ×{evaluation.about['members']}")}
            evaluation = replace(evaluation, about=evaluation.about | named)
        evaluations.append(evaluation)
    return render(evaluations, format, details=False, colour=colour, width=width)


def report_recipe(
    recipe: StrPath, *files: StrPath, format: str = "table", colour: bool = False, width: int = 80
) -> str:
    """The table for each data set that these files, from `advkey run --keep`, cover in full."""
    require_known("format", format, FORMATS)
    found = read(recipe)
    check_figures(found)
    artifacts = (open_with_runs(file, "evaluation") for file in files)
    labelled = [(label, artifact) for artifact in artifacts if (label := Label.of(artifact))]
    kept = {label.subject: artifact for label, artifact in labelled}
    attacks = {label.subject: label.attacks for label, _ in labelled}

    def is_kept(line: Line) -> bool:
        own = attacks.get(line.subject.id)
        return own is not None and all(job.id in own for job in line.jobs)

    for scale in found.scales:
        lines = lines_of(found, scale, found.datasets)
        lacking = {line.source for line in lines if not is_kept(line)}
        if whole := [line for line in lines if line.source not in lacking]:
            expected = dict.fromkeys(line.source for line in lines_of(found, scale))
            if missing := [source for source in expected if source in lacking]:
                note(f"These files lack some or all of {found.name} on {', '.join(missing)}.")
            records = {subject: Record.of_kept(kept[subject]) for subject in by_subject(whole)}
            return table(found, scale, whole, records, format, colour, width)
    raise AdvkeyError(
        f"These files hold no whole table of {found.name} as it now reads. "
        f"Run `advkey run {recipe} --keep FOLDER`, and pass that folder's files."
    )
