"""Proving a smoothed model's bounds: count its network's votes, here or as jobs, and bound them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from advkey.audit.sampling import audit_order, describe
from advkey.audit.smoothing_proof import FAILURE, Chances, VoteBounds
from advkey.console import progress, status
from advkey.devices import work_on
from advkey.intervals import within_tries
from advkey.jobs.placement import Placement
from advkey.jobs.worker import Job
from advkey.keys import Key
from advkey.manifests.dataset import DatasetFile
from advkey.manifests.model import TrainedFile
from advkey.manifests.records import Proof, ProofSettings, ProvenLevel
from advkey.models.model import Model
from advkey.models.noise import sampler_error
from advkey.models.smoothed import Smoothed
from advkey.store.scratch import Scratch, produce_resumably
from advkey.store.tensor_file import contents_digest
from advkey.store.workspace import Request, Result, Workspace
from advkey.threat import LEVELS, ThreatModel

_VALUES_A_SHARD = 1 << 28  # in all of its noisy copies
_MOST_JOBS = 16  # on a cluster
_CURVE = (0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0)  # times ε


@dataclass(frozen=True)
class Certification:
    model: TrainedFile
    dataset: DatasetFile
    settings: ProofSettings
    seed: int
    workspace: Workspace
    algorithm: int

    def prove(self, placement: Placement, force: bool) -> tuple[Proof, Tensor, Chances]:
        """The proof, the indices of its test images, and the bound on one try at each."""
        settings, design, shape = self.settings, self.model.design, self.model.data.shape
        labels, samples = self.dataset.tensors()["test.labels"], self._samples()
        slack = math.prod(shape) * sampler_error(design.sigma)
        counted = self._votes(placement, force), labels[samples].numpy(), design.sigma, slack
        bounds = VoteBounds.of(*counted)
        draws, quorum = cast(int, design.rule["draws"]), int(self.model.details.thresholds[0])
        budget = ThreatModel(settings.norm, settings.eps)
        chances = {
            each.eps: bounds.one_try(each.l2_radius(shape), draws, quorum)
            for each in (budget if factor == 1 else budget.scaled(factor) for factor in _CURVE)
        }
        levels = {
            level: ProvenLevel(
                tries,
                [(eps, float(within_tries(own, tries).mean())) for eps, own in chances.items()],
            )
            for level, tries in self._tries().items()
        }
        usual = VoteBounds.of(*counted, 2 * len(samples) * FAILURE)  # as published: for each image
        certified = float(usual.certified(budget.l2_radius(shape)).mean())
        where = budget.norm, budget.eps, describe(samples)[1]
        return (
            Proof("keyed smoothing", self._assumptions(), *where, levels, certified),
            samples,
            chances[budget.eps],
        )

    def _samples(self) -> Tensor:
        return audit_order(self.dataset.tensors()["test.labels"])[: self.settings.samples]

    def _tries(self) -> dict[str, float]:
        """Whoever has the key, as everyone has a public one, can try images offline."""
        asked = self.settings.queries + 1.0
        offline = self.settings.work + asked
        tries = (
            (1.0, 1.0, asked, asked, offline)
            if self.model.design.has_secret_noise
            else (offline,) * 5
        )
        return dict(zip(LEVELS, tries, strict=True))

    def _assumptions(self) -> str:
        queries, work = self.settings.queries, f"{self.settings.work:.3g}".replace("e+", "e")
        offline = f"an attacker with the key tries at most {work} images offline"
        online = (
            f"at most {queries:,} images near each one are tried in the key's life "
            "(one without queries), "
        )
        return (
            f"With {1 - FAILURE:.1%} confidence it bounds the expected error on these images, if "
            "HMAC and AES act as random functions, "
            f"{online * self.model.design.has_secret_noise}and {offline}."
        )

    def _votes(self, placement: Placement, force: bool) -> NDArray[np.int64]:
        """Cached by the network alone, so that another radius, quorum or key costs nothing."""
        network = {
            name: array
            for name, array in self.model.arrays().items()
            if name.startswith("network.")
        }
        given = [
            contents_digest(network),
            self.model.schedule.arch,
            self.model.code_digests,
            self.model.design.sigma,
        ]
        counted = {"samples": self.settings.samples, "trials": self.settings.trials}
        request = Request(
            "vote",
            self.model.data.name,
            self.algorithm,
            counted,
            [self.dataset],
            self.seed,
            outside=given,
        )

        def compute(scratch: Scratch) -> Result:
            samples, trials = self._samples(), self.settings.trials
            status(f"Counting {trials:,} votes on each of {len(samples):,} test images.")
            size = max(1, _VALUES_A_SHARD // (math.prod(self.model.data.shape) * trials))
            shards = samples.split(size)
            if placement.is_spread:
                count = min(len(shards), _MOST_JOBS if placement.slurm else len(placement.devices))
                work = (partial(self._count, scratch, shards[at::count]) for at in range(count))
                placement.run(
                    [Job(f"Shard {n}", each) for n, each in enumerate(work, 1)],
                    self.workspace.folder("jobs"),
                )
            return Result({"votes": self._count(scratch, shards, placement.home)})

        votes: NDArray[np.int64] = produce_resumably(
            self.workspace, request, compute, force=force
        ).arrays()["votes"]
        return votes

    def _count(self, scratch: Scratch, shards: Sequence[Tensor], device: str | None) -> Tensor:
        images, counted = self.dataset.tensors()["test.images"], []
        # As `predict` runs it, under a key of no one's. Each image then has draws of its own.
        subkeys = self.model.guessed_subkeys(Key.public(f"certify {self.seed}"))
        opened = Model.open(self.model, subkeys, work_on(device))
        opened.members[0].require_batch_independent()
        voters = opened.ensemble
        assert isinstance(voters, Smoothed)
        with progress("Counting votes", len(shards)) as advance:
            for shard in shards:
                if (kept := scratch.load(label := shard.tolist())) is None:
                    kept = {"votes": voters.votes(images[shard], self.settings.trials).cpu()}
                    scratch.save(label, kept)
                counted.append(kept["votes"])
                advance(1)
        return torch.cat(counted)
