"""A recipe's table, from the evaluations of a run or from kept ones."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from advkey.console import note
from advkey.errors import AdvkeyError, require_known
from advkey.manifests.results import EvaluationFile
from advkey.recipes.comparison import compare
from advkey.recipes.grid import check_figures, lines_of
from advkey.recipes.jobs import Line, attacks_of, by_subject, proofs_of
from advkey.recipes.reading import Recipe, read
from advkey.recipes.results import JobResults
from advkey.recipes.summary import summary
from advkey.reporting.formats import FORMATS, render, sections_as
from advkey.stages.options import Context
from advkey.store.artifact import StrPath


def table(
    recipe: Recipe,
    scale: str,
    lines: list[Line],
    by_job: Mapping[str, JobResults],
    format: str,
    context: Context,
) -> str:
    if "figures" in recipe.table:
        return compare(recipe, scale, lines, by_job, format, context)
    if recipe.table.get("summary") and format not in ("csv", "json"):
        sections = summary(recipe, scale, lines, by_job)
        return sections_as(sections, format, context.colour, context.width)
    evaluations = []
    for subject, own in by_subject(lines).items():
        judged = by_job[subject].evaluation(attacks_of(own))
        for evaluation in (judged, *(by_job[proof].evaluation([]) for proof in proofs_of(own))):
            if own[0].label and format not in ("csv", "json"):
                # The report adds the number of members itself.
                name = own[0].label.removesuffix(f" ×{evaluation.about.members}")
                evaluation = replace(evaluation, about=replace(evaluation.about, name=name))
            evaluations.append(evaluation)
    return render(evaluations, format, details=False, colour=context.colour, width=context.width)


def report_recipe(recipe: StrPath, files: Iterable[StrPath], format: str, context: Context) -> str:
    """The table for each data set that these files, from `advkey run --keep`, cover in full."""
    require_known("format", format, FORMATS)
    found = read(recipe)
    check_figures(found)
    labelled = [(file.details.recipe, file) for file in map(EvaluationFile.open, files)]
    kept = {jobs.subject: file for jobs, file in labelled if jobs}
    attacks = {jobs.subject: jobs.attacks for jobs, _ in labelled if jobs}

    def is_kept(line: Line) -> bool:
        own = attacks.get(line.subject.id)
        is_proven = line.proof is None or line.proof.id in kept
        return own is not None and is_proven and all(job.id in own for job in line.jobs)

    for scale in found.scales:
        lines = lines_of(found, scale, found.datasets)
        lacking = {line.source for line in lines if not is_kept(line)}
        if whole := [line for line in lines if line.source not in lacking]:
            expected = dict.fromkeys(line.source for line in lines_of(found, scale))
            if missing := [source for source in expected if source in lacking]:
                note(f"These files lack some or all of {found.name} on {', '.join(missing)}.")
            by_job = {
                job: JobResults.of_kept(kept[job])
                for job in (*by_subject(whole), *proofs_of(whole))
            }
            return table(found, scale, whole, by_job, format, context)
    raise AdvkeyError(
        f"These files hold no whole table of {found.name}, or the recipe has changed since. "
        f"Run `advkey run {recipe} --keep FOLDER`, and pass that folder's files."
    )
