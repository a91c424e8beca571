"""The threat model: how far an attacker may move an image, and what they know."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from advkey.errors import AdvkeyError, require_known

# Each level of knowledge includes those before it.
LEVELS = ("nothing", "scheme", "queries", "weights", "key")
KEYLESS_LEVELS = LEVELS[:2]  # at which nothing is asked of the model
ATTACK_KINDS = dict(
    zip(LEVELS, ("transfer", "transfer", "black-box", "white-box", "white-box"), strict=True)
)
FULL_QUERIES = 10_000
NORMS = ("linf", "l2", "l0")
NORM_NAMES = {"linf": "L∞", "l2": "L2", "l0": "L0"}

_SAME_LEVEL = 0.1 + 1e-6  # of a level: papers write 8/255 as 0.031, which is a little less


def describe_level(level: str) -> str:
    """The field's word for it, then ours."""
    return f"{ATTACK_KINDS[level]} ({level})"


def spell_eps(norm: str, eps: float) -> str:
    """In byte levels, as 8/255, wherever that is exact and is how people write it."""
    levels = eps * 255
    is_in_levels = norm == "l2" and math.isclose(levels, round(levels)) and eps != round(eps, 3)
    whole = math.floor(levels + _SAME_LEVEL)
    return f"{whole}/255" if norm == "linf" or is_in_levels else f"{eps:g}"


@dataclass(frozen=True)
class ThreatModel:
    """What an attacker may do to an image, and what they know of the model.

    Attributes:
        norm: linf, l2 or l0.
        eps: The budget on the 0–1 scale, or in pixels for l0. It is infinite when a minimum-norm
            attack is asked how close it can come.
        knows: nothing, scheme, queries, weights or key.
        queries: How often the model may be asked about one image, from the level `queries` on.
    """

    norm: str
    eps: float
    knows: str = LEVELS[-1]
    queries: int = FULL_QUERIES

    @classmethod
    def parse(cls, norm: str, eps: str | float, option: str = "--eps") -> ThreatModel:
        """The budget that a user's `eps` means. A message blames `option`."""
        require_known("norm", norm, NORMS)
        if str(eps).strip() == "inf":
            return cls(norm, math.inf)
        try:
            value = float(Fraction(str(eps).strip()))
        except ValueError, ZeroDivisionError, OverflowError:
            raise AdvkeyError(f"{option} takes a number like 0.3 or 8/255, not '{eps}'.") from None
        if value <= 0:
            raise AdvkeyError(f"{option} must be more than 0, not {eps}.")
        if norm == "l0":
            if not value.is_integer():
                raise AdvkeyError(f"In L0, --eps is a whole number of pixels, not {eps}.")
            return cls(norm, value)
        if norm == "linf" and value > 1:
            raise AdvkeyError(f"{option} is on the 0–1 scale. Did you mean {value:g}/255?")
        levels = math.floor(value * 255 + (_SAME_LEVEL if norm == "linf" else 1e-6))
        if levels < 1:
            raise AdvkeyError(
                f"{option} {eps} is under one byte level (1/255): no image could change."
            )
        return cls(norm, levels / 255 if norm == "linf" else value)

    def __str__(self) -> str:
        limit = f"ε = {spell_eps(self.norm, self.eps)}" if self.is_bounded else "unbounded"
        return f"{NORM_NAMES[self.norm]} {limit}"

    @property
    def budget(self) -> ThreatModel:
        """The norm and ε alone, by which threats at different levels compare."""
        return ThreatModel(self.norm, self.eps)

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.eps)

    @property
    def float_eps(self) -> float:
        """The largest distance between floats that `parse` would round down to this budget."""
        if self.norm == "linf":
            return self.eps + (1 - _SAME_LEVEL) / 255
        return self.eps * (1 + 1e-4)  # another tool summed it in float32

    @property
    def json_eps(self) -> float | None:
        """JSON has no infinity."""
        return self.eps if self.is_bounded else None

    @classmethod
    def from_json(cls, norm: str, eps: float | None) -> ThreatModel:
        return cls(norm, math.inf if eps is None else eps)

    def scaled(self, factor: float) -> ThreatModel:
        """The nearest budget that byte images can use."""
        unit = 1 if self.norm == "l0" else 255
        eps = max(1, math.floor(self.eps * unit * factor + 1e-6)) / unit
        return replace(self, eps=min(eps, 1.0) if self.norm == "linf" else eps)

    def l2_radius(self, shape: tuple[int, int, int]) -> float:
        """That of the smallest L2 ball that holds every change within this budget."""
        if self.norm == "l0":
            return math.sqrt(shape[0] * self.eps)
        return self.eps * (math.sqrt(math.prod(shape)) if self.norm == "linf" else 1)
