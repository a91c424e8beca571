"""Encoded data and models, as far as they can be known without torch."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, cast

from advkey.data.limits import MAX_OUTPUTS
from advkey.defenses import DETECTORS
from advkey.defenses.design import MAX_MEMBERS, Design
from advkey.defenses.schedule import Schedule
from advkey.defenses.smoothed import MOST_DRAWS, RADIUS_IN_SIGMAS, SIGMAS
from advkey.errors import AdvkeyError
from advkey.keys import Key
from advkey.manifests.dataset import DataArtifact
from advkey.manifests.migrate import upgraded_design, upgraded_schedule
from advkey.manifests.records import (
    EncodedSettings,
    ImportedDetails,
    ImportedSettings,
    Output,
    TrainedDetails,
    TrainedSettings,
)
from advkey.registry import is_user_code, require_trust, source_digests
from advkey.schema import leaves, require, require_modest, to_json
from advkey.store.artifact import StrPath, require_array
from advkey.store.keyfile import KeyLike, find_key
from advkey.store.manifest import Manifest
from advkey.threat import LEVELS, NORMS, ThreatModel
from advkey.transforms import LINEAR_TRANSFORMS, TRANSFORMS

_PUBLIC_KEY = Key.public("an unkeyed twin's noise")


@dataclass(frozen=True)
class DesignedFile(DataArtifact):
    """Encoded data, or a model trained on it. Names are left to their registries."""

    INPUTS = ("dataset",)

    settings: EncodedSettings | TrainedSettings

    @cached_property
    def design(self) -> Design:
        return upgraded_design(self.settings.design, self.manifest.format)

    @property
    def code_names(self) -> list[str]:
        """Every `module:name`, wherever it is, so that no new setting gets one imported unasked."""
        parts = [to_json(getattr(self.settings, part, None)) for part in ("design", "schedule")]
        return [name for name in leaves(parts) if isinstance(name, str) and is_user_code(name)]

    def _check_header(self) -> None:
        super()._check_header()
        design, layout, classes = self.design, self.layout(), len(self.data.classes)
        require_modest(replace(design, transforms=[]), "design")
        require_modest(design.transforms, "design", signed=True)
        counts = (design.members, len(design.transforms))
        require(1 <= min(counts) <= max(counts) <= MAX_MEMBERS, "it has too few or many members")
        for spec in (*design.transforms, design.rule, *filter(None, [design.guard])):
            require(isinstance(spec.get("name"), str), "a part of its design has no name")
        detector = design.rule["name"] if design.rule["name"] in DETECTORS else None
        require((design.guard or {}).get("name") == detector, "its rule does not fit its detector")
        draws = design.rule.get("draws")
        require(
            bool(design.sigma) == (design.rule["name"] == "quorum"),
            "its rule does not fit its noise",
        )
        if design.sigma:
            is_bare = design.members == 1 and not (
                design.has_transform or design.code or design.noise_class
            )
            require(is_bare and SIGMAS[0] <= design.sigma <= SIGMAS[1], "its noise is unsound")
            require(type(draws) is int and 1 <= draws <= MOST_DRAWS, "it has too few or many votes")
        # JSON can hold half of a character, and no sub-key can be derived for one.
        require(not re.search(r"[\ud800-\udfff]", self.settings.context), "its context is not text")
        _, outputs = require_array(layout, "codebook.0", "uint8", classes, None)
        require(1 <= outputs <= MAX_OUTPUTS, "its label codes are too short or too long")
        fits = outputs >= classes if design.code is None else outputs == design.code.get("bits")
        require(fits, "its label codes are misstated")
        for index in range(design.members):
            require_array(layout, f"codebook.{index}", "uint8", classes, outputs)
            if self.KIND == "encoded" and design.has_transform:
                require_array(layout, f"subkey.{index}", "uint8", None)
            if (name := f"log_weights.{index + 1}") in layout:
                require_array(layout, name, "float32", index + 1, classes)
            if (name := f"canary.{index}") in layout:
                require_array(layout, name, "float32", 1, outputs)


@dataclass(frozen=True)
class EncodedFile(DesignedFile):
    KIND, MADE_BY = "encoded", "encode-dataset"

    settings: EncodedSettings


@dataclass(frozen=True)
class Access:
    """What a model can offer an attacker, which decides the attacks that can run."""

    gives: Output = "gradients"
    levels: tuple[str, ...] = LEVELS
    has_training_data: bool = True
    is_keyed: bool = True
    has_table: bool = True  # or may have: its input need not be linear in the pixels
    is_random: bool = False
    has_detector: bool = False
    votes: bool = False  # over noise that follows from the image, so that any change draws it anew


class ModelFile(DataArtifact):
    """A model that was trained here, or imported. It opens as whichever it is."""

    KIND, MADE_BY, INPUTS = "model", "train", ("dataset",)

    @classmethod
    def _typed(cls, path: Path, manifest: Manifest) -> Any:
        kind = ImportedFile if "imported" in manifest.settings else TrainedFile
        if not issubclass(kind, cls):
            raise AdvkeyError(
                f"{path} is an imported model, and this needs one that advkey trained."
            )
        return super()._typed(path, manifest) if kind is cls else kind._typed(path, manifest)

    @classmethod
    def open_trusted(cls, path: StrPath, trust_code: bool) -> Self:
        """Open one that will be run, which imports any code that it names."""
        model = cls.open(path)
        require_trust(model.code_names, trust_code)
        return model

    @property
    def code_names(self) -> list[str]:
        raise NotImplementedError

    @property
    def code_digests(self) -> dict[str, str]:
        return source_digests(self.code_names)

    @property
    def label(self) -> str:
        """For the names of files."""
        raise NotImplementedError

    @property
    def access(self) -> Access:
        raise NotImplementedError

    @property
    def members(self) -> int:
        return 1

    @property
    def default_eps(self) -> dict[str, float]:
        """The budget for each norm."""
        return self.data.defaults.eps

    @property
    def default_norm(self) -> str:
        return NORMS[0]

    def fingerprint(self, key: KeyLike) -> str | None:
        """That of the key which it runs under."""
        return self.manifest.key_fingerprint

    def member_count(self, asked: int | None) -> int:
        if asked is not None and not 1 <= asked <= self.members:
            raise AdvkeyError(f"--members must be from 1 to {self.members} for this model.")
        return asked or self.members

    def subkeys(self, key: KeyLike) -> list[bytes]:
        """Each member's sub-key. A model with no transform needs no key."""
        return [b""] * self.members

    def guessed_subkeys(self, key: Key) -> list[bytes]:
        """The same for someone who must make do with another key."""
        return [key.subkey("guess", "transform", member) for member in range(self.members)]


@dataclass(frozen=True)
class TrainedFile(DesignedFile, ModelFile):
    KIND, MADE_BY = "model", "train"

    settings: TrainedSettings
    details: TrainedDetails

    @property
    def schedule(self) -> Schedule:
        return upgraded_schedule(self.settings.schedule, self.manifest.format)

    @property
    def code_digests(self) -> dict[str, str]:
        return super().code_digests | foreign_digests(self.design, self.schedule)

    @property
    def label(self) -> str:
        return f"{self.data.name}-{self.settings.name or self.design.label}"

    @property
    def access(self) -> Access:
        has_table = bool(set(self.design.transform_names) - LINEAR_TRANSFORMS or self.schedule.clip)
        return Access(
            is_keyed=self.design.has_transform or self.design.has_secret_noise,
            votes=bool(self.design.sigma),
            has_table=has_table,
            has_detector=bool(self.design.guard),
        )

    @property
    def members(self) -> int:
        return self.design.members

    @property
    def default_eps(self) -> dict[str, float]:
        """The budget that it was trained for, if any."""
        if sigma := self.design.sigma:
            return super().default_eps | {"l2": round(RADIUS_IN_SIGMAS * sigma, 6)}
        trained = trained_against(self.design, self.schedule)
        return super().default_eps | ({trained.norm: trained.eps} if trained else {})

    @property
    def default_norm(self) -> str:
        return "l2" if self.design.sigma else self.schedule.adversarial_norm

    def fingerprint(self, key: KeyLike) -> str | None:
        return (
            find_key(key).fingerprint if self.design.has_secret_noise else super().fingerprint(key)
        )

    def subkeys(self, key: KeyLike) -> list[bytes]:
        if self.design.sigma:  # training saw no key, so any will do
            found = find_key(key) if self.design.has_secret_noise else _PUBLIC_KEY
            return self.design.subkeys(found, self.settings.context, "noise")
        if not self.design.has_transform:
            return super().subkeys(key)
        found = find_key(key, self.manifest.key_fingerprint)
        return self.design.subkeys(found, self.settings.context, "transform")

    def _check_header(self) -> None:
        super()._check_header()
        schedule, details = self.schedule, self.details
        require_modest(schedule, "schedule")
        require(schedule.epochs and schedule.batch_size, "its schedule trains on nothing")
        is_budget = schedule.adversarial_norm == "l2" or (
            schedule.adversarial_norm == "linf" and schedule.adversarial_eps <= 1
        )
        require(schedule.clip < 0.5 and is_budget, "its schedule is unsound")
        require(not (schedule.clip and self.design.has_transform), "it clips a keyed transform")
        require(
            not self.settings.init or "init" in self.manifest.inputs, "it does not name its init"
        )
        for each in (details.thresholds, details.accuracies):
            require(each is None or len(each) == self.members, "it lacks a threshold or accuracy")
        if self.design.sigma:
            quorum, draws = details.thresholds[0], cast(int, self.design.rule["draws"])
            require(
                draws / 2 < quorum <= draws and quorum == int(quorum), "its quorum is no majority"
            )
            require(not schedule.clip, "it clips its noise")


@dataclass(frozen=True)
class ImportedFile(ModelFile):
    settings: ImportedSettings
    details: ImportedDetails

    @property
    def code_names(self) -> list[str]:
        return [self.settings.spec] * (self.settings.imported == "code")

    @property
    def label(self) -> str:
        return f"{self.data.name}-{self.settings.name}"

    @property
    def access(self) -> Access:
        """Nobody could train another like it, so there is no scheme to know."""
        gives = self.details.gives
        levels = ("nothing", "queries", *(() if gives == "labels" else ("weights", "key")))
        return Access(
            gives, levels, self.data.counts.train > 0, False, False, self.details.is_random
        )

    def _check_header(self) -> None:
        super()._check_header()
        settings = self.settings
        lengths = {len(settings.mean), len(settings.std)}
        require(lengths <= {1, self.data.shape[0]}, "its normalisation does not fit its images")
        # Any other name could be a module to import, or a repository for timm to fetch.
        shape = {"code": r".+:.+", "onnx": r".*"}.get(settings.imported, r"\w[\w.-]*")
        require(re.fullmatch(shape, settings.spec), "its network's name is malformed")


def trained_against(design: Design, schedule: Schedule) -> ThreatModel | None:
    """The budget that the members train against, or else that their detectors do."""
    eps = schedule.adversarial_eps or (design.guard or {}).get("eps")
    return ThreatModel(schedule.adversarial_norm, eps) if isinstance(eps, int | float) else None


def foreign_digests(design: Design, schedule: Schedule) -> dict[str, str]:
    """Of the transforms and the network, where those are a user's or another package's."""
    network = [schedule.arch] * is_user_code(schedule.arch)
    return TRANSFORMS.source_digests(design.transform_names) | source_digests(network)
