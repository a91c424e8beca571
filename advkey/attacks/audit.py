"""Running a plan: each attack in turn, and in an audit, as a cascade over the survivors."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from advkey.attacks.catalogue import entry_for
from advkey.attacks.judge import wins, wrong_and_accepted
from advkey.attacks.knowledge import Knowledge, KnowsQueries
from advkey.attacks.plan import PROBE_SIZE, Plan, Step
from advkey.attacks.task import Task
from advkey.console import note, progress
from advkey.devices import seeded
from advkey.plugins import import_object
from advkey.search.balls import ball_for
from advkey.store.scratch import Scratch

_BLOCK_SIZE = 300
_PIXELS_A_SHARD = 1_000_000

Rows = dict[str, Tensor]  # images, position (among the attacked images), target, queries and won


@dataclass(frozen=True)
class Bench:
    """The attacked images, and the means to run an attack on some of them."""

    plan: Plan
    images: Tensor
    labels: Tensor
    knowledge: Callable[[str, Tensor], Knowledge]  # for a level, and the images to count queries on
    predict: Callable[[Tensor], Tensor] | None  # the victim's, if the plan may consult it
    test_sample: tuple[Tensor, Tensor]  # images and labels, on which to measure surrogates
    seed: int
    device: torch.device
    scratch: Scratch

    @property
    def probe(self) -> Tensor:
        """The images that every attack of an audit meets."""
        return torch.arange(min(PROBE_SIZE, len(self.images)))

    @property
    def blocks(self) -> list[Tensor]:
        """The probe, then the rest in parts that depend on nothing but the probe's results."""
        others = torch.arange(len(self.probe), len(self.images))
        return [self.probe, *(others.split(_BLOCK_SIZE) if len(others) else ())]

    def run(self, step: Step, positions: Tensor) -> list[Rows]:
        shard_size = max(1, _PIXELS_A_SHARD // self.images[0, 0].numel())
        found = []
        with progress(f"{step.attack} at {step.knows}", len(positions)) as advance:
            for shard in positions.split(shard_size) if len(positions) else ():
                label = [step.label, shard.tolist()]
                if (rows := self.scratch.load(label)) is None:
                    self.scratch.save(label, rows := self._attack(step, shard))
                found.append(rows)
                advance(len(shard))
        return found

    def fallen(self, found: list[Rows]) -> Tensor:
        """For each attacked image, whether any of these rows wins on it."""
        fallen = torch.zeros(len(self.images), dtype=torch.bool)
        for rows in found:
            fallen[rows["position"][rows["won"]]] = True
        return fallen

    def misclassified(self) -> Tensor:
        assert self.predict is not None
        if (kept := self.scratch.load("clean")) is None:
            kept = {"wrong": wrong_and_accepted(self.predict(self.images).cpu(), self.labels)}
            self.scratch.save("clean", kept)
        return kept["wrong"]

    def surrogate_accuracy(self, step: Step) -> float | None:
        """How often the model that `step` searches on is right, if it has to answer."""
        if step.surrogate is None:
            return None
        if (kept := self.scratch.load(label := [step.knows, step.surrogate])) is None:
            images, labels = self.test_sample
            surrogate = getattr(self.knowledge(step.knows, images), step.surrogate)()
            kept = {"right": surrogate.decide(images).nearest.cpu() == labels}
            self.scratch.save(label, kept)
        return int(kept["right"].sum()) / len(kept["right"])

    def _attack(self, step: Step, shard: Tensor) -> Rows:
        attack = import_object(f"advkey.attacks.{entry_for(step.attack).function}")
        clean, labels = self.images[shard].to(self.device), self.labels[shard].to(self.device)
        knows, ball = self.knowledge(step.knows, clean), ball_for(step.budget, clean.shape[1:])
        task = Task(step.attack, clean, labels, ball, self.plan.quick, self.plan.is_audit)
        # Zhu's Table X maps back the very digests of Table IX.
        search = replace(step, attack=step.attack.removesuffix("-forced"))
        with seeded("attack", self.seed, search.label, int(shard[0])):
            _seed_other_generators()
            attempts = attack(knows, task)
        self.surrogate_accuracy(step)  # now, while this process has the surrogate
        spent = knows.oracle.spent if isinstance(knows, KnowsQueries) else labels * 0
        sources = attempts.sources.cpu()
        rows = {
            "images": attempts.images.cpu(),
            "position": shard[sources],
            "target": attempts.targets.cpu(),
            "queries": spent.cpu()[sources],
        }
        if self.predict and self.plan.cascades:
            # Kept with the rows, so that a process on another device sees the same survivors.
            images, at = rows["images"], rows["position"]
            answers = self.predict(images).cpu()
            rows["won"] = wins(answers, self.labels[at], images, self.images[at], ball)
        return rows


def run_in_full(bench: Bench, blocks: Sequence[Tensor]) -> list[list[Rows]]:
    """Every attack on every image of these blocks."""
    return [[rows for b in blocks for rows in bench.run(step, b)] for step in bench.plan.steps]


def run_cascade(bench: Bench, blocks: Sequence[Tensor]) -> list[list[Rows]]:
    """Every attack on the probe, and in these further blocks, on the images still standing."""
    fallen = bench.misclassified()
    attacked = torch.cat([bench.probe, *blocks])
    results: list[list[Rows]] = []
    for step in bench.plan.steps:
        found = bench.run(step, bench.probe)
        adds_something = (bench.fallen(found) & ~fallen).any()
        for block in blocks if adds_something or not step.is_costly else ():
            found += bench.run(step, block[~fallen[block]] if results else block)
        fallen |= bench.fallen(found)
        count = f"{fallen[attacked].sum()} of {len(attacked)}"
        note(f"{step.knows}, {step.attack}: {count} images have fallen.")
        results.append(found)
    return results


def _seed_other_generators() -> None:
    """ART draws from these two."""
    seed = int(torch.randint(2**31, ()))
    random.seed(seed)
    np.random.seed(seed)
