"""All that decides a trained model. It needs no torch, since it gives the cache key."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from advkey.defenses import SCHEDULES
from advkey.defenses.design import Design
from advkey.defenses.schedule import (
    LENET,
    LONG_LENET_OPTIMISER,
    SCHEDULE_KINDS,
    Schedule,
    ScheduleOptions,
)
from advkey.errors import AdvkeyError, require_known
from advkey.manifests.dataset import DatasetFile
from advkey.manifests.model import EncodedFile, TrainedFile, foreign_digests
from advkey.manifests.records import DataInfo, TrainedSettings
from advkey.store.artifact import file_digest
from advkey.store.folders import SURROGATES
from advkey.store.workspace import Request
from advkey.threat import ThreatModel

_ALGORITHM = 4
_SURROGATES_SHARE = 12  # they train for one in so many of an adversarial run's epochs
_SURROGATES_STEPS = 200  # and for at least so many steps


@dataclass(frozen=True)
class OperatingPoint:
    """Where to put the threshold. With neither figure, the rule keeps its own."""

    reject_rate: float | None = None
    accuracy: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= (self.reject_rate or 0) < 1:
            raise AdvkeyError("--reject-rate is a fraction from 0 to below 1, such as 0.02.")
        if not 0 <= (self.accuracy or 0) <= 1:
            raise AdvkeyError("--accuracy is a fraction from 0 to 1, such as 0.98.")


@dataclass(frozen=True)
class TrainingPlan:
    encoded: EncodedFile
    dataset: DatasetFile
    design: Design
    schedule: Schedule
    init: Path | None
    point: OperatingPoint
    seed: int
    name: str | None = None
    is_surrogate: bool = False  # an attacker's, which is kept apart from the user's models

    @property
    def label(self) -> str:
        is_undone = self.schedule.decoder == "fitted" and self.design.has_transform
        return self.name or self.design.label + "-table-undone" * is_undone

    @cached_property
    def request(self) -> Request:
        init = file_digest(self.init) if self.init else None
        context, point = self.encoded.settings.context, self.point
        return Request(
            "model",
            f"{self.dataset.data.name}-{self.label}",
            _ALGORITHM,
            TrainedSettings(
                self.schedule,
                init,
                self.design,
                context,
                point.reject_rate,
                point.accuracy,
                self.name,
            ),
            [self.encoded, self.dataset],
            self.seed,
            self.encoded.manifest.key_fingerprint,
            foreign_digests(self.design, self.schedule),
            [("init", init, self.init)] if init and self.init else [],
            folder=SURROGATES if self.is_surrogate else None,
        )


def schedule_options(design: Design, data: DataInfo) -> ScheduleOptions:
    """With every choice left to the defense."""
    if not data.counts.train:
        raise AdvkeyError(f"{data.name} has only test images, so nothing can be trained on it.")
    eps = design.adversarial_eps and ThreatModel.parse("linf", design.adversarial_eps).eps
    return ScheduleOptions(
        data.defaults, data.shape, data.counts.train, bool(design.code), eps=eps, sigma=design.sigma
    )


def choose_schedule(design: Design, asked: ScheduleOptions, undo_table: bool = False) -> Schedule:
    """With `undo_table`, solve for the injection's inverse and put it before the network."""
    require_known("schedule", asked.kind, SCHEDULE_KINDS)
    if asked.pretrained and asked.arch is None:
        raise AdvkeyError("--init needs --arch, to say which network the weights belong to.")
    schedule: Schedule = SCHEDULES.load(SCHEDULES.known(design.training))(asked)
    has_table = design.transform_names == ["injection"]
    if undo_table and not (has_table or (design.unkeyed and design.code)):
        raise AdvkeyError("--undo-table inverts the injection, which this defense does not use.")
    if asked.pretrained and has_table and not undo_table:
        raise AdvkeyError(
            "Pretrained filters expect pixels, and the injection gives them digests. Add "
            "--undo-table to turn the digests back into pixels. That is no longer Zhu's defense: "
            "the model file alone then gives the same answers as the key."
        )
    # An exact inverse knows each digest through the noise, so none is left.
    return replace(schedule, decoder="fitted", noise=0.0) if undo_table else schedule


def attackers_schedule(victim: TrainedFile) -> Schedule:
    """The victim's own, except where it is long and a short run points the same way."""
    own = victim.schedule
    if own.objective == "adversarial" or victim.design.defense == "gat":
        steps = own.steps_an_epoch(victim.data.counts.train)
        fewest = max(-(-own.epochs // _SURROGATES_SHARE), -(-_SURROGATES_STEPS // steps))
        return replace(own, epochs=min(own.epochs, fewest))
    is_long = own.decay == "halving" or own.optimiser == LONG_LENET_OPTIMISER
    if not (is_long and (own.arch, own.objective) == (LENET, "label")):
        return own
    asked = schedule_options(victim.design, victim.data)
    asked = replace(asked, arch=LENET, profile=replace(asked.profile, lenet_epochs=None))
    epochs = choose_schedule(victim.design, asked).epochs // 2
    if epochs >= own.epochs:
        return own
    short = choose_schedule(victim.design, replace(asked, epochs=epochs))
    return replace(short, decoder=own.decoder, noise=own.noise, steps=own.steps)
