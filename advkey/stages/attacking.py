"""The work behind `attack`: equip an attacker at each level, run the plan, and keep the images."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from advkey.attacks import knowledge
from advkey.attacks.audit import Bench, Rows, run_cascade, run_in_full
from advkey.attacks.bpda import with_gradients
from advkey.attacks.checks import self_checks
from advkey.attacks.plan import Plan
from advkey.attacks.sampling import attack_order, describe
from advkey.attacks.stand_in import learn_stand_ins
from advkey.console import note
from advkey.defenses import plain
from advkey.defenses.card import ModelCard
from advkey.defenses.design import Design
from advkey.defenses.ensemble import Ensemble
from advkey.defenses.model import Model
from advkey.devices import choose_device, seeded
from advkey.errors import AdvkeyError
from advkey.keys import Key
from advkey.stages.encode import encode
from advkey.stages.train import Training
from advkey.store.artifact import Artifact, file_digest
from advkey.store.workspace import Result, Workspace
from advkey.training.schedules import Schedule

_FEWEST_SURROGATES = 3
_ATTACKERS_SEED = 1_000_003  # not a seed that a victim is likely to have been trained with
_ATTACKERS_KEY = Key.public("the attacker's own key")


class Attacker:
    def __init__(
        self,
        card: ModelCard,
        dataset: Artifact,
        plan: Plan,
        members: int,
        subkeys: list[bytes] | None,
        seed: int,
        workspace: Workspace,
        device: str | None,
    ) -> None:
        self.card, self.dataset, self.plan, self.members = card, dataset, plan, members
        self.seed, self.workspace, self.device = seed, workspace, choose_device(device)
        self.data = dataset.tensors()
        self.victim = Model(card, subkeys, self.device) if subkeys and plan.needs_victim else None
        self._without_key = cache(self._victim_under_own_key)
        self._lazy = {
            make.__name__.lstrip("_"): self._once(make)
            for make in (self._shadow, self._surrogates, self._stand_ins, self._code_shadows)
        }
        self._exact = self._once(self._victim_with_gradients)

    def run(self) -> Result:
        plan = self.plan
        samples = attack_order(self.data["test.labels"])[: plan.samples]
        images, labels = self.data["test.images"][samples], self.data["test.labels"][samples]
        predict = self.victim.predict if self.victim else None
        bench = Bench(plan, images, labels, self._knowledge, predict, self.seed, self.device)
        budgets = dict.fromkeys(f"{s.budget.norm} {s.budget.eps:.4g}" for s in plan.steps)
        note(f"Attacking {plan.samples:,} test images at {', '.join(budgets)}.")

        cascades = plan.is_audit and plan.needs_victim
        results = run_cascade(bench) if cascades else run_in_full(bench)
        findings = self_checks(bench, results) if cascades else []
        for found in findings:
            verdict = "passed" if found["passed"] else "FAILED"
            note(f"Self-check '{found['check']}' {verdict}. {found['detail']}")

        runs = [
            {
                "attack": step.attack,
                "knows": step.knows,
                "norm": step.budget.norm,
                "eps": step.budget.json_eps,
                **describe(samples),
                "queries": plan.queries_for(step),
                "probe": samples[bench.probe].tolist() if cascades else None,
                "partial": plan.is_partial(step),
            }
            for step in plan.steps
        ]
        details = {"runs": runs, "findings": findings}
        return Result(_columns(results, samples), details, str(self.device))

    def _knowledge(self, level: str, images: Tensor) -> knowledge.Knowledge:
        has: dict[str, Any] = {
            "train_images": self.data["train.images"],
            "train_labels": self.data["train.labels"],
            "classes": len(self.card.data.classes),
            "shadow": self._lazy["shadow"],
        }
        if level == "nothing":
            return knowledge.Knowledge(**has)
        has["surrogates"] = self._lazy["surrogates"]
        if level == "scheme":
            return knowledge.KnowsScheme(**has)
        victim = self.victim
        assert victim is not None
        has["oracle"] = knowledge.Oracle(victim.predict, images, self.plan.queries)
        if level == "queries":
            return knowledge.KnowsQueries(**has)
        opened: Callable[[], Model] = self._without_key if level == "weights" else lambda: victim
        has |= {"networks": lambda: opened().ensemble, "members": lambda: opened().members}
        has |= {name: self._lazy[name] for name in ("stand_ins", "code_shadows")}
        if level == "weights":
            return knowledge.KnowsWeights(**has)
        return knowledge.KnowsKey(**has, victim=self._exact)

    def _once(self, make: Callable[[], Ensemble]) -> Callable[[], Ensemble]:
        """Seeded apart, so that it makes no difference which attack asks first."""

        def seeded_make() -> Ensemble:
            with seeded(make.__name__, self.seed), torch.enable_grad():
                return make()

        return cache(seeded_make)

    def _shadow(self) -> Ensemble:
        design = plain.design(self.card.data.profile, len(self.card.data.classes))
        return self._train(design, undefended=True)

    def _surrogates(self) -> Ensemble:
        design = self.card.design
        count = max(_FEWEST_SURROGATES, len(design.transforms))
        trained = self._train(replace(design, members=count))
        smoothed = Ensemble([scorer.smoothed() for scorer in trained.scorers], trained.rule)
        return with_gradients(smoothed, self.data["train.images"])

    def _code_shadows(self) -> Ensemble:
        return self._train(
            replace(self.card.design.twin(), members=self.members), self.card.artifact
        )

    def _victim_under_own_key(self) -> Model:
        subkeys = self.card.design.subkeys(_ATTACKERS_KEY, "guess", "transform")
        return Model(self.card, subkeys[: self.members], self.device, guessed=True)

    def _stand_ins(self) -> Ensemble:
        model, data = self._without_key(), self.data
        return learn_stand_ins(
            model.ensemble, model.members, data["train.images"], data["train.labels"]
        )

    def _victim_with_gradients(self) -> Ensemble:
        assert self.victim is not None
        return with_gradients(self.victim.ensemble, self.data["train.images"])

    def _train(
        self, design: Design, codes_of: Artifact | None = None, undefended: bool = False
    ) -> Ensemble:
        """Train as the victim was trained, under the attacker's key. Cached like any model."""
        model = self.card.artifact
        schedule = Schedule(**self.card.schedule)
        if self.plan.quick:
            schedule = replace(schedule, epochs=-(-schedule.epochs // 2))
        reject_rate = model.settings["reject_rate"]
        if undefended:
            schedule, reject_rate = schedule.undefended(), None
        init = model.input_path("init") if model.settings["init"] else None
        if init and not (init.is_file() and file_digest(init) == model.settings["init"]):
            raise AdvkeyError(
                f"The attacker's models start from the victim's --init weights, and {init} is "
                "gone or changed. Put it back, or use --knows weights,key."
            )
        encoded = encode(self.dataset, design, _ATTACKERS_KEY, self.workspace, codes_of=codes_of)
        job = Training(encoded, self.dataset, design, schedule, init, reject_rate, _ATTACKERS_SEED)
        card = ModelCard.open(job.run(self.workspace, str(self.device)).path, trust_code=True)
        return Model(card, card.subkeys(_ATTACKERS_KEY), self.device).ensemble


def _columns(results: list[list[Rows]], samples: Tensor) -> dict[str, Tensor]:
    shards = [
        {**rows, "run": torch.full_like(rows["position"], run)}
        for run, found in enumerate(results)
        for rows in found
    ]
    columns = {name: torch.cat([rows[name] for rows in shards]) for name in shards[0]}
    columns["sample"] = samples[columns.pop("position")]
    return columns
