"""Calling the stages that a recipe's lines need, each once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from advkey.console import note
from advkey.data import sources
from advkey.data.catalog import CATALOG
from advkey.recipes import smoke
from advkey.recipes.jobs import AttackJob, Line, ModelJob, attacks_of, by_subject, steps_of
from advkey.recipes.workspaces import DryWorkspace, NotCached
from advkey.stages.attack import attack
from advkey.stages.dataset import import_dataset
from advkey.stages.encode import encode_dataset
from advkey.stages.evaluate import evaluate
from advkey.stages.train import train
from advkey.store.artifact import StrPath
from advkey.store.keyfile import KeyLike
from advkey.store.manifest import digest_of
from advkey.store.workspace import Workspace

_OF_THE_IMPORT = ("source", "size", "data", "group_column")

Made = Path | None  # None where a dry run finds nothing cached


class Stage(NamedTuple):
    name: str
    what: str
    made: Made


@dataclass(frozen=True)
class Host:
    """What the person who runs a recipe decides, and its author never does."""

    key: KeyLike = None
    device: str | None = None
    data: StrPath | None = None
    trust_code: bool = False
    force: bool = False
    cluster: dict[str, Any] = field(default_factory=dict)  # Slurm options of train and attack


class Stages:
    def __init__(
        self, lines: list[Line], workspace: Workspace, host: Host, is_smoke: bool, has_key: bool
    ) -> None:
        self.lines, self.workspace, self.host = lines, workspace, host
        self.is_smoke, self.has_key = is_smoke, has_key
        self.is_dry = isinstance(workspace, DryWorkspace)
        self.done: dict[str, Stage] = {}
        self._labels = {line.subject.model.id: line.label for line in lines if line.label}
        self._stored: dict[str, Any] = {"artifacts": workspace, "force": host.force}
        self._computed = {"device": host.device, "trust_code": host.trust_code, **self._stored}

    def run(self) -> dict[str, Made]:
        """Each subject's evaluation, by its id."""
        groups, evaluations = by_subject(self.lines), {}
        for number, (subject, lines) in enumerate(groups.items(), 1):
            if not self.is_dry:
                note(f"[{number}/{len(groups)}] {self._describe(lines[0])}")
            evaluations[subject] = self._evaluation(lines)
        return evaluations

    def encoded(self, job: ModelJob) -> Made:
        options = {n: v for n, v in job.encode.items() if n not in _OF_THE_IMPORT}
        call = partial(encode_dataset, **options, key=self.host.key, **self._stored)
        dataset = self._dataset(job)
        needs = dataset if self.has_key else None  # a new key would make everything anew
        return self._once("encode", job.encode, self._name(job), call, needs)

    def model(self, job: ModelJob) -> Made:
        def call(encoded: Path, match: Path | None = None) -> Path:
            options: dict[str, Any] = job.train | ({"match": match} if match else {})
            return train(encoded, **options, **self._computed, **self.host.cluster)

        matched = [self.model(job.match)] if job.match else []
        return self._once("train", job.id, self._name(job), call, self.encoded(job), *matched)

    def attack(self, job: AttackJob) -> Made:
        options = job.options | self._computed | self.host.cluster
        steps = steps_of(job.options)
        names = dict.fromkeys(step.attack for step in steps) if "attack" in job.options else []
        what = (
            f"{self._name(job.model)}: {', '.join(names) or 'audit'}, {steps[0].budget.norm}, "
            f"at {', '.join(dict.fromkeys(step.knows for step in steps))}"
        )
        call = partial(attack, **options, key=self.host.key)
        return self._once("attack", job.id, what, call, self.model(job.model))

    def _evaluation(self, lines: list[Line]) -> Made:
        subject = lines[0].subject
        here = dict(self._computed)
        if self.host.cluster.get("slurm"):  # the device is that of the nodes
            here["device"] = "cpu"
        call = partial(evaluate, members=subject.members, key=self.host.key, **here)
        inputs = self.model(subject.model), *map(self.attack, attacks_of(lines).values())
        return self._once("evaluate", subject.id, self._describe(lines[0]), call, *inputs)

    def _dataset(self, job: ModelJob) -> Made:
        size, data = job.encode.get("size"), self.host.data or job.encode.get("data")
        groups, force = job.encode.get("group_column"), self.host.force

        def call() -> Path:
            if self.is_dry and _would_download(job.source, data):
                raise NotCached
            dataset = import_dataset(job.source, size, data, self.workspace, force, groups)
            return (smoke.few_images(dataset, self.workspace) if self.is_smoke else dataset).path

        return self._once("import", [job.source, size, str(data), groups], job.source, call)

    def _once(
        self, stage: str, identity: Any, what: str, call: Callable[..., Path], *inputs: Made
    ) -> Made:
        key = digest_of([stage, identity])
        if key not in self.done:
            try:
                made = call(*inputs) if all(inputs) else None
            except NotCached:
                made = None
            self.done[key] = Stage(stage, what, made)
        return self.done[key].made

    def _name(self, job: ModelJob) -> str:
        return f"{job.source}, {self._labels.get(job.id) or job.defense}"

    def _describe(self, line: Line) -> str:
        return f"{line.source}, {line.label or line.subject.model.defense}"


def _would_download(source: str, data: StrPath | None) -> bool:
    folder = Path(data).expanduser() if data else sources.default_data_dir()
    return source in CATALOG and sources.kept_copy(source, folder) is None
