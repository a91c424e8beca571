"""Running a plan: each attack in turn, and in an audit, as a cascade over the survivors."""

import random
from collections.abc import Callable
from dataclasses import dataclass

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

_PIXELS_A_SHARD = 1_000_000

Rows = dict[str, Tensor]  # images, position (among the attacked images), target and queries


@dataclass(frozen=True)
class Bench:
    """The attacked images, and the means to run an attack on some of them."""

    plan: Plan
    images: Tensor
    labels: Tensor
    knowledge: Callable[[str, Tensor], Knowledge]  # for a level, and the images to count queries on
    predict: Callable[[Tensor], Tensor] | None  # the victim's, if the plan may consult it
    seed: int
    device: torch.device

    @property
    def probe(self) -> Tensor:
        """The images that every attack of an audit meets."""
        return torch.arange(min(PROBE_SIZE, len(self.images)))

    def run(self, step: Step, positions: Tensor) -> list[Rows]:
        attack = import_object(f"advkey.attacks.{entry_for(step.attack).function}")
        ball = ball_for(step.budget, self.images.shape[1:])
        shard_size = max(1, _PIXELS_A_SHARD // self.images[0, 0].numel())
        found = []
        with progress(f"{step.attack} at {step.knows}", len(positions)) as advance:
            for shard in positions.split(shard_size) if len(positions) else ():
                clean, labels = self.images[shard].to(self.device), self.labels[shard]
                knows = self.knowledge(step.knows, clean)
                task = Task(
                    step.attack,
                    clean,
                    labels.to(self.device),
                    ball,
                    self.plan.quick,
                    self.plan.is_audit,
                )
                with seeded("attack", self.seed, step, int(shard[0])):
                    _seed_other_generators()
                    attempts = attack(knows, task)
                spent = knows.oracle.spent if isinstance(knows, KnowsQueries) else labels * 0
                sources = attempts.sources.cpu()
                found.append(
                    {
                        "images": attempts.images.cpu(),
                        "position": shard[sources],
                        "target": attempts.targets.cpu(),
                        "queries": spent.cpu()[sources],
                    }
                )
                advance(len(shard))
        return found

    def fallen(self, step: Step, found: list[Rows]) -> Tensor:
        """For each attacked image, whether any of these rows wins on it."""
        assert self.predict is not None
        fallen = torch.zeros(len(self.images), dtype=torch.bool)
        ball = ball_for(step.budget, self.images.shape[1:])
        for rows in found:
            images, at = rows["images"], rows["position"]
            won = wins(self.predict(images).cpu(), self.labels[at], images, self.images[at], ball)
            fallen[at[won]] = True
        return fallen

    def misclassified(self) -> Tensor:
        assert self.predict is not None
        return wrong_and_accepted(self.predict(self.images).cpu(), self.labels)


def run_in_full(bench: Bench) -> list[list[Rows]]:
    """Every attack on every image."""
    return [bench.run(step, torch.arange(len(bench.images))) for step in bench.plan.steps]


def run_cascade(bench: Bench) -> list[list[Rows]]:
    """Every attack on the probe, and beyond it only on the images that are still standing."""
    probe, fallen = bench.probe, bench.misclassified()
    results: list[list[Rows]] = []
    for step in bench.plan.steps:
        found = bench.run(step, probe)
        adds_something = (bench.fallen(step, found) & ~fallen).any()
        if adds_something or not step.is_costly:
            others = torch.arange(len(probe), len(fallen))
            found += bench.run(step, others[~fallen[others]] if results else others)
        fallen |= bench.fallen(step, found)
        note(f"{step.knows}, {step.attack}: {fallen.sum()} of {len(fallen)} images have fallen.")
        results.append(found)
    return results


def _seed_other_generators() -> None:
    """ART draws from these two."""
    seed = int(torch.randint(2**31, ()))
    random.seed(seed)
    np.random.seed(seed)
