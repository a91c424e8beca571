"""The mistakes that a stage would find only when its turn came, found before any training."""

from collections.abc import Iterator
from contextlib import suppress

from advkey.defenses import DEFENSES
from advkey.errors import AdvkeyError, require_known
from advkey.networks import NETWORKS
from advkey.plugins import is_user_code, require_trust
from advkey.recipes.jobs import Line, ModelJob
from advkey.recipes.stages import Stages
from advkey.recipes.workspaces import DryWorkspace, NotCached
from advkey.stages.train import train
from advkey.store.artifact import Artifact
from advkey.training.schedules import SCHEDULES


def check_names(lines: list[Line], trust_code: bool) -> None:
    """What needs no data."""
    for job in _models(lines).values():
        named = [*job.encode.get("transform", "").split(","), job.train.get("arch", "")]
        require_trust(named, trust_code)
        require_known("defense", job.defense, DEFENSES)
        require_known("schedule", job.train.get("schedule", SCHEDULES[0]), SCHEDULES)


def check_settings(stages: Stages) -> None:
    """Encode every model's data, which is quick, and let `train` look over its settings."""
    members = {}
    for job in _models(stages.lines).values():
        encoded = stages.encoded(job)
        assert encoded is not None
        members[job.id] = Artifact.open(encoded).settings["design"]["members"]
        options = {name: value for name, value in job.train.items() if name != "match_members"}
        dry = DryWorkspace(stages.workspace.root)
        with suppress(NotCached):
            train(encoded, **options, trust_code=stages.host.trust_code, artifacts=dry)
        _check_network(job.train.get("arch"))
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
