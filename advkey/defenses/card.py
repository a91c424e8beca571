"""What a model's manifest says of it, readable without torch."""

from dataclasses import dataclass
from typing import Any

from advkey.data.profiles import Profile, profile_for
from advkey.defenses.design import Design
from advkey.defenses.stored import code_names, design_of
from advkey.errors import AdvkeyError
from advkey.plugins import require_trust, source_digests
from advkey.schema import require, require_modest
from advkey.shape import Shape
from advkey.store.artifact import Artifact, StrPath
from advkey.store.keyfile import KeyLike, find_key
from advkey.store.manifest import vetting


@dataclass(frozen=True)
class DataCard:
    """The facts about a dataset that every later artifact repeats."""

    name: str
    classes: list[str]
    shape: Shape
    counts: dict[str, int]  # images in each split
    profile: Profile

    @classmethod
    def of(cls, artifact: Artifact) -> "DataCard":
        facts = artifact.details["data"]
        channels, height, width = facts["shape"]
        shape = (channels, height, width)
        profile = profile_for(facts["profile"], shape, facts.get("budgets"))
        return cls(facts["name"], facts["classes"], shape, facts["counts"], profile)


@dataclass(frozen=True)
class ModelCard:
    artifact: Artifact
    design: Design
    data: DataCard

    @classmethod
    def open(cls, path: StrPath, trust_code: bool) -> "ModelCard":
        artifact = Artifact.open(path, "model")
        card = cls(artifact, design_of(artifact), DataCard.of(artifact))
        with vetting(artifact.path):
            require_modest(card.schedule, "schedule")
            is_clipped = card.schedule.get("clip")
            require(not (is_clipped and card.design.has_transform), "it clips a keyed transform")
            for name in artifact.details.keys() & {"thresholds", "accuracies"}:
                require(len(artifact.details[name]) == card.design.members, f"it lacks some {name}")
        require_trust(card.code_names, trust_code)
        return card

    @property
    def schedule(self) -> dict[str, Any]:
        return dict(self.artifact.settings["schedule"])

    @property
    def default_eps(self) -> dict[str, float]:
        """The budget for each norm: in L∞ the one that it was trained for, else its data's."""
        trained = self.design.trained_eps(self.schedule.get("adversarial_eps"))
        return self.data.profile.eps | ({"linf": trained} if trained else {})

    @property
    def code_names(self) -> list[str]:
        return code_names([self.schedule, self.artifact.settings["design"]])

    @property
    def code_digests(self) -> dict[str, str]:
        return source_digests(self.code_names)

    @property
    def label(self) -> str:
        return f"{self.data.name}-{self.design.label}"

    @property
    def short_id(self) -> str:
        return self.artifact.digest[:8]

    def member_count(self, asked: int | None) -> int:
        if asked is not None and not 1 <= asked <= self.design.members:
            raise AdvkeyError(f"--members must be from 1 to {self.design.members} for this model.")
        return asked or self.design.members

    def subkeys(self, key: KeyLike) -> list[bytes]:
        """Each member's sub-key. A model with no transform needs no key."""
        if not self.design.has_transform:
            return [b""] * self.design.members
        found = find_key(key, self.artifact.manifest.key_fingerprint)
        return self.design.subkeys(found, self.artifact.settings["context"], "transform")
