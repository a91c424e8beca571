"""The work behind `train`, once the cache has missed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from advkey.console import note, progress
from advkey.defenses.card import DataCard
from advkey.defenses.ensemble import Ensemble
from advkey.defenses.member import Member
from advkey.defenses.rules import REJECTED, SumRule, build_rule
from advkey.defenses.scorer import Scorer
from advkey.devices import choose_device, seeded
from advkey.networks.network import Blueprint
from advkey.networks.pretrained import load_pretrained
from advkey.plugins import is_user_code
from advkey.store.artifact import section
from advkey.store.manifest import digest_of
from advkey.store.workspace import Request, Result, Workspace
from advkey.training.loop import fit
from advkey.training.sharpening import sharpen
from advkey.transforms.base import build_transform

if TYPE_CHECKING:
    from advkey.stages.train import Training


def fit_model(
    job: Training, request: Request, workspace: Workspace, device_name: str | None, force: bool
) -> Result:
    """Members are cached one by one under `request`, told apart by what each was given."""
    device = choose_device(device_name)
    secrets, data = job.encoded.tensors(), job.dataset.tensors()
    design, schedule = job.design, job.schedule
    note(
        f"Training {design.label}: {design.members} × {schedule.arch}, "
        f"{schedule.epochs} epochs, on {device}."
    )
    members, contents = [], {}
    for index in range(design.members):
        spec, codebook = design.transform_of(index), secrets[f"codebook.{index}"]
        subkey = bytes(secrets[f"subkey.{index}"].tolist()) if design.has_transform else b""
        given = digest_of([index, spec, subkey.hex(), codebook.tolist(), request.outside])
        with seeded("member", job.seed, index):
            transform = build_transform(spec, subkey, DataCard.of(job.dataset).shape)
            member = Member(transform, Blueprint(schedule.arch, schedule.decoder), codebook)
            compute = partial(_fit_member, job, member.to(device), index, data)
            trained = workspace.produce(replace(request, outside=given), compute, force=force)
        member.network.load_state_dict(trained.tensors())
        members.append(member.eval())
        if schedule.sharpen:
            sharpen(member, data["val.images"], data["val.labels"])
        weights = member.network.state_dict()
        contents[f"codebook.{index}"] = codebook
        if is_user_code(schedule.arch) or is_user_code(spec["name"]):
            contents[f"canary.{index}"] = member.canary()
        contents |= {f"network.{index}.{name}": value for name, value in weights.items()}

    details, rule_tensors = _set_rule(job, members, section(data, "val."))
    return Result(contents | rule_tensors, {**job.dataset.details, **details}, str(device))


def _fit_member(job: Training, member: Member, index: int, data: dict[str, Tensor]) -> Result:
    if job.init is not None:
        load_pretrained(member.network.body, job.init)
    images, labels = data["train.images"], data["train.labels"]
    description = f"Member {index + 1} of {job.design.members}"
    with progress(description, job.schedule.epochs * len(images)) as advance:
        fit(member, images, labels, job.schedule, job.design.code is not None, advance)
    return Result(member.network.state_dict(), device=str(member.codebook.device))


def _set_rule(
    job: Training, members: list[Member], val: dict[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Fit the rule for the first k members, for every k, so that `--members k` is calibrated."""
    codebooks = torch.stack([member.codebook for member in members])
    scorers = [Scorer.of(member) for member in members]
    logits = Ensemble(scorers, build_rule(job.design.rule, codebooks)).logits(val["images"])
    labels = val["labels"].to(logits.device)
    thresholds, tensors = [], {}
    for count in range(1, len(members) + 1):
        rule = build_rule(job.design.rule, codebooks[:count])
        if isinstance(rule, SumRule) and job.design.rule["aggregate"] == "learnt":
            rule.learn_weights(logits[:count], labels)
            tensors[f"log_weights.{count}"] = rule.log_weights
        if job.reject_rate is not None:
            rule.threshold = rule.calibrate(logits[:count], job.reject_rate)
        thresholds.append(rule.threshold)

    predictions = rule.decide(logits).prediction
    correct, rejected = (int((predictions == value).sum()) for value in (labels, REJECTED))
    wrong = len(labels) - correct - rejected
    note(
        f"On {len(labels):,} validation images: {correct / len(labels):.2%} correct, "
        f"{rejected / len(labels):.2%} rejected, {wrong / len(labels):.2%} wrong."
    )
    if job.reject_rate is not None and rejected > job.reject_rate * len(labels) + 1:
        note(
            "That is more than --reject-rate asks, but no threshold accepts members that disagree."
        )
    counts = {"correct": correct, "rejected": rejected, "wrong": wrong}
    return {"thresholds": thresholds, "validation": counts}, tensors
