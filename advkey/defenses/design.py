"""A defense as plain data, which is all that later stages and attackers are told of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from advkey.errors import require_known
from advkey.keys import Key
from advkey.plugins import building, import_object

Spec = dict[str, Any]

NO_TRANSFORM: Spec = {"name": "none"}


def build(spec: Spec, what: str, registry: Mapping[str, str], *arguments: object) -> Any:
    """The built-in part that `spec` names. Its other entries are that part's options."""
    options = {name: value for name, value in spec.items() if name != "name"}
    kind = import_object(registry[require_known(what, spec["name"], registry)])
    with building(what, spec):
        return kind(*arguments, **options)


@dataclass(frozen=True)
class Design:
    defense: str
    members: int
    transforms: list[Spec]  # members take these in turn
    code: Spec | None  # None for one-hot labels
    rule: Spec
    unkeyed: bool = False
    guard: Spec | None = None  # a detector beside each member's network
    noise_class: bool = False  # one more output, for images of pure noise
    adversarial_eps: float = 0.0  # members train against attacks within this L∞ distance
    reject_rate: float | None = None  # of validation images, unless `train` is told otherwise

    def transform_of(self, member: int) -> Spec:
        return self.transforms[member % len(self.transforms)]

    @property
    def transform_names(self) -> list[str]:
        return [spec["name"] for spec in self.transforms]

    @property
    def has_transform(self) -> bool:
        return self.transforms != [NO_TRANSFORM]

    @property
    def needs_key(self) -> bool:
        """Codes that are not drawn from it give each class the bit of its own number."""
        return self.has_transform or bool(self.code and self.code.get("drawn", True))

    @property
    def label(self) -> str:
        return f"{self.defense}-unkeyed" if self.unkeyed else self.defense

    def trained_eps(self, adversarial_eps: float | None) -> float | None:
        """The L∞ budget that members train against, given their schedule's, else their guards'."""
        return adversarial_eps or (self.guard or {}).get("eps")

    def subkeys(self, key: Key, context: str, purpose: str) -> list[bytes]:
        return [key.subkey(context, purpose, member) for member in range(self.members)]

    def twin(self) -> "Design":
        """The same members, codes and rule, with no transform."""
        return replace(self, transforms=[NO_TRANSFORM], unkeyed=self.has_transform or self.unkeyed)
