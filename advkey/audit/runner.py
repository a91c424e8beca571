"""Running attacks: each in turn, and in an audit, as a cascade over the images still robust."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from advkey.attacks import entry_for
from advkey.attacks.building import build_attack
from advkey.attacks.constraints import Constraint, constraint_for
from advkey.attacks.judge import wins, within_budget
from advkey.attacks.knowledge import KnowsQueries
from advkey.audit.sampling import audit_order
from advkey.audit.suite import JUDGED_DRAWS, PROBE_SIZE, Step
from advkey.audit.surrogates import Attacker
from advkey.console import detail, in_turn, status
from advkey.devices import exact_float32, seed_other_generators, seeded
from advkey.models.batches import halving_batches
from advkey.store.scratch import Scratch
from advkey.threat import ThreatModel, describe_level

_BLOCK_SIZE = 300
_LUCK = 0.01  # of the probe
_PIXELS_A_SHARD = 1_000_000
_MEASURED_IMAGES, _MEASURED_VALUES = 1000, 1 << 25  # for a surrogate's accuracy

Rows = dict[str, Tensor]  # images, position (among the attacked images), target, queries and won
Results = dict[Step, list[Rows]]


class Rival(NamedTuple):
    step: Step
    wins: int  # on the probe
    leads: bool  # the white-box attacks, by more than luck


class Runner:
    """The attacked images, and the means to run an attack on some of them."""

    def __init__(self, attacker: Attacker, scratch: Scratch, batch_size: int | None = None) -> None:
        self.attacker, self.plan, self._scratch = attacker, attacker.plan, scratch
        self._batch_size = batch_size
        self._order = audit_order(attacker.data["test.labels"])
        self.samples = self._order[: self.plan.settings.samples]
        self.images, self.labels = self._first(len(self.samples))
        self.probe = torch.arange(min(PROBE_SIZE, len(self.images)))  # every attack meets these

    @property
    def blocks(self) -> list[Tensor]:
        """The probe, then the rest in parts that depend on nothing but the probe's results."""
        others = torch.arange(len(self.probe), len(self.images))
        return [self.probe, *(others.split(_BLOCK_SIZE) if len(others) else ())]

    def run(self, step: Step, positions: Tensor) -> list[Rows]:
        shard_size = max(1, _PIXELS_A_SHARD // self.images[0, 0].numel())
        found = []
        for shard in in_turn(positions.split(shard_size) if len(positions) else ()):
            work = partial(halving_batches, partial(self._attack, step, shard), self._batch_size)
            found.append(self._kept([step.label, shard.tolist()], work))
        return found

    def in_full(self, blocks: Sequence[Tensor]) -> Results:
        """Every attack on every image of these blocks."""
        return {
            step: [rows for block in _by_size(blocks) for rows in self.run(step, block)]
            for step in in_turn(self.plan.steps)
        }

    def cascade(self, budget: ThreatModel, blocks: Sequence[Tensor]) -> Results:
        """Every attack on the probe, and in these further blocks, on the images still robust."""
        broken, attacked = self.misclassified(), torch.cat([self.probe, *blocks])
        results: Results = {}
        ends = {
            *{step.knows: step for step in self.plan.at(budget)}.values(),
            self.plan.harder(budget),
        }

        def steps() -> Iterator[Step]:
            yield from in_turn(self.plan.at(budget))
            if (
                (harder := self.plan.harder(budget))
                and (rival := self.rival(results))
                and rival.leads
            ):
                yield harder

        for step in steps():
            found: list[Rows] = []
            for block in _by_size([self.probe, *blocks]):
                is_whole = block is self.probe or not results
                if (
                    is_whole
                    or not step.is_costly
                    or (self.broken(found) & ~broken)[self.probe].any()
                ):
                    found += self.run(step, block if is_whole else block[~broken[block]])
            broken |= self.broken(found)
            count = f"{broken[attacked].sum()} of {len(attacked)}"
            detail(f"{step.knows}, {step.attack}: {count} images are broken.")
            results[step] = found
            if step in ends:
                status(f"{describe_level(step.knows).capitalize()}: {count} images are broken.")
        return results

    def rival(self, results: Results) -> Rival | None:
        """The best of the attacks that the white-box ones should match, if both kinds have run."""
        # Against a vote, `weights` runs the same search on the same gradient, with other luck.
        alike = "weights" if self.plan.access.votes else None
        others = [step for step in results if not step.is_white_box and step.knows != alike]
        if not (others and (white_box := [step for step in results if step.is_white_box])):
            return None
        counts = {step: self.wins_on_probe(results, [step]) for step in others}
        best, ours = max(counts, key=counts.__getitem__), self.wins_on_probe(results, white_box)
        return Rival(best, counts[best], counts[best] > ours + int(_LUCK * len(self.probe)))

    def wins_on_probe(self, results: Results, steps: Sequence[Step]) -> int:
        found = [rows for step in steps for rows in results[step]]
        return int((self.misclassified() | self.broken(found))[self.probe].sum())

    def broken(self, found: list[Rows]) -> Tensor:
        """For each attacked image, whether any of these rows wins on it."""
        broken = torch.zeros(len(self.images), dtype=torch.bool)
        for rows in found:
            broken[rows["position"][rows["won"]]] = True
        return broken

    def misclassified(self) -> Tensor:
        every, ball = (
            torch.arange(len(self.images)),
            constraint_for(self.plan.budgets[0], self.images.shape[1:]),
        )
        return self._kept("clean", lambda: {"wrong": self._wins(self.images, every, ball)})["wrong"]

    def surrogate_accuracy(self, step: Step) -> float | None:
        """How often the attacker's own model that `step` used is right, if it has to answer."""
        kept = self._scratch.load([step.attack, step.knows])
        return None if kept is None else int(kept["right"].sum()) / len(kept["right"])

    def _attack(self, step: Step, shard: Tensor) -> Rows:
        attacker, quick = self.attacker, self.plan.settings.quick
        attack = build_attack(step.attack, self.plan.values_for(step), step.knows, quick)
        clean, labels = (
            self.images[shard].to(attacker.device),
            self.labels[shard].to(attacker.device),
        )
        knowledge, ball = (
            attacker.knowledge_at(step.threat, clean),
            constraint_for(step.threat, clean.shape[1:]),
        )
        search = replace(step, attack=entry_for(step.attack).seeded_as or step.attack)
        with (
            seeded("attack", attacker.seed, search.label, int(shard[0])),
            exact_float32(clean.device),
        ):
            seed_other_generators()
            found = attack(knowledge, step.threat, clean.clone(), labels.clone())
        found = within_budget(found, clean, ball, knowledge.classes, step.attack)
        if name := attacker.last_surrogate:  # measured now, while this process has it
            self._scratch.save(
                [step.attack, step.knows], self._kept(name, partial(self._measure, name))
            )
        spent = knowledge.oracle.spent if isinstance(knowledge, KnowsQueries) else labels * 0
        rows = {
            "images": found.images.cpu(),
            "position": shard[found.sources.cpu()],
            "target": found.targets.cpu(),
            "queries": spent[found.sources].cpu(),
        }
        if self.plan.cascades:
            # Kept with the rows, so that a process on another device sees the same survivors.
            rows["won"] = self._wins(rows["images"], rows["position"], ball)
        return rows

    def _wins(self, images: Tensor, at: Tensor, ball: Constraint) -> Tensor:
        """On every draw of a random model, or a lucky one would end the search for an image."""
        with seeded("judge", self.attacker.seed):
            answers = [
                self.attacker.victim.predict(images).cpu()
                for _ in range(JUDGED_DRAWS if self.plan.access.is_random else 1)
            ]
        return wins(torch.stack(answers), self.labels[at], images, self.images[at], ball).all(0)

    def _measure(self, surrogate: str) -> Rows:
        count = min(_MEASURED_IMAGES, _MEASURED_VALUES // self.images[0].numel())
        images, labels = self._first(max(count, _MEASURED_IMAGES // 10))
        return {"right": self.attacker.surrogate(surrogate).decide(images).nearest.cpu() == labels}

    def _first(self, count: int) -> tuple[Tensor, Tensor]:
        data, chosen = self.attacker.data, self._order[:count]
        return data["test.images"][chosen], data["test.labels"][chosen]

    def _kept(self, label: object, compute: Callable[[], Rows]) -> Rows:
        if (rows := self._scratch.load(label)) is None:
            self._scratch.save(label, rows := compute())
        return rows


def _by_size(blocks: Sequence[Tensor]) -> Iterator[Tensor]:
    return in_turn(blocks, [len(block) for block in blocks])
