"""Which attacks to run, in what order. Needs no torch, since it is part of the cache key."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from advkey.attacks.catalogue import ART_PREFIX, entry_for
from advkey.attacks.levels import LEVELS
from advkey.errors import AdvkeyError, require_known
from advkey.search.budget import NORMS, Budget

KEYLESS_LEVELS = LEVELS[:2]
PROBE_SIZE = 100
FULL_QUERIES = 10_000
OBLIVIOUS_PREFIX = "oblivious:"

# By level, and within a level the cheapest first.
_SUITE = {
    "nothing": ("pgd", "momentum", "byte-search"),
    "scheme": ("momentum", "byte-search"),
    "queries": ("momentum", "byte-search", "rays", "hopskipjump"),
    "weights": ("apgd", "momentum", "byte-search"),
    "key": ("byte-search", "apgd", "creep", "lure", "square"),
}
_COSTLY = ("rays", "hopskipjump", "square")  # thousands of passes an image


@dataclass(frozen=True)
class Step:
    attack: str
    knows: str
    budget: Budget

    @property
    def label(self) -> str:
        """Seeds and saved shards follow from this, so its form must never change."""
        return f"{self.attack} {self.knows} {self.budget.norm} {self.budget.eps!r}"

    @property
    def surrogate(self) -> str | None:
        """Which of the attacker's own models it searches on, if any."""
        source = entry_for(self.attack).searches_on
        only_asks = self.knows == "queries" and self.attack.startswith(ART_PREFIX)
        return None if only_asks or (source, self.knows) == ("proxy", "key") else source

    @property
    def is_costly(self) -> bool:
        return self.attack in _COSTLY


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    is_audit: bool  # our suite, as opposed to attacks that the user picked
    quick: bool
    samples: int
    queries: int
    oblivious: bool = False  # the attacker does not know that there is a guard

    def queries_for(self, step: Step) -> int | None:
        return self.queries if step.knows in ("queries", "weights") else None

    def is_partial(self, step: Step) -> bool:
        """Whether the full audit would have tried harder at this step's level."""
        starved = (self.queries_for(step) or FULL_QUERIES) < FULL_QUERIES
        return self.quick or starved or not self.is_audit

    @property
    def cascades(self) -> bool:
        return self.is_audit and self.needs_victim

    @property
    def needs_victim(self) -> bool:
        """If not, nothing is asked of the model, not even which images are still standing."""
        return any(step.knows not in KEYLESS_LEVELS for step in self.steps)


def choose_steps(
    attack: Sequence[str] | str | None,
    knows: Sequence[str] | str | None,
    norm: str | None,
    eps: str | float | None,
    default_eps: Mapping[str, float],
    quick: bool,
    keyless: bool = False,
) -> list[Step]:
    attacks, levels = _names(attack), _names(knows)
    for level in levels:
        require_known("level", level, LEVELS)
    if norm is not None:
        require_known("norm", norm, NORMS)
    if attacks:
        steps = [s for name in attacks for s in _named(name, levels, norm, eps, default_eps)]
        if eps is not None and len({step.budget.norm for step in steps}) > 1:
            raise AdvkeyError(
                "These attacks use different norms, so one --eps cannot suit them all. "
                "Run them one at a time."
            )
        return sorted(dict.fromkeys(steps), key=lambda step: LEVELS.index(step.knows))
    norm = norm or NORMS[0]
    budget = Budget.parse(norm, default_eps[norm] if eps is None else eps)
    if not budget.is_bounded:
        raise AdvkeyError("--eps inf is for a minimum-norm attack, such as --attack hopskipjump.")
    asked = set(levels or LEVELS)
    if keyless and "weights" in asked:  # with no key to lack, the exact attacks stand for both
        asked = asked - {"weights"} | {"key"}
    return [
        Step(name, level, budget)
        for level, names in _SUITE.items()
        if level in asked
        for name in names
        if norm in entry_for(name).norms and not (quick and name in _COSTLY)
    ]


def _named(
    name: str,
    levels: Sequence[str],
    norm: str | None,
    eps: str | float | None,
    default_eps: Mapping[str, float],
) -> list[Step]:
    entry = entry_for(name)
    if norm is None:
        norm = NORMS[0] if eps is not None and NORMS[0] in entry.norms else entry.norms[0]
    if norm not in entry.norms:
        raise AdvkeyError(f"{name} works in {' or '.join(entry.norms)}, not in {norm}.")
    if eps is None:
        # The papers score a query attack by the distance that it reaches.
        eps = math.inf if entry.minimum_norm and entry.levels == ("queries",) else default_eps[norm]
    budget = Budget.parse(norm, eps)
    if not (budget.is_bounded or entry.minimum_norm):
        raise AdvkeyError(f"{name} needs a finite --eps.")
    asked = levels or [entry.default_level or entry.levels[0]]
    if not (steps := [Step(name, level, budget) for level in asked if level in entry.levels]):
        raise AdvkeyError(f"{name} runs with --knows {' or '.join(entry.levels)}.")
    return steps


def _names(given: Sequence[str] | str | None) -> list[str]:
    values = [given] if isinstance(given, str) else given or []
    return [name.strip() for value in values for name in str(value).split(",")]
