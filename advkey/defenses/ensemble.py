"""Members and a rule: the one shape that every defense takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.defenses.rules import REJECTED, Decision, Rule
from advkey.defenses.scorer import Scorer

# Pixels a batch. On a CPU, small batches keep a layer's output in the cache for the next.
_BATCH_PIXELS = {"cpu": 200_000, "cuda": 4_000_000}


@dataclass(frozen=True)
class Ensemble:
    scorers: Sequence[Scorer]
    rule: Rule

    @property
    def device(self) -> torch.device:
        return self.scorers[0].rows.device

    def batch_size(self, images: Tensor) -> int:
        pixels = _BATCH_PIXELS.get(self.device.type, _BATCH_PIXELS["cpu"])
        return max(1, pixels // (images.shape[2] * images.shape[3]))

    def logits(self, images: Tensor) -> Tensor:
        """Members × images × outputs, in float32, for byte images."""
        return torch.stack([self._run(scorer, images) for scorer in self.scorers])

    def relaxed_logits(self, inputs: Tensor) -> Tensor:
        """The same for one batch of floats on the 0–1 scale, with gradients."""
        return torch.stack([scorer.relaxed(inputs) for scorer in self.scorers])

    def decide(self, images: Tensor) -> Decision:
        return self.rule.decide(self.logits(images))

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
