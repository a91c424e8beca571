"""Zhu's attack-independent samples (VI-A)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.attacks.base import Candidates, Steps
from advkey.attacks.constraints import constraint_for
from advkey.attacks.knowledge import Knowledge
from advkey.parameters import Values, parameter
from advkey.threat import ThreatModel


@dataclass(frozen=True)
class UniformNoise:
    """Uniform noise within the budget."""

    draws: Steps = parameter(100, "Noisy copies of each image.")

    @classmethod
    def defaults(cls, knows: str, quick: bool) -> Values:
        return {"draws": 10} if quick else {}

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        ball = constraint_for(threat, images.shape[1:])
        sources = torch.arange(len(images), device=images.device).repeat_interleave(self.draws)
        noisy = images[sources]
        for copies in noisy.split(self.draws):
            copies.copy_(ball.to_bytes(ball.random_point(copies), copies))
        return Candidates(noisy, sources)
