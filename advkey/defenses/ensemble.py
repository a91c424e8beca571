"""Members and a rule: the one shape that every defense takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.defenses.rules import Decision, Rule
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

    @torch.no_grad()
    def logits(self, images: Tensor) -> Tensor:
        """Members × images × outputs, in float32."""
        batches = (batch.to(self.device) for batch in images.split(self.batch_size(images)))
        with torch.autocast(self.device.type, enabled=False):
            scores = [torch.stack([score(batch) for score in self.scorers]) for batch in batches]
        return torch.cat(scores, 1)

    def decide(self, images: Tensor) -> Decision:
        return self.rule.decide(self.logits(images))

    def predict(self, images: Tensor) -> Tensor:
        """A class or REJECTED for each byte image. Users and the judge both end up here."""
        return self.decide(images).prediction
