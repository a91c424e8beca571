"""Members and a rule: the `Differentiable` form in which our attacks see any model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from advkey.devices import exact_float32
from advkey.models.batches import batch_size, halving_batches, images_that_fit
from advkey.models.classifier import REJECTED, Decision
from advkey.models.rules import Rule
from advkey.models.scorer import Scorer


@dataclass(frozen=True)
class Ensemble:
    scorers: Sequence[Scorer]
    rule: Rule

    @property
    def device(self) -> torch.device:
        return self.scorers[0].rows.device

    def batch_size(self, images: Tensor, draws: int = 1) -> int:
        """How many images like these to run at once, with gradients."""
        if self.device.type == "cuda" and len(images) and images.shape[1:] not in self._fitting:
            self._fitting[images.shape[1:]] = images_that_fit(
                lambda some: [scorer(some) for scorer in self.scorers], images[:1].to(self.device)
            )
        return batch_size(images, self.device, self._fitting.get(images.shape[1:]), draws)

    @cached_property
    def _fitting(self) -> dict[torch.Size, int]:
        return {}

    def logits(self, images: Tensor) -> Tensor:
        """Members × images × outputs, in float32, for byte images."""
        with exact_float32(self.device):
            return torch.stack([self._run(scorer, images) for scorer in self.scorers])

    def relaxed_logits(self, inputs: Tensor) -> Tensor:
        """The same for one batch of floats on the 0–1 scale, with gradients."""
        return torch.stack([scorer.relaxed(inputs) for scorer in self.scorers])

    def decide(self, images: Tensor) -> Decision:
        with exact_float32(self.device):
            if self.rule.takes_partial_rows and len(self.scorers) == 1 and len(images):
                return self.rule.decide(self._run(self.scorers[0].towards(None), images)[None])
            return self.rule.decide(self.logits(images))

    def towards(self, targets: Tensor) -> Ensemble:
        """For one batch: the same, less what bears on neither its answers nor these targets."""
        if not self.rule.takes_partial_rows:
            return self
        return replace(self, scorers=[scorer.towards(targets) for scorer in self.scorers])

    def objective(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return self.rule.objective(self.relaxed_logits(inputs), targets)

    def over_draws(self, draws: int) -> Ensemble:
        """Expectation over transformation (Athalye et al., 2018), if anything in it is random."""
        return self

    def predict(self, images: Tensor) -> Tensor:
        """A class or REJECTED for each byte image. Users and the judge both end up here."""
        if not self.rule.any_member_can_reject:
            return self.decide(images).prediction
        with exact_float32(self.device):
            return self._member_by_member(images)

    def _member_by_member(self, images: Tensor) -> Tensor:
        """Later members need not see what an earlier one has already rejected."""
        predictions = torch.full((len(images),), REJECTED, device=self.device)
        accepted = torch.arange(len(images), device=self.device)
        logits: list[Tensor] = []
        for scorer in self.scorers:
            logits.append(self._run(scorer, images))
            nearest, margin = self.rule.decide(torch.stack(logits))
            if not (passed := margin >= 0).all():
                accepted, nearest = accepted[passed], nearest[passed]
                images, logits = images[passed.to(images.device)], [z[passed] for z in logits]
            if not len(accepted):
                break
        return predictions.index_copy_(0, accepted, nearest)

    @torch.no_grad()
    def _run(self, scorer: Scorer, images: Tensor) -> Tensor:
        def in_batches() -> Tensor:
            size = self.batch_size(images)
            first = scorer(images[:size].to(self.device))
            if len(images) <= size:
                return first
            # Filled in place: a list of small results fragments the heap between large batches.
            logits = first.new_empty(len(images), first.shape[1])
            logits[:size] = first
            for start in range(size, len(images), size):
                logits[start : start + size] = scorer(images[start : start + size].to(self.device))
            return logits

        return halving_batches(in_batches)
