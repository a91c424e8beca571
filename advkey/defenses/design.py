"""A defense as plain data, which is all that later stages and attackers are told of it."""

from dataclasses import dataclass, replace
from typing import ClassVar

from advkey.keys import Key
from advkey.schema import Setting, optional

Spec = dict[str, Setting]  # a part's `name` in its registry, and its parameters

MAX_MEMBERS = 1000

NO_TRANSFORM: Spec = {"name": "none"}


@dataclass(frozen=True)
class Design:
    """A defense: members behind keyed transforms, their labels, and the rule that joins them.

    Attributes:
        defense: Its name in reports.
        members: How many networks it has.
        transforms: Members take these in turn.
        code: The `bits` and `weight` of multi-bit labels, or None for one-hot ones.
        rule: How the members' scores become a class or a rejection.
        unkeyed: Whether this is a keyed defense's twin, without its transforms.
        guard: A detector beside each member's network.
        noise_class: Whether there is one more output, for images of pure noise.
        adversarial_eps: The L∞ budget that members train against by default.
        reject_rate: The share of validation images that it rejects by default.
        sigma: If not 0, the one member votes on copies of the image with this much keyed noise.
        training: The name in SCHEDULES of the function that chooses how it trains.
    """

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    defense: str
    members: int
    transforms: list[Spec]
    code: dict[str, int | bool] | None
    rule: Spec
    unkeyed: bool = False
    guard: Spec | None = None
    noise_class: bool = False
    adversarial_eps: float = 0.0
    reject_rate: float | None = None
    training: str = optional("standard")
    sigma: float = optional(0.0)

    def transform_of(self, member: int) -> Spec:
        return self.transforms[member % len(self.transforms)]

    @property
    def transform_names(self) -> list[str]:
        return [str(spec["name"]) for spec in self.transforms]

    @property
    def has_transform(self) -> bool:
        return self.transforms != [NO_TRANSFORM]

    @property
    def has_secret_noise(self) -> bool:
        return bool(self.sigma) and not self.unkeyed

    @property
    def needs_key(self) -> bool:
        """To train. Codes that are not drawn from it give each class the bit of its own number."""
        return self.has_transform or bool(self.code and self.code.get("drawn", True))

    @property
    def label(self) -> str:
        return f"{self.defense}-unkeyed" if self.unkeyed else self.defense

    def subkeys(self, key: Key, context: str, purpose: str) -> list[bytes]:
        return [key.subkey(context, purpose, member) for member in range(self.members)]

    def twin(self) -> Design:
        """The same members, codes and rule, with no transform, and any noise under a public key."""
        return replace(
            self,
            transforms=[NO_TRANSFORM],
            unkeyed=self.has_transform or self.unkeyed or bool(self.sigma),
        )
