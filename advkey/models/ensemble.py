"""Members and a rule: the `Differentiable` form in which our attacks see any model."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.models.classifier import REJECTED, Decision, batch_size
from advkey.models.rules import Rule
from advkey.models.scorer import Scorer


@dataclass(frozen=True)
class Ensemble:
    scorers: Sequence[Scorer]
    rule: Rule

    @property
    def device(self) -> torch.device:
        return self.scorers[0].rows.device

    def batch_size(self, images: Tensor) -> int:
        return batch_size(images, self.device)

    def logits(self, images: Tensor) -> Tensor:
        """Members × images × outputs, in float32, for byte images."""
        return torch.stack([self._run(scorer, images) for scorer in self.scorers])

    def relaxed_logits(self, inputs: Tensor) -> Tensor:
        """The same for one batch of floats on the 0–1 scale, with gradients."""
        return torch.stack([scorer.relaxed(inputs) for scorer in self.scorers])

    def decide(self, images: Tensor) -> Decision:
        return self.rule.decide(self.logits(images))

    def objective(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return self.rule.objective(self.relaxed_logits(inputs), targets)

    def over_draws(self, draws: int) -> "Ensemble":
        """Expectation over transformation (Athalye et al., 2018), if anything in it is random."""
        return self

    def predict(self, images: Tensor) -> Tensor:
        """A class or REJECTED for each byte image. Users and the judge both end up here."""
        if not self.rule.any_member_can_reject:
            return self.decide(images).prediction
        # Later members need not see what an earlier one has already rejected.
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
        size = self.batch_size(images)
        with torch.autocast(self.device.type, enabled=False):
            first = scorer(images[:size].to(self.device))
            if len(images) <= size:
                return first
            # Filled in place: a list of small results fragments the heap between large batches.
            logits = first.new_empty(len(images), first.shape[1])
            logits[:size] = first
            for start in range(size, len(images), size):
                logits[start : start + size] = scorer(images[start : start + size].to(self.device))
            return logits
