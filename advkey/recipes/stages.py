"""Calling the stages that a recipe's lines need, each once."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from advkey.console import concerning, detail, in_turn, note, overall_progress
from advkey.data import sources
from advkey.data.catalog import CATALOG
from advkey.jobs.worker import Job
from advkey.manifests.dataset import DatasetFile
from advkey.manifests.records import Counts, DataDetails
from advkey.recipes.jobs import (
    AttackJob,
    Line,
    ModelJob,
    ProofJob,
    attacks_of,
    by_subject,
    proofs_of,
    steps_of,
)
from advkey.stages.attack import AttackConfig, run_attack
from advkey.stages.certify import CertifyConfig, run_certify
from advkey.stages.dataset import DataConfig, import_dataset
from advkey.stages.encode import EncodeConfig, run_encode_dataset
from advkey.stages.evaluate import EvaluateConfig, run_evaluate
from advkey.stages.options import Context
from advkey.stages.train import TrainConfig, run_train
from advkey.store.artifact import Artifact, StrPath
from advkey.store.manifest import digest_of
from advkey.store.workspace import Request, Result, Workspace

_OF_THE_IMPORT = {each.name for each in fields(DataConfig)}

Made = Path | None  # None where a dry run finds nothing cached
SMOKE_TRAIN = {"steps": 2}
SMOKE_PROOF = {"samples": 2, "trials": 100}
SMOKE_ATTACK = {"samples": 2, "queries": 100, "quick": True}

_PURPOSES = {
    "encode-dataset": "reads the images, and draws each model's secrets from the key",
    "train": "fits each model",
    "attack": "looks for small changes to test images that get a wrong answer accepted",
    "certify": "proves a bound on the error that holds for every attacker",
    "evaluate": "judges every image as `predict` would",
}
_ALGORITHM = 1
_IMAGES = {"train": 100, "val": 20, "test": 20}


class NotCached(Exception):
    """A dry run has reached a stage that would do some work."""


class QuietWorkspace(Workspace):
    def produce(
        self,
        request: Request,
        compute: Callable[[], Result],
        output: StrPath | None = None,
        force: bool = False,
    ) -> Artifact:
        if output is None and not force and (found := self.cached(request)):
            return found
        self._miss()
        return super().produce(request, compute, output, force)

    def _miss(self) -> None:
        pass


class DryWorkspace(QuietWorkspace):
    def _miss(self) -> None:
        raise NotCached


class Stage(NamedTuple):
    name: str
    what: str
    made: Made


class Stages:
    def __init__(
        self,
        lines: list[Line],
        context: Context,
        data: StrPath | None,
        is_smoke: bool,
        has_key: bool,
    ) -> None:
        """`data` is the folder in which data sets by name are kept, if the user named one."""
        self.lines, self.context, self._data = lines, context, data
        self.is_smoke, self.has_key = is_smoke, has_key
        self.is_dry = isinstance(context.workspace, DryWorkspace)
        self.done: dict[str, Stage] = {}
        self._labels = {line.subject.model.id: line.label for line in lines if line.label}

    def run(self) -> dict[str, Made]:
        """Each subject's evaluation and each proof, by its id."""
        subjects, proofs = by_subject(self.lines), proofs_of(self.lines)
        self.each(
            "train", self.model, {line.subject.model.id: line.subject.model for line in self.lines}
        )
        self.each("attack", self.attack, attacks_of(self.lines))
        return self.each("certify", self._proof, proofs) | self.each(
            "evaluate", self._evaluation, subjects
        )

    def each[Item](
        self, command: str, call: Callable[[Item], Made], jobs: Mapping[str, Item]
    ) -> dict[str, Made]:
        """Say what this command is for, and do all of its jobs."""
        if self.is_dry or not jobs:
            return {name: call(job) for name, job in jobs.items()}
        note(f"`{command}` {_PURPOSES[command]}.")
        with overall_progress(f"`{command}`"):
            return {name: call(jobs[name]) for name in in_turn([*jobs])}

    def encoded(self, job: ModelJob) -> Made:
        def call(dataset: Path) -> Path:
            options = {n: v for n, v in job.encode.items() if n not in _OF_THE_IMPORT}
            options["source"] = dataset
            return run_encode_dataset(EncodeConfig(**options), self.context)

        dataset = self._dataset(job)
        needs = dataset if self.has_key else None  # a new key would make everything anew
        return self._once("encode", job.encode, self._name(job), call, needs)

    def model(self, job: ModelJob) -> Made:
        def call(encoded: Path, match: Path | None = None) -> Path:
            return run_train(TrainConfig(encoded=encoded, match=match, **job.train), self.context)

        matched = [self.model(job.match)] if job.match else []
        return self._once("train", job.id, self._name(job), call, self.encoded(job), *matched)

    def attack(self, job: AttackJob) -> Made:
        def call(model: Path) -> Path:
            return run_attack(AttackConfig(model=model, **job.options), self.context)

        steps = steps_of(job.options)
        names = dict.fromkeys(step.attack for step in steps) if "attack" in job.options else []
        levels = ", ".join(dict.fromkeys(step.knows for step in steps))
        norm = f", {steps[0].threat.norm}" * bool(names or "norm" in job.options)
        what = f"{self._name(job.model)}, {', '.join(names) or 'audit'}{norm} at {levels}"
        return self._once("attack", job.id, what, call, self.model(job.model))

    def _proof(self, job: ProofJob) -> Made:
        def call(model: Path) -> Path:
            return run_certify(CertifyConfig(model=model, **job.options), self.context)

        return self._once("certify", job.id, self._name(job.model), call, self.model(job.model))

    def _evaluation(self, lines: list[Line]) -> Made:
        def call(model: Path, *attacks: Path) -> Path:
            config = EvaluateConfig(model=model, attacks=attacks, members=subject.members)
            context, placement = self.context, self.context.placement
            if placement.slurm:  # the machine that submits is no place for the work
                with suppress(NotCached):
                    return run_evaluate(
                        config, replace(context, artifacts=DryWorkspace(context.workspace.root))
                    )
                job = Job("The evaluation", partial(_evaluate_on, config, context))
                placement.run([job], context.workspace.folder("jobs"))
            return _evaluate_on(config, context, placement.home)

        subject = lines[0].subject
        inputs = self.model(subject.model), *map(self.attack, attacks_of(lines).values())
        return self._once("evaluate", subject.id, self._describe(lines[0]), call, *inputs)

    def _dataset(self, job: ModelJob) -> Made:
        options = {n: v for n, v in job.encode.items() if n in _OF_THE_IMPORT}
        config = replace(DataConfig(**options), data=self._data or options.get("data"))

        def call() -> Path:
            if self.is_dry and _would_download(job.source, config.data):
                raise NotCached
            dataset = import_dataset(job.source, config, self.context)
            return (few_images(dataset, self.context.workspace) if self.is_smoke else dataset).path

        return self._once("import", [job.source, repr(config)], job.source, call)

    def _once(
        self, stage: str, identity: Any, what: str, call: Callable[..., Path], *inputs: Made
    ) -> Made:
        key = digest_of([stage, identity])
        if key not in self.done:
            try:
                with concerning(what):
                    start = time.monotonic()
                    made = call(*inputs) if all(inputs) else None
                    if not self.is_dry:
                        detail(f"`{stage}` took {time.monotonic() - start:,.1f} s.")
            except NotCached:
                made = None
            self.done[key] = Stage(stage, what, made)
        return self.done[key].made

    def _name(self, job: ModelJob) -> str:
        return f"{job.source}, {self._labels.get(job.id) or job.defense}"

    def _describe(self, line: Line) -> str:
        return f"{line.source}, {line.label or line.subject.model.defense}"


def _evaluate_on(config: EvaluateConfig, context: Context, device: str | None) -> Path:
    return run_evaluate(config, replace(context, device=device))


def _would_download(source: str, data: StrPath | None) -> bool:
    folder = Path(data).expanduser() if data else sources.default_data_dir()
    return source in CATALOG and sources.kept_copy(source, folder) is None


def few_images(dataset: DatasetFile, workspace: Workspace) -> Artifact:
    """The same data with a few images a class. Every later file and table repeats its name."""
    facts = dataset.data

    def compute() -> Result:
        import numpy as np

        arrays, contents, counts = dataset.arrays(), {}, {}
        classes = range(len(facts.classes))
        for split, wanted in _IMAGES.items():
            labels, each = arrays[f"{split}.labels"], math.ceil(wanted / len(classes))
            chosen = np.concatenate([np.flatnonzero(labels == label)[:each] for label in classes])
            contents[f"{split}.images"] = arrays[f"{split}.images"][chosen]
            contents[f"{split}.labels"], counts[split] = labels[chosen], len(chosen)
        name = f"{facts.name} (smoke test, NO RESULT)"
        return Result(contents, DataDetails(replace(facts, name=name, counts=Counts(**counts))))

    request = Request("dataset", f"{facts.name}-smoke", _ALGORITHM, {"few": _IMAGES}, [dataset])
    return workspace.produce(request, compute)
