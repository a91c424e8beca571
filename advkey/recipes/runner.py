"""Running a recipe: check it, do what is not cached, and return its table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from advkey.console import note
from advkey.errors import AdvkeyError, require_known
from advkey.keys import KEY_BITS
from advkey.recipes import preflight
from advkey.recipes.choices import SCALES, Case
from advkey.recipes.figures import check_figures
from advkey.recipes.grid import lines_of
from advkey.recipes.jobs import Line, attacks_of, by_subject
from advkey.recipes.reading import Recipe, built_in, read
from advkey.recipes.stages import Host, Stages
from advkey.recipes.workspaces import DryWorkspace, QuietWorkspace
from advkey.reporting import text
from advkey.stages.keygen import keygen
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
    colour: bool = False,
    width: int = 80,
    key: StrPath | None = None,
    device: str | None = None,
    data: StrPath | None = None,
    trust_code: bool = False,
    artifacts: StrPath | None = None,
    force: bool = False,
    **cluster: Any,
) -> str:
    """Return the recipe's table, or for a dry run, its stages. `cluster` holds Slurm options."""
    from advkey.reporting.formats import FORMATS

    require_known("format", format, FORMATS)
    if keep is not None and smoke:
        raise AdvkeyError("A smoke test gives no result, so there is nothing to --keep.")
    found = read(recipe)
    check_figures(found)
    if not (lines := lines_of(found, scale, datasets, smoke)):
        raise AdvkeyError(f"{found.path} has no model to run at the {scale} scale on this data.")
    preflight.check_names(lines, trust_code)

    bits = _key_bits(found, scale, lines)
    path = key_path(key)
    has_key = path is None or path.exists()
    if not (has_key or dry_run):
        keygen(bits=bits, key=key)
        has_key = True
    host = Host(None, device, data, trust_code, force, cluster)
    if has_key:
        master = find_key(key)
        host = replace(host, key=key_file_for_jobs(key) if cluster.get("slurm") else master)
        if master.bits < bits:
            raise AdvkeyError(
                f"This needs a {bits}-bit key, and yours has {master.bits}. Name a new file with "
                "--key, and one will be made there; or leave out that data set with --dataset."
            )

    # Cached stages submit no job, so a look at the cache needs no cluster.
    stages = Stages(lines, DryWorkspace(artifacts), replace(host, cluster={}), smoke, has_key)
    evaluations = stages.run()
    cached = sum(stage.made is not None for stage in stages.done.values())
    if dry_run:
        rows = [(s.name, "cached" if s.made else "would run", s.what) for s in stages.done.values()]
        summary = f"{cached} cached, {len(rows) - cached} would run.\n"
        return text.table(["stage", "state", "for"], rows, None, colour, width) + summary
    note(f"{cached} of {len(stages.done)} stages are cached.")
    if not all(evaluations.values()):
        stages = Stages(lines, QuietWorkspace(artifacts), host, smoke, has_key)
        preflight.check_settings(stages)
        evaluations = stages.run()

    from advkey.recipes import keeping, tables
    from advkey.recipes.records import Record

    records = {}
    for subject, own in by_subject(lines).items():
        attacks = {name: _made(stages.attack(job)) for name, job in attacks_of(own).items()}
        records[subject] = Record.of_run(_made(evaluations[subject]), attacks)
    if keep is not None:
        kept = [keeping.keep(subject, record, Path(keep)) for subject, record in records.items()]
        size = sum(file.stat().st_size for file in kept)
        note(f"Kept {len(kept)} evaluations in {keep}: {size / 1000:,.0f} kB.")
    return tables.table(found, scale, lines, records, format, colour, width)


def _key_bits(recipe: Recipe, scale: str, lines: list[Line]) -> int:
    asked = (Case(scale, line.source).pick(recipe.table.get("key_bits")) for line in lines)
    bits = max(KEY_BITS[0] if one is None else int(one) for one in asked)
    return int(require_known("key_bits", str(bits), [str(known) for known in KEY_BITS]))


def _made(path: Path | None) -> Path:
    assert path is not None  # only a dry run leaves a stage undone
    return path
