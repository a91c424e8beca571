"""Running a recipe: check it, do what is not cached, and return its table."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from advkey.attacks import foreign_attacks
from advkey.console import note
from advkey.defenses import DEFENSES
from advkey.defenses.schedule import SCHEDULE_KINDS
from advkey.errors import AdvkeyError, require_known
from advkey.keys import KEY_BITS
from advkey.manifests.model import EncodedFile
from advkey.networks import NETWORKS
from advkey.recipes.grid import check_figures, lines_of
from advkey.recipes.jobs import Line, ModelJob, attacks_of, by_subject, proofs_of, steps_of
from advkey.recipes.reading import Recipe, built_in, read
from advkey.recipes.schema import SCALES, Case
from advkey.recipes.stages import DryWorkspace, NotCached, QuietWorkspace, Stages
from advkey.registry import is_user_code, require_trust
from advkey.reporting import text
from advkey.stages.keygen import keygen
from advkey.stages.options import Context
from advkey.stages.train import TrainConfig, run_train
from advkey.store.artifact import StrPath
from advkey.store.keyfile import find_key, key_file_for_jobs, key_path


def list_recipes(width: int = 80) -> str:
    rows = [(name, read(name).title) for name in built_in()]
    return text.table(["recipe", "what it shows"], rows, width=width)


def run_recipe(
    recipe: StrPath,
    *,
    scale: str = SCALES[0],
    datasets: Sequence[str] = (),
    smoke: bool = False,
    dry_run: bool = False,
    keep: StrPath | None = None,
    format: str = "table",
    data: StrPath | None = None,
    context: Context,
) -> str:
    """Return the recipe's table, or for a dry run, its stages."""
    from advkey.reporting.formats import FORMATS

    require_known("format", format, FORMATS)
    if keep is not None and smoke:
        raise AdvkeyError("A smoke test gives no result, so there is nothing to --keep.")
    found = read(recipe)
    check_figures(found)
    if not (lines := lines_of(found, scale, datasets, smoke)):
        raise AdvkeyError(f"{found.path} has no model to run at the {scale} scale on this data.")
    check_names(lines, context.trust_code)

    bits = _key_bits(found, scale, lines)
    path = key_path(key := cast(StrPath | None, context.key))
    has_key = path is None or path.exists()
    if not (has_key or dry_run):
        keygen(bits=bits, key=key)
        has_key = True
    if has_key:
        master = find_key(key)
        context = replace(context, key=key_file_for_jobs(key) if context.slurm else master)
        if master.bits < bits:
            raise AdvkeyError(
                f"This needs a {bits}-bit key, and yours has {master.bits}. Name a new file with "
                "--key, and one will be made there; or leave out that data set with --dataset."
            )

    root = context.workspace.root
    # Cached stages submit no job, so a look at the cache needs no cluster.
    looking = replace(
        context, artifacts=DryWorkspace(root), slurm=False, partition=None, time=None, gpus=0
    )
    stages = Stages(lines, looking, data, smoke, has_key)
    evaluations = stages.run()
    cached = sum(stage.made is not None for stage in stages.done.values())
    if dry_run:
        rows = [(s.name, "cached" if s.made else "would run", s.what) for s in stages.done.values()]
        summary = f"{cached} cached, {len(rows) - cached} would run.\n"
        return (
            text.table(["stage", "state", "for"], rows, None, context.colour, context.width)
            + summary
        )
    if cached:
        note(f"{cached} of {len(stages.done)} stages are cached.")
    if not all(evaluations.values()):
        if smoke:
            note("A smoke test is too short to learn, so expect warnings and failed self-checks.")
        stages = Stages(
            lines, replace(context, artifacts=QuietWorkspace(root)), data, smoke, has_key
        )
        check_settings(stages, looking)
        evaluations = stages.run()

    from advkey.recipes import tables
    from advkey.recipes.results import JobResults, keep_copy

    records = {}
    for subject, own in by_subject(lines).items():
        attacks = {name: _made(stages.attack(job)) for name, job in attacks_of(own).items()}
        records[subject] = JobResults.of_run(_made(evaluations[subject]), attacks)
    records |= {job: JobResults.of_run(_made(evaluations[job]), {}) for job in proofs_of(lines)}
    if keep is not None:
        kept = [keep_copy(subject, record, Path(keep)) for subject, record in records.items()]
        size = sum(file.stat().st_size for file in kept)
        note(f"Kept {len(kept)} evaluations in {keep}: {size / 1000:,.0f} kB.")
    if smoke:
        note("The recipe runs. The table below is no result.")
    return tables.table(found, scale, lines, records, format, context)


def _key_bits(recipe: Recipe, scale: str, lines: list[Line]) -> int:
    asked = (Case(scale, line.source).pick(recipe.table.get("key_bits")) for line in lines)
    bits = max(KEY_BITS[0] if one is None else int(one) for one in asked)
    return int(require_known("key_bits", str(bits), [str(known) for known in KEY_BITS]))


def _made(path: Path | None) -> Path:
    assert path is not None  # only a dry run leaves a stage undone
    return path


def check_names(lines: list[Line], trust_code: bool) -> None:
    """What needs no data."""
    steps = (step for job in attacks_of(lines).values() for step in steps_of(job.options))
    require_trust(foreign_attacks(step.attack for step in steps), trust_code)
    for job in _models(lines).values():
        named = [*job.encode.get("transform", "").split(","), job.train.get("arch", "")]
        require_trust(named, trust_code)
        DEFENSES.known(job.defense)
        require_known("schedule", job.train.get("schedule", SCHEDULE_KINDS[0]), SCHEDULE_KINDS)


def check_settings(stages: Stages, looking: Context) -> None:
    """Encode every model's data, which is quick, and let `train` look over its settings."""
    members, models = {}, _models(stages.lines)
    for name, made in stages.each("encode-dataset", stages.encoded, models).items():
        job, encoded = models[name], _made(made)
        members[job.id] = EncodedFile.open(encoded).design.members
        options = {name: value for name, value in job.train.items() if name != "match_members"}
        with suppress(NotCached):
            run_train(TrainConfig(encoded=encoded, **options), looking)
        _check_network(job.train.get("arch"))
    for proof in proofs_of(stages.lines).values():
        if not EncodedFile.open(_made(stages.encoded(proof.model))).design.sigma:
            raise AdvkeyError(
                f"The recipe would certify a {proof.model.defense} model, which has no proof."
            )
    for job, count in _member_counts(stages.lines):
        if count is not None and not 1 <= count <= members[job.id]:
            raise AdvkeyError(
                f"The recipe asks for the first {count} members of a {job.defense} model that "
                f"has {members[job.id]}. Set members under its encode."
            )


def _models(lines: list[Line]) -> dict[str, ModelJob]:
    found = {}
    for line in lines:
        job: ModelJob | None
        for job in (line.subject.model, *(attack.model for attack in line.jobs)):
            while job:
                found[job.id] = job
                job = job.match
    return found


def _member_counts(lines: list[Line]) -> Iterator[tuple[ModelJob, int | None]]:
    yield from ((line.subject.model, line.subject.members) for line in lines)
    for job in _models(lines).values():
        if job.match:
            yield job.match, job.train.get("match_members")


def _check_network(arch: str | None) -> None:
    if arch and arch not in NETWORKS and not is_user_code(arch):
        from torchvision import models

        require_known("network", arch, [*NETWORKS, *models.list_models(models)])
