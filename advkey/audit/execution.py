"""Running a plan, here or as jobs, and keeping the images."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from advkey.attacks.building import build_attack, weakens
from advkey.audit.checks import self_checks
from advkey.audit.runner import Results, Runner
from advkey.audit.sampling import describe
from advkey.audit.suite import FULL_EOT, OBLIVIOUS_PREFIX, Plan, Step
from advkey.audit.surrogates import Attacker, SchemeAttacker
from advkey.console import detail, in_turn, note, overall_progress, status
from advkey.jobs.placement import Placement
from advkey.jobs.worker import Job
from advkey.manifests.dataset import DatasetFile
from advkey.manifests.model import ModelFile
from advkey.manifests.records import AttackDetails, Finding, Run
from advkey.registry import require_unchanged
from advkey.store.keyfile import KeyLike
from advkey.store.scratch import Scratch
from advkey.store.workspace import Result, Workspace


@dataclass(frozen=True)
class Audit:
    model: ModelFile
    dataset: DatasetFile
    plan: Plan
    key: KeyLike
    seed: int
    workspace: Workspace
    scratch: Scratch
    code: dict[str, str]  # digests of the user's code when the attack was asked for
    batch_size: int | None

    def run(self, placement: Placement) -> Result:
        plan = self.plan
        for step in plan.steps:  # a mistyped parameter is found before any training
            build_attack(step.attack, plan.values_for(step), step.knows, plan.settings.quick)
        runner = self._runner(placement)
        status(
            f"Attacking {len(runner.samples):,} test images at {', '.join(map(str, plan.budgets))}."
        )
        if placement.is_spread:
            for name in plan.trained_surrogates:  # now, so that no shard waits while one trains
                runner.attacker.surrogate(name)
            jobs = [
                Job(f"Shard {number + 1}", partial(self._attack_block, number))
                for number in range(len(runner.blocks))
            ]
            # The probe decides which attacks the other blocks meet.
            for wave in (jobs[:1], jobs[1:]) if plan.cascades else (jobs,):
                placement.run(wave, self.workspace.folder("jobs"))

        with overall_progress("Attacking"):
            results, findings = (
                self._cascades(runner) if plan.cascades else (runner.in_full(runner.blocks), [])
            )
        details = AttackDetails([self._describe(step, runner) for step in results], findings)
        return Result(_columns(results, runner.samples), details, str(runner.attacker.device))

    def _cascades(self, runner: Runner) -> tuple[Results, list[Finding]]:
        results: Results = {}
        findings = []
        for budget in in_turn(self.plan.budgets):
            if len(self.plan.budgets) > 1:
                status(f"At {budget}:")
            for is_checking in in_turn((False, True), (len(runner.samples), len(runner.probe) / 2)):
                if not is_checking:
                    results |= (cascade := runner.cascade(budget, runner.blocks[1:]))
                    continue
                findings += (checks := list(self_checks(runner, cascade)))
                for found in checks:
                    tell, verdict = (detail, "passed") if found.passed else (note, "FAILED")
                    tell(f"Self-check '{found.check}' {verdict}. {found.detail}")
                if checks and all(found.passed for found in checks):
                    status("The audit's self-checks passed.")
        return results, findings

    def _describe(self, step: Step, runner: Runner) -> Run:
        plan, values = self.plan, self.plan.set_for(step)
        is_short = plan.settings.eot is not None and plan.settings.eot < FULL_EOT
        return Run(
            OBLIVIOUS_PREFIX * plan.settings.oblivious + step.attack,
            step.knows,
            step.threat.norm,
            step.threat.json_eps,
            *describe(runner.samples),
            queries=plan.queries_for(step),
            probe=runner.samples[runner.probe].tolist() if plan.cascades else None,
            partial=plan.is_partial(step)
            or is_short
            or any(
                weakens(other.attack, plan.set_for(other), other.knows)
                for other in plan.steps
                if other.knows == step.knows
            ),
            quick=plan.settings.quick,
            surrogate_accuracy=runner.surrogate_accuracy(step),
            parameters=values or None,
        )

    def _attack_block(self, number: int, device: str | None) -> None:
        require_unchanged(self.code)
        runner = self._runner(Placement([device]))
        if not self.plan.cascades:
            runner.in_full([runner.blocks[number]])
        for budget in self.plan.budgets if self.plan.cascades else ():
            if number:
                runner.cascade(budget, [runner.blocks[number]])
            else:
                self_checks(runner, runner.cascade(budget, []))

    def _runner(self, placement: Placement) -> Runner:
        kind = SchemeAttacker if "scheme" in self.plan.access.levels else Attacker
        attacker = kind(
            self.model, self.dataset, self.plan, self.key, self.seed, self.workspace, placement
        )
        return Runner(attacker, self.scratch, self.batch_size)


def _columns(results: Results, samples: Tensor) -> dict[str, Tensor]:
    shards = [
        {**rows, "run": torch.full_like(rows["position"], run)}
        for run, found in enumerate(results.values())
        for rows in found
    ]
    columns = {name: torch.cat([rows[name] for rows in shards]) for name in shards[0]}
    columns.pop("won", None)  # that is for `evaluate` to say
    columns["sample"] = samples[columns.pop("position")]
    return columns
