"""The work behind `train`, once the cache has missed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from advkey.console import note
from advkey.defenses.card import DataCard
from advkey.defenses.design import Spec
from advkey.defenses.guards import Guard, build_guard, guarded_scorer
from advkey.defenses.member import Member
from advkey.devices import choose_device, seeded
from advkey.jobs.job import Job
from advkey.networks.network import Blueprint
from advkey.networks.pretrained import load_pretrained
from advkey.plugins import is_user_code, require_unchanged
from advkey.search.budget import Budget
from advkey.stages.calibrating import calibrate
from advkey.store.artifact import Artifact, section
from advkey.store.manifest import digest_of
from advkey.store.scratch import Scratch, produce_resumably
from advkey.store.workspace import Request, Result, Workspace
from advkey.training.loop import fit
from advkey.transforms.base import build_transform

if TYPE_CHECKING:
    from advkey.stages.train import Training


@dataclass(frozen=True)
class Fitting:
    """Each network is cached on its own under `request`, told apart by what it was given."""

    job: Training
    request: Request
    workspace: Workspace
    device: str | None
    force: bool

    def model(self) -> Result:
        design, schedule = self.job.design, self.job.schedule
        device = choose_device(self.device)
        batches = schedule.epochs * schedule.steps_an_epoch(len(self._data["train.labels"]))
        is_cut = schedule.steps is not None and schedule.steps < batches
        length, unit = (schedule.steps, "step") if is_cut else (schedule.epochs, "epoch")
        eps = design.trained_eps(schedule.adversarial_eps)
        note(
            f"Training {self.job.label}: {design.members} × {schedule.arch}, "
            f"{length} {unit}{'s' * (length != 1)}, "
            + (f"against {Budget.parse('linf', eps)}, " if eps else "")
            + f"on {device}."
        )
        members, guards = zip(*map(self.member, range(design.members)), strict=True)
        val, contents = section(self._data, "val."), {}
        for index, (member, guard) in enumerate(zip(members, guards, strict=True)):
            contents[f"codebook.{index}"] = member.codebook
            if is_user_code(schedule.arch) or is_user_code(design.transform_of(index)["name"]):
                member.require_repeatable()
                contents[f"canary.{index}"] = member.canary()
            contents |= member.network.state_dict(prefix=f"network.{index}.")
            contents |= guard.state_dict(prefix=f"guard.{index}.") if guard else {}
        scorers = list(map(guarded_scorer, members, guards))
        codebooks = torch.stack([member.codebook for member in members])
        details, weights = calibrate(design, self.job.point, scorers, codebooks, val)
        return Result(contents | weights, {**self.job.dataset.details, **details}, str(device))

    def member(self, index: int) -> tuple[Member, Guard | None]:
        job, design, schedule = self.job, self.job.design, self.job.schedule
        spec, subkey, codebook = self._given(index)
        images, labels = self._data["train.images"], self._data["train.labels"]
        name = f"Member {index + 1}"

        def fit_member(scratch: Scratch) -> None:
            if job.init is not None:
                load_pretrained(member.network.body, job.init)
            multi_bit = design.code is not None
            fit(member, images, labels, schedule, multi_bit, name, scratch)

        def fit_guard(scratch: Scratch) -> None:
            numbers = count(1)

            def train(detector: Member, images: Tensor, labels: Tensor, eps: float) -> None:
                chosen, label = _balanced(labels), f"Detector {next(numbers)}"
                plan = schedule.for_detector(eps, int(labels.sum()))
                fit(detector, images[chosen], labels[chosen], plan, True, label, scratch)

            guard.fit(member, images, labels, train)

        with seeded("member", job.seed, index):
            transform = build_transform(spec, subkey, DataCard.of(job.dataset).shape)
            blueprint = Blueprint(schedule.arch, schedule.decoder, schedule.clip)
            member = Member(transform, blueprint, codebook)
            member.to(choose_device(self.device))
            if is_user_code(schedule.arch):
                with seeded("check"):
                    member.eval().require_repeatable()
            network = self._load_or_fit(member.network, self._network_request(index), fit_member)
        if design.guard is None:
            return member.eval(), None
        with seeded("guard", job.seed, index):
            guard = build_guard(design.guard, member.eval())
            self._load_or_fit(guard, self._guard_request(network), fit_guard)
        return member, guard.eval()

    def jobs(self) -> list[Job]:
        """One for each member that is not cached."""
        return [
            Job(f"Member {index + 1}", partial(_fit_on, replace(self), index))
            for index in range(self.job.design.members)
            if self.force or not self._is_cached(index)
        ]

    def _given(self, index: int) -> tuple[Spec, bytes, Tensor]:
        secrets, design = self.job.encoded.tensors(), self.job.design
        subkey = bytes(secrets[f"subkey.{index}"].tolist()) if design.has_transform else b""
        return design.transform_of(index), subkey, secrets[f"codebook.{index}"]

    def _network_request(self, index: int) -> Request:
        (spec, subkey, codebook), code = self._given(index), self.job.design.code
        given = [index, spec, subkey.hex(), codebook.tolist(), code, self.request.outside]
        return replace(self.request, outside=digest_of(given))

    def _guard_request(self, network: Artifact) -> Request:
        """By the network's weights, which training it again may change."""
        return replace(self.request, outside=digest_of([network.digest, self.job.design.guard]))

    def _is_cached(self, index: int) -> bool:
        found = self.workspace.cached(self._network_request(index))
        if found and self.job.design.guard:
            found = self.workspace.cached(self._guard_request(found))
        return found is not None

    def _load_or_fit(
        self, module: nn.Module, request: Request, fit: Callable[[Scratch], None]
    ) -> Artifact:
        def compute(scratch: Scratch) -> Result:
            fit(scratch)
            return Result(module.state_dict(), device=str(choose_device(self.device)))

        artifact = produce_resumably(self.workspace, request, compute, force=self.force)
        module.load_state_dict(artifact.tensors())
        return artifact

    @cached_property
    def _data(self) -> dict[str, Tensor]:
        return self.job.dataset.tensors()


def _fit_on(fitting: Fitting, index: int, device: str | None) -> None:
    require_unchanged(fitting.request.outside)
    replace(fitting, device=device).member(index)


def _balanced(labels: Tensor) -> Tensor:
    """Indices of every image, with those of label 1 repeated until they are about half."""
    ones, zeros = (labels == 1).nonzero()[:, 0], (labels == 0).nonzero()[:, 0]
    return torch.cat([ones.repeat(max(1, len(zeros) // max(1, len(ones)))), zeros])
