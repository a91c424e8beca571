"""What a report is made from: evaluations, gathered by model."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas

from advkey.attacks import CATALOGUE
from advkey.audit.suite import HARDER
from advkey.intervals import is_beyond_chance, within_tries
from advkey.manifests.records import EvaluationDetails, Finding, Proof, Run
from advkey.manifests.results import CLEAN, PROVEN, EvaluationFile
from advkey.reporting.tally import Array, Tally, per_image
from advkey.threat import LEVELS


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One model's judged answers, a row an image and attack, and the facts about the whole.

    `about` describes the model, and lists the attack `runs` that the column `run` points into
    and the `findings` of the audit's self-checks. The `file` names those that a gallery needs.
    """

    rows: pandas.DataFrame
    about: EvaluationDetails
    file: EvaluationFile | None = None


class AttackSetting(NamedTuple):
    """What attacks must share for one worst case to take them in."""

    norm: str
    eps: float | None
    samples: int
    selection: str  # a digest of which images those are

    @classmethod
    def of(cls, run: Run) -> AttackSetting:
        return cls(run.norm, run.eps, run.samples, run.selection)

    def is_within(self, other: AttackSetting) -> bool:
        """Whether an attack in this setting is one in the other too, under a smaller budget."""
        return self._replace(eps=other.eps) == other and (self.eps or math.inf) < (other.eps or 0)


@dataclass(eq=False)
class ModelResults:
    """One model with one number of members."""

    about: EvaluationDetails
    confusion: list[tuple[int, int, int]]  # of clean images: a label, an answer or −1, and a count
    unattacked: dict[str, Tally] = field(default_factory=dict)
    attacks: dict[Hashable, tuple[Run, Tally]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    proofs: list[tuple[Proof, Tally, Array]] = field(
        default_factory=list
    )  # with each image's chance

    @property
    def clean(self) -> Tally:
        return self.unattacked[CLEAN]

    def runs_at(self, setting: AttackSetting, knows: str) -> list[Run]:
        runs, levels = (run for run, _ in self.attacks.values()), self._counting_at(knows)
        return [run for run in runs if run.knows in levels and AttackSetting.of(run) == setting]

    def met_the_same(self, twin: ModelResults, setting: AttackSetting, knows: str) -> bool:
        """Whether the same attacks, with the same effort, lie behind both models' worst cases."""

        def attacks(model: ModelResults, level: str) -> Counter[tuple[object, ...]]:
            own = (run for run in model.runs_at(setting, level) if run.knows == level)
            return Counter(
                (r.attack, r.partial, r.quick, r.queries, r.other_model, spelt_parameters(r))
                for r in own
                if not (r.probe and r.attack == HARDER)  # an audit adds it where it is needed
            )

        def audits(model: ModelResults, level: str) -> set[bool | None]:
            return {run.partial if run.probe else None for run in model.runs_at(setting, level)}

        def agree(level: str) -> bool:
            if level != "weights" or attacks(twin, level):
                return attacks(self, level) == attacks(twin, level)
            # A keyless model's audit at `key` stands for its audit at `weights`.
            if not attacks(self, level):
                return True
            return None not in audits(self, level) and audits(self, level) == audits(twin, level)

        return all(map(agree, LEVELS[: LEVELS.index(knows) + 1]))

    def _counting_at(self, knows: str) -> set[str]:
        """Whoever has the weights of a keyless model knows all that there is to know."""
        return {knows, "key"} if knows == "weights" and self.about.keyless else {knows}

    def is_partial(self, setting: AttackSetting, knows: str) -> bool:
        """Short of the key, a level's own attacks may lose to a lower level's, so all must run."""
        if "key" in self._counting_at(knows) and self.runs_at(setting, "key"):
            knows = "key"
        lower = set(LEVELS[: LEVELS.index(knows)]) - set(self.about.absent_levels or ())
        needed = [knows] if knows == "key" else [*lower, knows]
        return any(all(run.partial for run in self.runs_at(setting, level)) for level in needed)

    def failed_checks(self, setting: AttackSetting, knows: str) -> list[str]:
        """A finding that names no norm or no ε casts doubt on all of them."""
        failures = (
            f"{finding.check}: {finding.detail}"
            for finding in self.findings
            if not finding.passed
            and self._counting_at(knows).intersection(finding.knows)
            and finding.norm in (None, setting.norm)
            and finding.eps in (None, setting.eps)
        )
        return list(dict.fromkeys([*failures, *self._beaten_proofs(setting, knows)]))

    def _beaten_proofs(self, setting: AttackSetting, knows: str) -> Iterator[str]:
        """Where the attacks won more than a proof allows for their tries, by more than chance."""
        for proof, proven, chances in self.proofs:
            worst, level = self.worst_cases.get((setting, knows)), proof.levels.get(knows)
            if (
                worst is None
                or level is None
                or setting.norm != proof.norm
                or (setting.eps or math.inf) > proof.eps
            ):
                continue
            _, here, there = np.intersect1d(worst.sample, proven.sample, return_indices=True)
            used = (worst.tries + worst.queries + 1)[here]  # the clean image counts as one
            if any(run.attack not in CATALOGUE for run, _ in self.attacks.values()):
                used = used + level.tries  # others' attacks may try images that we do not see
            expected = within_tries(chances[there], used).sum()
            if is_beyond_chance(won := int(worst.fooled[here].sum()), expected):
                yield (
                    f"proof: Something is broken. The attacks at {knows} won on {won:,} images, "
                    f"where the proof allows {expected:.1f} for the tries that they used."
                )

    @cached_property
    def worst_cases(self) -> dict[tuple[AttackSetting, str], Tally]:
        """For each setting and audited level, every try that it allows."""
        cases = {}
        tried = [(AttackSetting.of(run), run.knows, tally) for run, tally in self.attacks.values()]
        for setting in dict.fromkeys(own for own, _, _ in tried):
            pending = [
                (knows, tally)
                for own, knows, tally in tried
                if own == setting or own.is_within(setting)
            ]
            clean = self.clean.only(np.concatenate([tally.sample for _, tally in pending]))
            # An attacker can always submit the image as it is, but that is not a try.
            worst = replace(
                clean,
                tries=np.zeros_like(clean.tries),
                winning_l2=np.where(clean.fooled, 0.0, np.inf),
            )
            for level in (level for level in LEVELS if self.runs_at(setting, level)):
                allowed = {*LEVELS[: LEVELS.index(level)], *self._counting_at(level)}
                worst = per_image(worst, *(tally for knows, tally in pending if knows in allowed))
                pending = [(knows, tally) for knows, tally in pending if knows not in allowed]
                cases[setting, level] = worst
        return cases


def spelt_parameters(run: Run) -> str | None:
    """As `--set` takes them."""
    return (
        ", ".join(f"{name}={value}" for name, value in sorted((run.parameters or {}).items()))
        or None
    )


def gather(evaluations: Iterable[Evaluation]) -> list[ModelResults]:
    models: dict[object, ModelResults] = {}
    for evaluation in evaluations:
        about = evaluation.about
        if (name := (about.model, about.members, about.key_fingerprint)) not in models:
            models[name] = ModelResults(about, _confusion(evaluation))
        _add(models[name], evaluation)
    for model in models.values():  # a proof holds under any key
        kin = (other for other in models.values() if other.about.model == model.about.model)
        model.proofs = list(
            {repr(each[0]): each for other in kin for each in other.proofs}.values()
        )
    return list(models.values())


def _confusion(evaluation: Evaluation) -> list[tuple[int, int, int]]:
    clean = evaluation.rows[evaluation.rows["attack"] == CLEAN]
    pairs, counts = np.unique(clean[["label", "prediction"]], axis=0, return_counts=True)
    return list(zip(*pairs.T.tolist(), counts.tolist(), strict=True))


def _add(model: ModelResults, evaluation: Evaluation) -> None:
    rows = evaluation.rows
    answers = Tally.of_rows(rows)
    run_index = rows["run"].to_numpy()
    for name in dict.fromkeys([CLEAN, *rows["attack"][run_index < 0].unique()]):
        if name not in (PROVEN, *model.unattacked):
            model.unattacked[name] = per_image(answers[(rows["attack"] == name).to_numpy(bool)])

    if proof := evaluation.about.proof:
        proven = (rows["attack"] == PROVEN).to_numpy(bool)
        model.proofs.append((proof, answers[proven], rows["chance"].to_numpy()[proven]))

    evidence = [
        rows[name].to_numpy() for name in ("sample", "target", "prediction", "margin", "l2")
    ]
    for index, run in enumerate(evaluation.about.runs):
        own = np.flatnonzero(run_index == index)
        # The same run can arrive in several files, and must not count as more tries.
        identity = (
            run.attack,
            run.knows,
            AttackSetting.of(run),
            *(column[own].tobytes() for column in evidence),
        )
        if identity not in model.attacks or model.attacks[identity][0].partial:
            model.attacks[identity] = run, per_image(answers[own])
    model.findings += evaluation.about.findings
