"""What an attacker is handed at each level, and the models that it trains for itself."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import torch
from torch import Tensor

from advkey.attacks.knowledge import (
    Knowledge,
    KnowsKey,
    KnowsQueries,
    KnowsScheme,
    KnowsWeights,
    Lazy,
    Oracle,
)
from advkey.audit.bpda import with_gradients
from advkey.audit.suite import Plan
from advkey.audit.surrogate_transforms import learn_transforms
from advkey.defenses.baselines import plain
from advkey.defenses.design import Design
from advkey.defenses.schedule import Schedule
from advkey.devices import seeded, work_on
from advkey.errors import AdvkeyError
from advkey.jobs.placement import Placement
from advkey.keys import ATTACKERS_KEY
from advkey.manifests.dataset import DatasetFile
from advkey.manifests.model import EncodedFile, ModelFile, TrainedFile
from advkey.manifests.records import EncodedSettings
from advkey.models.ensemble import Ensemble
from advkey.models.model import Model
from advkey.models.rules import SumRule
from advkey.models.scorer import Scorer
from advkey.schema import require
from advkey.store.artifact import Artifact, file_digest
from advkey.store.folders import SURROGATES
from advkey.store.keyfile import KeyLike
from advkey.store.manifest import vetting
from advkey.store.workspace import Workspace
from advkey.threat import ThreatModel
from advkey.training.augmentation import AUGMENTATIONS
from advkey.training.encoding import Encoding, default_context
from advkey.training.ensemble import train_model
from advkey.training.objectives import OBJECTIVES
from advkey.training.plan import (
    OperatingPoint,
    TrainingPlan,
    attackers_schedule,
    choose_schedule,
    schedule_options,
)

_FEWEST_SURROGATES = 3
_SAMPLED_VALUES = 1 << 22
ATTACKERS_SEED = 1_000_003  # not a seed that a victim is likely to have been trained with


@dataclass(eq=False)
class Attacker:
    """Of any model. It has no scheme to copy, so its one surrogate is an undefended network."""

    model: ModelFile
    dataset: DatasetFile
    plan: Plan
    key: KeyLike
    seed: int
    workspace: Workspace
    placement: Placement

    def __post_init__(self) -> None:
        self.device, self.data = work_on(self.placement.home), self.dataset.tensors()
        self.last_surrogate: str | None = None  # that an attack took from its knowledge
        self._made: dict[str, Ensemble] = {}

    @cached_property
    def victim(self) -> Model:
        subkeys = self.model.subkeys(self.key)[: self.plan.settings.members]
        with seeded("victim"):  # building a network draws from the generator
            return Model.open(self.model, subkeys, self.device)

    def knowledge_at(self, threat: ThreatModel, images: Tensor) -> Knowledge:
        """`images` are those on which queries are counted."""

        def lazy(name: str) -> Lazy:
            return partial(self._consult, name)

        self.last_surrogate, level = None, threat.knows
        split = "train" if self.plan.access.has_training_data else "test"
        classes = len(self.model.data.classes)
        public = self.data[f"{split}.images"], self.data[f"{split}.labels"], classes, lazy("shadow")
        if level == "nothing":
            return Knowledge(*public)
        if level == "scheme":
            return KnowsScheme(*public, lazy("surrogates"))
        answering = self.surrogate("base networks") if self.plan.settings.oblivious else self.victim
        asking = *public, lazy("surrogates"), Oracle(answering.predict, images, threat.queries)
        if level == "queries":
            return KnowsQueries(*asking)
        opened = self._without_key if level == "weights" else lambda: self.victim
        inside = (lambda: opened().ensemble), (lambda: opened().members)
        learnt = lazy("surrogate transforms"), lazy("code shadows")
        if level == "weights":
            return KnowsWeights(*asking, *inside, *learnt)
        return KnowsKey(*asking, *inside, *learnt, partial(self.surrogate, "gradients"))

    def surrogate(self, name: str) -> Ensemble:
        """Made once and seeded apart, so that it makes no difference which attack asks first."""
        if name not in self._made:
            with seeded(name, self.seed), torch.enable_grad():
                self._made[name] = self._make(name).over_draws(self.plan.settings.eot or 1)
        return self._made[name]

    def _consult(self, name: str) -> Ensemble:
        self.last_surrogate = name
        return self.surrogate(name)

    def _make(self, name: str) -> Ensemble:
        if name == "shadow":
            design = plain(self.model.data.defaults, len(self.model.data.classes))
            return self._train(design, self._shadow_schedule(design), OperatingPoint())
        if name == "surrogates":
            return self.surrogate("shadow")
        if name == "code shadows":
            raise AdvkeyError("This attack needs a model that advkey trained, for its label codes.")
        return self.victim.ensemble

    def _without_key(self) -> Model:
        return self.victim

    def _shadow_schedule(self, design: Design) -> Schedule:
        return choose_schedule(design, schedule_options(design, self.model.data))

    def _init(self) -> Path | None:
        return None

    def _train(
        self,
        design: Design,
        schedule: Schedule,
        point: OperatingPoint,
        codes_of: Artifact | None = None,
    ) -> Ensemble:
        """Under the attacker's key, and cached like any model."""
        dataset, workspace, init = self.dataset, self.workspace, self._init()
        if self.plan.settings.quick:
            schedule = replace(schedule, epochs=-(-schedule.epochs // 2))
        settings = EncodedSettings(design, default_context(dataset, design))
        encoding = Encoding(
            dataset, settings, ATTACKERS_KEY if design.needs_key else None, codes_of
        )
        request = replace(encoding.request, folder=SURROGATES)
        encoded = EncodedFile.open(workspace.produce(request, encoding.draw).path)
        plan = TrainingPlan(
            encoded, dataset, design, schedule, init, point, ATTACKERS_SEED, is_surrogate=True
        )
        trained = workspace.produce(
            plan.request, partial(train_model, plan, workspace, self.placement)
        )
        file = ModelFile.open(trained.path)
        return Model.open(file, file.subkeys(ATTACKERS_KEY), self.device).ensemble


class SchemeAttacker(Attacker):
    """Of a model that advkey trained, which it can train again as the victim was trained."""

    model: TrainedFile

    def _make(self, name: str) -> Ensemble:
        design, images = self.model.design, self.data["train.images"]
        if name == "shadow":
            return super()._make(name)
        if name == "code shadows":
            twin = replace(design.twin(), members=self.plan.settings.members)
            return self._train_like_victim(twin, self.model)
        if self.plan.settings.oblivious:  # it does not know that there is a detector
            return super()._make(name) if name == "surrogates" else self._base_networks()
        if (
            self.plan.access.votes
        ):  # its one network has a true gradient, and is the same under any key
            if name == "surrogates":
                return self._train_like_victim(design)
            return self._without_key().ensemble
        if name == "gradients":
            return with_gradients(self.victim.ensemble, images)
        if name == "surrogate transforms":
            return learn_transforms(self._without_key(), design, images, self.data["train.labels"])
        count = max(_FEWEST_SURROGATES, len(design.transforms))
        trained = self._train_like_victim(replace(design, members=count))
        if design.has_transform:
            sample = images[:: max(1, images.numel() // _SAMPLED_VALUES)]
            trained = Ensemble([each.smoothed(sample) for each in trained.scorers], trained.rule)
        return with_gradients(trained, images)

    def _base_networks(self) -> Ensemble:
        members = self.victim.members
        rule = SumRule(torch.stack([member.codebook for member in members]))
        return Ensemble([Scorer.of(member) for member in members], rule)

    def _without_key(self) -> Model:
        return self._under_own_key

    @cached_property
    def _under_own_key(self) -> Model:
        subkeys = self.model.guessed_subkeys(ATTACKERS_KEY)[: self.plan.settings.members]
        return Model.open(self.model, subkeys, self.device, guessed=True)

    def _train_like_victim(self, design: Design, codes_of: Artifact | None = None) -> Ensemble:
        point = OperatingPoint(self.model.settings.reject_rate, self.model.settings.accuracy)
        return self._train(design, self._schedule(), point, codes_of)

    def _shadow_schedule(self, design: Design) -> Schedule:
        return self._schedule().undefended()

    def _schedule(self) -> Schedule:
        schedule = replace(attackers_schedule(self.model), sharpen=False)
        with vetting(self.model.path):
            require(schedule.augmentation in AUGMENTATIONS, "its augmentation is unknown")
            require(schedule.objective in OBJECTIVES, "its objective is unknown")
        return schedule

    def _init(self) -> Path | None:
        if not (digest := self.model.settings.init):
            return None
        if not ((init := self.model.input_path("init")).is_file() and file_digest(init) == digest):
            raise AdvkeyError(
                f"The attacker's models start from the victim's --init weights, and {init} is "
                "gone or changed. Put it back, or use --knows weights,key."
            )
        return init
