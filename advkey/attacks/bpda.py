"""Gradients for transforms that have none, or misleading ones (Athalye et al., 2018)."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advkey.attacks.stand_in import minimise
from advkey.defenses.ensemble import Ensemble
from advkey.defenses.scorer import Scorer
from advkey.transforms.base import has_faithful_gradient
from advkey.transforms.learnt_map import LearntMap

_STEPS = 300
_BATCH = 32


def with_gradients(ensemble: Ensemble, images: Tensor) -> Ensemble:
    """The same outputs, with a learnt backward pass through any transform that needs one."""

    def sample(spread: float) -> Tensor:
        batch = images[torch.randint(len(images), (_BATCH,))].to(ensemble.device) / 255
        return (batch + spread * (2 * torch.rand_like(batch) - 1)).clamp(0, 1)

    def repaired(scorer: Scorer) -> Scorer:
        if scorer.has_table or has_faithful_gradient(scorer.stem, sample(0)):
            return scorer
        shapes = [(s[1], s[2], s[3]) for s in (images.shape, scorer.stem(sample(0)).shape)]
        smooth = LearntMap(*shapes).to(ensemble.device)

        def loss() -> Tensor:
            inputs = sample(0.3)  # noisy, so that it learns the transform around the data too
            return F.mse_loss(smooth(inputs), scorer.stem(inputs).detach())

        minimise(loss, smooth, _STEPS, rate=0.02)
        return replace(scorer, stem=_StraightThrough(scorer.stem, smooth))

    return Ensemble([repaired(scorer) for scorer in ensemble.scorers], ensemble.rule)


class _StraightThrough(nn.Module):
    def __init__(self, exact: nn.Module, smooth: nn.Module) -> None:
        super().__init__()
        self.exact, self.smooth = exact, smooth

    def forward(self, images: Tensor) -> Tensor:
        output: Tensor = self.exact(images.detach())
        if images.requires_grad:
            approximate = self.smooth(images)
            output = output + (approximate - approximate.detach())
        return output
