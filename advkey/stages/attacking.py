"""The work behind `attack`: run the plan, here or as jobs, and keep the images."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from advkey.attacks.audit import Bench, Rows, run_cascade, run_in_full
from advkey.attacks.checks import Finding, self_checks
from advkey.attacks.plan import OBLIVIOUS_PREFIX, Plan
from advkey.attacks.sampling import attack_order, describe
from advkey.console import note
from advkey.defenses.card import ModelCard
from advkey.jobs.job import Job
from advkey.jobs.placement import Placement
from advkey.plugins import require_unchanged
from advkey.stages.equipping import Attacker
from advkey.store.artifact import Artifact
from advkey.store.keyfile import KeyLike
from advkey.store.scratch import Scratch
from advkey.store.workspace import Result, Workspace

_MEASURED_IMAGES, _MEASURED_VALUES = 1000, 1 << 25


@dataclass(frozen=True)
class Assault:
    card: ModelCard
    dataset: Artifact
    plan: Plan
    members: int
    key: KeyLike
    seed: int
    workspace: Workspace
    scratch: Scratch
    code: dict[str, str]  # digests of the user's code when the attack was asked for

    def run(self, placement: Placement) -> Result:
        plan, (attacker, bench, samples) = self.plan, self._set_up(placement)
        budgets = dict.fromkeys(str(step.budget) for step in plan.steps)
        note(f"Attacking {plan.samples:,} test images at {', '.join(budgets)}.")
        if placement.is_spread:
            attacker.train_ahead()
            jobs = [
                Job(f"Shard {number + 1}", partial(self._attack_block, number))
                for number in range(len(bench.blocks))
            ]
            # The probe decides which attacks the other blocks meet.
            for wave in (jobs[:1], jobs[1:]) if plan.cascades else (jobs,):
                placement.run(wave, self.workspace.folder("jobs"))

        findings: list[Finding] = []
        if plan.cascades:
            results = run_cascade(bench, bench.blocks[1:])
            findings = self_checks(bench, results)
        else:
            results = run_in_full(bench, bench.blocks)
        for found in findings:
            verdict = "passed" if found["passed"] else "FAILED"
            note(f"Self-check '{found['check']}' {verdict}. {found['detail']}")

        runs = [
            {
                "attack": OBLIVIOUS_PREFIX * plan.oblivious + step.attack,
                "knows": step.knows,
                "norm": step.budget.norm,
                "eps": step.budget.json_eps,
                **describe(samples),
                "queries": plan.queries_for(step),
                "probe": samples[bench.probe].tolist() if plan.cascades else None,
                "partial": plan.is_partial(step),
                "quick": plan.quick,
                "surrogate_accuracy": bench.surrogate_accuracy(step),
            }
            for step in plan.steps
        ]
        details = {"runs": runs, "findings": findings}
        return Result(_columns(results, samples), details, str(bench.device))

    def _attack_block(self, number: int, device: str | None) -> None:
        require_unchanged(self.code)
        _, bench, _ = self._set_up(Placement([device]))
        if not self.plan.cascades:
            run_in_full(bench, [bench.blocks[number]])
        elif number:
            run_cascade(bench, [bench.blocks[number]])
        else:
            self_checks(bench, run_cascade(bench, []))

    def _set_up(self, placement: Placement) -> tuple[Attacker, Bench, Tensor]:
        plan, seed = self.plan, self.seed
        attacker = Attacker(
            self.card, self.dataset, plan, self.members, self.key, seed, self.workspace, placement
        )
        order = attack_order(attacker.data["test.labels"])

        def first(count: int) -> tuple[Tensor, Tensor]:
            data, chosen = attacker.data, order[:count]
            return data["test.images"][chosen], data["test.labels"][chosen]

        measured = min(_MEASURED_IMAGES, _MEASURED_VALUES // math.prod(self.card.data.shape))
        bench = Bench(
            plan,
            *first(plan.samples),
            attacker.knowledge_at,
            attacker.victim.predict if attacker.victim else None,
            first(max(measured, _MEASURED_IMAGES // 10)),
            seed,
            attacker.device,
            self.scratch,
        )
        return attacker, bench, order[: plan.samples]


def _columns(results: list[list[Rows]], samples: Tensor) -> dict[str, Tensor]:
    shards = [
        {**rows, "run": torch.full_like(rows["position"], run)}
        for run, found in enumerate(results)
        for rows in found
    ]
    columns = {name: torch.cat([rows[name] for rows in shards]) for name in shards[0]}
    columns.pop("won", None)  # that is for `evaluate` to say
    columns["sample"] = samples[columns.pop("position")]
    return columns
