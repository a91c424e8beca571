"""A defense as plain data, which is all that later stages and attackers are told of it."""

from dataclasses import dataclass, replace
from typing import Any

from advkey.keys import Key

Spec = dict[str, Any]

NO_TRANSFORM: Spec = {"name": "none"}


@dataclass(frozen=True)
class Design:
    defense: str
    members: int
    transforms: list[Spec]  # members take these in turn
    code: Spec | None  # None for one-hot labels
    rule: Spec
    unkeyed: bool = False

    def transform_of(self, member: int) -> Spec:
        return self.transforms[member % len(self.transforms)]

    @property
    def transform_names(self) -> list[str]:
        return [spec["name"] for spec in self.transforms]

    @property
    def has_transform(self) -> bool:
        return self.transforms != [NO_TRANSFORM]

    @property
    def label(self) -> str:
        return f"{self.defense}-unkeyed" if self.unkeyed else self.defense

    def subkeys(self, key: Key, context: str, purpose: str) -> list[bytes]:
        return [key.subkey(context, purpose, member) for member in range(self.members)]

    def twin(self) -> "Design":
        """The same members, codes and rule, with no transform."""
        return replace(self, transforms=[NO_TRANSFORM], unkeyed=self.has_transform or self.unkeyed)
