"""What an attacker is handed at each level, and the models that it trains for itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from advkey.attacks import knowledge
from advkey.attacks.bpda import with_gradients
from advkey.attacks.plan import Plan
from advkey.attacks.stand_in import learn_stand_ins
from advkey.defenses import plain
from advkey.defenses.card import ModelCard
from advkey.defenses.design import Design
from advkey.defenses.ensemble import Ensemble
from advkey.defenses.model import Model
from advkey.defenses.rules import unweighted_sum
from advkey.defenses.scorer import Scorer
from advkey.devices import choose_device, seeded
from advkey.errors import AdvkeyError
from advkey.jobs.placement import Placement
from advkey.keys import Key
from advkey.stages.encode import encode
from advkey.stages.inputs import schedule_of
from advkey.stages.train import OperatingPoint, Training
from advkey.store.artifact import Artifact, file_digest
from advkey.store.keyfile import KeyLike
from advkey.store.workspace import Workspace
from advkey.training.schedules import attackers_schedule

_FEWEST_SURROGATES = 3
_SAMPLED_VALUES = 1 << 22
ATTACKERS_SEED = 1_000_003  # not a seed that a victim is likely to have been trained with
_ATTACKERS_KEY = Key.public("the attacker's own key")


class Attacker:
    def __init__(
        self,
        card: ModelCard,
        dataset: Artifact,
        plan: Plan,
        members: int,
        key: KeyLike,
        seed: int,
        workspace: Workspace,
        placement: Placement,
    ) -> None:
        self.card, self.dataset, self.plan, self.members = card, dataset, plan, members
        self.seed, self.workspace, self.placement = seed, workspace, placement
        self.device, self.data = choose_device(placement.home), dataset.tensors()
        self.victim = None
        if plan.needs_victim:
            self.victim = Model(card, card.subkeys(key)[:members], self.device)
        self._without_key = cache(self._victim_under_own_key)
        self._lazy = {
            "shadow": self._once("shadow", self._shadow),
            "surrogates": self._once("surrogates", self._surrogates),
            "stand_ins": self._once("surrogate transforms", self._stand_ins),
            "code_shadows": self._once("code shadows", self._code_shadows),
        }
        self._exact = self._once("gradients", self._victim_with_gradients)
        self._unguarded = self._once("base networks", self._base_networks)
        if plan.oblivious:
            self._exact = self._lazy["stand_ins"] = self._unguarded
            self._lazy["surrogates"] = self._lazy["shadow"]

    def train_ahead(self) -> None:
        """Train the surrogates now, if the plan will need them, so that their jobs are spread."""
        steps = self.plan.steps
        if any(step.knows in ("scheme", "queries") and not step.is_costly for step in steps):
            self._lazy["surrogates"]()

    def knowledge_at(self, level: str, images: Tensor) -> knowledge.Knowledge:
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
        predict = self._unguarded().predict if self.plan.oblivious else victim.predict
        has["oracle"] = knowledge.Oracle(predict, images, self.plan.queries)
        if level == "queries":
            return knowledge.KnowsQueries(**has)
        opened: Callable[[], Model] = self._without_key if level == "weights" else lambda: victim
        has |= {"networks": lambda: opened().ensemble, "members": lambda: opened().members}
        has |= {name: self._lazy[name] for name in ("stand_ins", "code_shadows")}
        if level == "weights":
            return knowledge.KnowsWeights(**has)
        return knowledge.KnowsKey(**has, victim=self._exact)

    def _once(self, label: str, make: Callable[[], Ensemble]) -> Callable[[], Ensemble]:
        """Seeded apart, so that it makes no difference which attack asks first."""

        def seeded_make() -> Ensemble:
            with seeded(label, self.seed), torch.enable_grad():
                return make()

        return cache(seeded_make)

    def _shadow(self) -> Ensemble:
        design = plain.design(self.card.data.profile, len(self.card.data.classes))
        return self._train(design, undefended=True)

    def _surrogates(self) -> Ensemble:
        design = self.card.design
        count = max(_FEWEST_SURROGATES, len(design.transforms))
        trained = self._train(replace(design, members=count))
        if design.has_transform:
            images = self.data["train.images"]
            sample = images[:: max(1, images.numel() // _SAMPLED_VALUES)]
            trained = Ensemble([each.smoothed(sample) for each in trained.scorers], trained.rule)
        return with_gradients(trained, self.data["train.images"])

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

    def _base_networks(self) -> Ensemble:
        assert self.victim is not None
        members = self.victim.members
        rule = unweighted_sum(torch.stack([member.codebook for member in members]), "sum")
        return Ensemble([Scorer.of(member) for member in members], rule)

    def _train(
        self, design: Design, codes_of: Artifact | None = None, undefended: bool = False
    ) -> Ensemble:
        """Train as the victim was trained, under the attacker's key. Cached like any model."""
        model = self.card.artifact
        schedule = attackers_schedule(schedule_of(self.card), self.card.design, self.card.data)
        if self.plan.quick:
            schedule = replace(schedule, epochs=-(-schedule.epochs // 2))
        if schedule.adversarial_eps and not schedule.inner_steps:  # a model in format 1
            schedule = schedule.adversarial(schedule.adversarial_eps)
        point = OperatingPoint(model.settings["reject_rate"], model.settings.get("accuracy"))
        if undefended:
            schedule, point = schedule.undefended(), OperatingPoint()
        init = model.input_path("init") if model.settings["init"] else None
        if init and not (init.is_file() and file_digest(init) == model.settings["init"]):
            raise AdvkeyError(
                f"The attacker's models start from the victim's --init weights, and {init} is "
                "gone or changed. Put it back, or use --knows weights,key."
            )
        encoded = encode(self.dataset, design, _ATTACKERS_KEY, self.workspace, codes_of=codes_of)
        job = Training(encoded, self.dataset, design, schedule, init, point, ATTACKERS_SEED)
        card = ModelCard.open(job.run(self.workspace, self.placement).path, trust_code=True)
        return Model(card, card.subkeys(_ATTACKERS_KEY), self.device).ensemble
