"""Training an ensemble: each member, any detector beside it, and then the rule."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import cast

import torch
from torch import Tensor, nn

from advkey.console import detail, status
from advkey.defenses.design import Spec
from advkey.devices import exact_float32, seeded, work_on
from advkey.jobs.placement import Placement
from advkey.jobs.worker import Job
from advkey.manifests.model import trained_against
from advkey.manifests.records import History, MemberSettings
from advkey.models.detector import Detector, build_detector, scorer_with
from advkey.models.member import Member
from advkey.networks.network import NetworkConfig
from advkey.networks.timm_zoo import for_images
from advkey.networks.weights import load_weights
from advkey.registry import is_timm, is_user_code, require_unchanged
from advkey.schema import parse
from advkey.shape import Shape
from advkey.store.artifact import Artifact, section
from advkey.store.manifest import digest_of, vetting
from advkey.store.scratch import Scratch, produce_resumably
from advkey.store.workspace import Request, Result, Workspace
from advkey.threat import ThreatModel
from advkey.training.calibration import calibrate
from advkey.training.loop import Following, fit
from advkey.training.plan import TrainingPlan
from advkey.training.watch import warn_unless_robust
from advkey.transforms import TRANSFORMS
from advkey.transforms.base import build_transform


def train_model(
    plan: TrainingPlan, workspace: Workspace, placement: Placement, force: bool = False
) -> Result:
    """The contents of the model file, from members that are trained here or as jobs."""
    fitting = Fitting(plan, workspace, placement.home, force)
    if placement.is_spread:
        if force:  # once and here, or each retry of a job would start again
            fitting.forget()
        fitting = replace(fitting, force=False)
        placement.run(fitting.jobs(), workspace.folder("jobs"))
    return fitting.model()


@dataclass(frozen=True)
class Fitting:
    """Each network is cached on its own, told apart by what it was given."""

    plan: TrainingPlan
    workspace: Workspace
    device: str | None
    force: bool

    def model(self) -> Result:
        design, schedule = self.plan.design, self.plan.schedule
        device = work_on(self.device)
        batches = schedule.epochs * schedule.steps_an_epoch(len(self._data["train.labels"]))
        is_cut = schedule.steps is not None and schedule.steps < batches
        length, unit = (schedule.steps, "step") if is_cut else (schedule.epochs, "epoch")
        threat = trained_against(design, schedule)
        plan = (
            f"{self.plan.label}: {design.members} × {schedule.arch}, "
            f"{length} {unit}{'s' * (length != 1)}, "
            + (f"against {ThreatModel.parse(threat.norm, threat.eps)}, " if threat else "")
            + f"on {device}."
        )
        if self.plan.is_surrogate:
            status(f"The attacker trains a surrogate of its own, {plan}")
        elif not self.force and not self.jobs():
            status(f"Using the cached members of {plan}")
        else:
            status(f"Training {plan}")
        members, detectors, histories = zip(*map(self.member, range(design.members)), strict=True)
        val, contents = section(self._data, "val."), {}
        for index, (member, detector) in enumerate(zip(members, detectors, strict=True)):
            warn_unless_robust(self._name(index), histories[index], val["labels"])
            contents[f"codebook.{index}"] = member.codebook
            if is_user_code(schedule.arch) or design.transform_of(index)["name"] not in TRANSFORMS:
                member.require_repeatable()
                contents[f"canary.{index}"] = member.canary()
            contents |= member.network.state_dict(prefix=f"network.{index}.")
            contents |= detector.state_dict(prefix=f"guard.{index}.") if detector else {}
        codebooks = torch.stack([member.codebook for member in members])
        with exact_float32(device):
            scorers = list(map(scorer_with, members, detectors, strict=True))
            details, weights = calibrate(self.plan, scorers, codebooks, val)
        details = replace(details, histories=list(histories) if all(histories) else None)
        return Result(contents | weights, details, str(device))

    def member(self, index: int) -> tuple[Member, Detector | None, History | None]:
        plan, design, schedule = self.plan, self.plan.design, self.plan.schedule
        spec, subkey, codebook = self._given(index)
        images, labels = self._data["train.images"], self._data["train.labels"]
        name = self._name(index)

        def fit_member(scratch: Scratch) -> History | None:
            body = member.network.body
            if plan.init is not None:
                load_weights(body, plan.init, fine_tuning=True)
            elif is_timm(schedule.arch):
                shape = member.features(images[:1].to(device)).shape[1:]
                trained = for_images(schedule.arch, cast(Shape, shape), codebook.shape[1], True)
                body.load_state_dict(trained.state_dict())
            validation = self._data["val.images"], self._data["val.labels"]
            following = Following(
                name, scratch, validation, detail if plan.is_surrogate else status
            )
            return fit(member, images, labels, schedule, design.code is not None, following)

        def fit_detector(scratch: Scratch) -> None:
            numbers = count(1)

            def train(network: Member, images: Tensor, labels: Tensor, eps: float) -> None:
                chosen, label = _balanced(labels), f"{name}'s detector {next(numbers)}"
                own = schedule.for_detector(eps, int(labels.sum()))
                fit(network, images[chosen], labels[chosen], own, True, Following(label, scratch))

            detector.fit(member, images, labels, train)

        device = work_on(self.device)
        with seeded("member", plan.seed, index):
            transform = build_transform(spec, subkey, plan.dataset.data.shape)
            config = NetworkConfig(schedule.arch, schedule.decoder, schedule.clip)
            member = Member(transform, config, codebook).move_to(device)
            if is_user_code(schedule.arch):
                with seeded("check"):
                    member.eval().require_repeatable()
                    if design.sigma:
                        member.require_batch_independent()
            network = self._load_or_fit(member.network, self._network_request(index), fit_member)
        with vetting(network.path):
            history = parse(network.manifest.details or None, History | None, "details")
        if design.guard is None:
            return member.eval(), None, history
        with seeded("guard", plan.seed, index):
            detector = build_detector(design.guard, member.eval())
            self._load_or_fit(detector, self._detector_request(network), fit_detector)
        return member, detector.eval(), history

    def jobs(self) -> list[Job]:
        """One for each member that is not cached."""
        return [
            Job(self._name(index), partial(_fit_on, replace(self), index))
            for index in range(self.plan.design.members)
            if not self._is_cached(index)
        ]

    def forget(self) -> None:
        """Remove these members from the cache, with any unfinished work on them."""
        for index in range(self.plan.design.members):
            requests = [self._network_request(index)]
            if self.plan.design.guard and (network := self.workspace.cached(requests[0])):
                requests.append(self._detector_request(network))
            for request in requests:
                Scratch(self.workspace.root, request.cache_key).clear()
                if found := self.workspace.cached(request):
                    found.path.unlink()

    def _name(self, index: int) -> str:
        return f"{"The attacker's surrogate" if self.plan.is_surrogate else 'Member'} {index + 1}"

    def _given(self, index: int) -> tuple[Spec, bytes, Tensor]:
        secrets, design = self.plan.encoded.tensors(), self.plan.design
        subkey = bytes(secrets[f"subkey.{index}"].tolist()) if design.has_transform else b""
        return design.transform_of(index), subkey, secrets[f"codebook.{index}"]

    def _network_request(self, index: int) -> Request:
        (spec, subkey, codebook), code = self._given(index), self.plan.design.code
        given = [index, spec, subkey.hex(), codebook.tolist(), code, self.plan.request.outside]
        return self._member_request(given)

    def _detector_request(self, network: Artifact) -> Request:
        """By the network's weights, which training it again may change."""
        return self._member_request([network.digest, self.plan.design.guard])

    def _member_request(self, given: object) -> Request:
        """Without the defense's name or key: any model that needs the same network shares it."""
        plan, whole = self.plan, self.plan.request
        return replace(
            whole,
            kind="member",
            name=plan.dataset.data.name,
            settings=MemberSettings(plan.schedule, whole.files[0][1] if whole.files else None),
            inputs=[plan.dataset],
            key_fingerprint=None,
            folder=None,
            outside=digest_of(given),
        )

    def _is_cached(self, index: int) -> bool:
        found = self.workspace.cached(self._network_request(index))
        if found and self.plan.design.guard:
            found = self.workspace.cached(self._detector_request(found))
        return found is not None

    def _load_or_fit(
        self, module: nn.Module, request: Request, fit: Callable[[Scratch], History | None]
    ) -> Artifact:
        def compute(scratch: Scratch) -> Result:
            history = fit(scratch)
            return Result(module.state_dict(), history, str(work_on(self.device)))

        artifact = produce_resumably(self.workspace, request, compute, force=self.force)
        module.load_state_dict(artifact.tensors())
        return artifact

    @cached_property
    def _data(self) -> dict[str, Tensor]:
        return self.plan.dataset.tensors()


def _fit_on(fitting: Fitting, index: int, device: str | None) -> None:
    require_unchanged(fitting.plan.request.outside)
    replace(fitting, device=device).member(index)


def _balanced(labels: Tensor) -> Tensor:
    """Indices of every image, with those of label 1 repeated until they are about half."""
    ones, zeros = (labels == 1).nonzero()[:, 0], (labels == 0).nonzero()[:, 0]
    return torch.cat([ones.repeat(max(1, len(zeros) // max(1, len(ones)))), zeros])
