"""Which attacks to run, in what order. Needs no torch, since it is part of the cache key."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from advkey.attacks import entry_for
from advkey.errors import AdvkeyError, require_known
from advkey.manifests.model import Access
from advkey.manifests.records import AttackSettings, Output
from advkey.parameters import Values
from advkey.threat import FULL_QUERIES, KEYLESS_LEVELS, LEVELS, NORMS, ThreatModel

PROBE_SIZE = 100
OBLIVIOUS_PREFIX = "oblivious:"
# Of a model that answers at random: the draws that a gradient averages, and that are judged.
FULL_EOT, QUICK_EOT, JUDGED_DRAWS = 20, 5, 10

# By level, and within a level the cheapest first.
_SUITE = {
    "nothing": ("pgd", "momentum", "byte-search"),
    "scheme": ("momentum", "byte-search"),
    "queries": ("momentum", "byte-search", "rays", "hopskipjump"),
    "weights": ("apgd", "momentum", "byte-search"),
    "key": (
        "byte-search",
        "apgd",
        "blurred-pgd",
        "creep",
        "lure",
        "sparse-pgd",
        "square",
        "sparse-rs",
    ),
}
# Against a vote, each pass is many, and a search that ignores the noise follows only noise.
_VOTE_SUITE = _SUITE | {"scheme": ("eot",), **dict.fromkeys(LEVELS[2:], ("redraw",))}
_COSTLY = ("rays", "hopskipjump", "square", "sparse-rs")  # thousands of passes an image
HARDER = "long-blurred-pgd"  # runs only if a lesser attack beats the white-box ones
# Where the gradient is true, the byte search is only a quick first pass.
_FIRST_PASS: Values = {"targets": 2, "steps": 20, "finalists": 0, "restarts": 0}


@dataclass(frozen=True)
class Step:
    attack: str
    threat: ThreatModel

    @property
    def knows(self) -> str:
        return self.threat.knows

    @property
    def label(self) -> str:
        """Seeds and saved shards follow from this, so its form must never change."""
        return f"{self.attack} {self.knows} {self.threat.norm} {self.threat.eps!r}"

    @property
    def is_costly(self) -> bool:
        return self.attack in _COSTLY

    @property
    def is_white_box(self) -> bool:
        return self.knows == "key" and not self.is_costly


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    settings: AttackSettings
    access: Access

    @property
    def budgets(self) -> list[ThreatModel]:
        return list(dict.fromkeys(step.threat.budget for step in self.steps))

    def at(self, budget: ThreatModel) -> list[Step]:
        return [step for step in self.steps if step.threat.budget == budget]

    def harder(self, budget: ThreatModel) -> Step | None:
        """The further search for a model whose gradient turns out to mislead."""
        can_run = budget.norm in entry_for(HARDER).norms and not self.access.votes
        return Step(HARDER, replace(budget, knows="key")) if can_run else None

    def set_for(self, step: Step) -> Values:
        """What the user set."""
        return (self.settings.parameters or {}).get(step.attack, {})

    def values_for(self, step: Step) -> Values:
        """Those of its parameters that differ from the attack's own defaults."""
        is_smooth = not self.access.has_table and step.threat.norm != "l0"
        is_first_pass = self.settings.audit and (step.attack, step.knows) == ("byte-search", "key")
        return (_FIRST_PASS if is_smooth and is_first_pass else {}) | self.set_for(step)

    def queries_for(self, step: Step) -> int | None:
        return step.threat.queries if step.knows in ("queries", "weights") else None

    def is_partial(self, step: Step) -> bool:
        """Whether the full audit, of a model that offered more, would have tried harder here."""
        starved = (self.queries_for(step) or FULL_QUERIES) < FULL_QUERIES
        whole = set(_attacks_at(step.knows, step.threat.norm, self.access))
        is_cut = whole - {other.attack for other in self.steps if other.knows == step.knows}
        return bool(self.settings.quick or starved or is_cut or not self.settings.audit)

    @property
    def trained_surrogates(self) -> list[str]:
        """The names of the models that its attackers will have to train."""
        trained = {"nothing": "shadow", "scheme": "surrogates", "queries": "surrogates"}
        names = (
            "code shadows" if step.attack.startswith("shared-codes") else trained.get(step.knows)
            for step in self.steps
            if entry_for(step.attack).needs != "labels"
        )
        return list(dict.fromkeys(filter(None, names)))

    @property
    def cascades(self) -> bool:
        return self.settings.audit and self.needs_victim

    @property
    def needs_victim(self) -> bool:
        """If not, nothing is asked of the model, not even which images are still robust."""
        return any(step.knows not in KEYLESS_LEVELS for step in self.steps)


def choose_steps(
    attacks: Sequence[str],
    levels: Sequence[str],
    norm: str | None,
    epsilons: Sequence[str],
    default_eps: Mapping[str, float],
    access: Access,
    quick: bool = False,
    default_norm: str = NORMS[0],
) -> list[Step]:
    """The named attacks, or else the suite, in order of budget and then of level."""
    for level in levels:
        require_known("level", level, LEVELS)
    if norm is not None:
        require_known("norm", norm, NORMS)
    steps: list[Step] = []
    if (
        norm is None
        and default_norm != NORMS[0]
        and all(default_norm in entry_for(name).norms for name in attacks)
    ):
        norm = default_norm
    for eps in [*epsilons] if epsilons else (None,):
        if attacks:
            steps += [
                s for name in attacks for s in _named(name, levels, norm, eps, default_eps, access)
            ]
        else:
            norm = norm or NORMS[0]
            steps += _suite(
                ThreatModel.parse(norm, eps or default_eps[norm]), levels, access, quick
            )
    if epsilons and len({step.threat.norm for step in steps}) > 1:
        raise AdvkeyError(
            "These attacks use different norms, so one --eps cannot suit them all. "
            "Run them one at a time."
        )
    steps = sorted(dict.fromkeys(steps), key=lambda step: LEVELS.index(step.knows))
    return sorted(steps, key=lambda step: step.threat.eps) if epsilons else steps


def _suite(budget: ThreatModel, levels: Sequence[str], access: Access, quick: bool) -> list[Step]:
    if not budget.is_bounded:
        raise AdvkeyError("--eps inf is for a minimum-norm attack, such as --attack hopskipjump.")
    asked = set(levels or LEVELS)
    if not access.is_keyed and "weights" in asked:  # with no key to lack, one audit stands for both
        asked = asked - {"weights"} | {"key"}
    steps = []
    for level in sorted(asked, key=LEVELS.index):
        able = [
            name
            for name in _attacks_at(level, budget.norm, access)
            if not _obstacle(name, level, access)
        ]
        cheap = [name for name in able if name not in _COSTLY] or able[:1]
        steps += [Step(name, replace(budget, knows=level)) for name in (cheap if quick else able)]
    if not steps:
        level = max(asked, key=LEVELS.index)
        reason = _obstacle(_SUITE[level][0], level, access)
        raise AdvkeyError(f"The audit has no {budget.norm} attack that can run here: {reason}.")
    return steps


def _attacks_at(level: str, norm: str, access: Access) -> list[str]:
    names = (_VOTE_SUITE if access.votes and norm != "l0" else _SUITE)[level]
    return [name for name in names if norm in entry_for(name).norms]


def _named(
    name: str,
    levels: Sequence[str],
    norm: str | None,
    eps: str | float | None,
    default_eps: Mapping[str, float],
    access: Access,
) -> list[Step]:
    entry = entry_for(name)
    if norm is None:
        norm = NORMS[0] if eps is not None and NORMS[0] in entry.norms else entry.norms[0]
    if norm not in entry.norms:
        raise AdvkeyError(f"{name} works in {' or '.join(entry.norms)}, not in {norm}.")
    if eps is None:
        # The papers score a query attack by the distance that it reaches.
        eps = math.inf if entry.minimum_norm and entry.levels == ("queries",) else default_eps[norm]
    budget = ThreatModel.parse(norm, eps)
    if not (budget.is_bounded or entry.minimum_norm):
        raise AdvkeyError(f"{name} needs a finite --eps.")
    if not levels:
        usual = entry.default_level or entry.levels[0]
        lower = LEVELS[LEVELS.index(usual) :: -1]
        offered = (level for level in lower if level in entry.levels and level in access.levels)
        levels = [next(offered, usual)]
    if not (levels := [level for level in levels if level in entry.levels]):
        raise AdvkeyError(f"{name} runs with --knows {' or '.join(entry.levels)}.")
    for level in levels:
        if reason := _obstacle(name, level, access):
            raise AdvkeyError(f"{name} cannot run with --knows {level}: {reason}.")
    return [Step(name, replace(budget, knows=level)) for level in levels]


def _obstacle(attack: str, level: str, access: Access) -> str | None:
    """Why this model cannot meet that attack at that level, if it cannot."""
    needs, outputs = entry_for(attack).needs, get_args(Output)
    if level not in access.levels:
        return f"this model is audited only at {', '.join(access.levels)}"
    if level in ("weights", "key"):
        is_enough = outputs.index(needs) <= outputs.index(access.gives)
        return None if is_enough else f"this model gives {access.gives}, and no {needs}"
    if needs != "labels" and not access.has_training_data:
        return "the attacker's own network needs training images, and this data has none"
    return None
