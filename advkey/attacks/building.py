"""From an attack's name and the values that were set to the attack itself."""

from typing import Any, cast

from advkey.attacks import ART_PREFIX, ATTACKS
from advkey.attacks.art import ArtAttack
from advkey.attacks.base import Attack
from advkey.errors import AdvkeyError
from advkey.parameters import Parameter, Values, checked, parameters_of


def build_attack(name: str, values: Values, knows: str, quick: bool) -> Attack:
    """`values` override the defaults that the attack has for this level and effort."""
    values = checked(name, values, attack_parameters(name))
    if name.startswith(ART_PREFIX):
        return ArtAttack(name, values, quick)
    kind = _attack_class(name)
    attack: Attack = kind(**_defaults(kind, knows, quick) | values)
    return attack


def attack_parameters(name: str, knows: str | None = None) -> dict[str, Parameter]:
    """With their defaults at a level, or else as declared."""
    if name.startswith(ART_PREFIX):
        return ArtAttack(name).parameters()
    kind = _attack_class(name)
    changed = _defaults(kind, knows, False) if knows else {}
    declared = parameters_of(kind).items()
    return {key: each._replace(default=changed.get(key, each.default)) for key, each in declared}


def weakens(name: str, values: Values, knows: str) -> bool:
    """Whether a value is below its default. Every parameter of ours is an amount of effort."""
    defaults = attack_parameters(name, knows)
    return any(cast(int, value) < cast(int, defaults[key].default) for key, value in values.items())


def _attack_class(name: str) -> Any:
    kind = ATTACKS.load(name)
    if not (isinstance(kind, type) and "__call__" in dir(kind)):
        raise AdvkeyError(
            f"'{name}' must be a class with a method __call__(knowledge, threat, images, labels)."
        )
    return kind


def _defaults(kind: Any, knows: str, quick: bool) -> Values:
    return dict(kind.defaults(knows, quick)) if hasattr(kind, "defaults") else {}
