"""Gradients for transforms that have none, or misleading ones (Athalye et al., 2018)."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advkey.keys import KeyStream
from advkey.models.ensemble import Ensemble
from advkey.models.scorer import Scorer
from advkey.shape import Shape
from advkey.transforms.base import LearntMap, has_faithful_gradient

_STEPS = 300
_BATCH = 32
_MOST_TABLES = 256
_KEYS_COMPARED = 24  # two positions that share a table under so many keys share it under all

Draw = Callable[[KeyStream], nn.Module]  # a transform, from the stream of a key


def with_gradients(ensemble: Ensemble, images: Tensor) -> Ensemble:
    return Ensemble([with_gradient(scorer, images) for scorer in ensemble.scorers], ensemble.rule)


def with_gradient(scorer: Scorer, images: Tensor) -> Scorer:
    """The same outputs, in a form that a search can follow if its transform is in the way."""
    shape, device = (images.shape[1], images.shape[2], images.shape[3]), scorer.rows.device

    def sample(spread: float) -> Tensor:
        batch = images[torch.randint(len(images), (_BATCH,))].to(device) / 255
        return (batch + spread * (2 * torch.rand_like(batch) - 1)).clamp(0, 1)

    if scorer.has_table or has_faithful_gradient(scorer.stem, sample(0)):
        return scorer
    if tables := as_tables(scorer, None, shape):
        return tables
    channels, height, width = scorer.stem(sample(0)).shape[1:]
    smooth = LearntMap(shape, (channels, height, width)).to(device)

    def loss() -> Tensor:
        inputs = sample(0.3)  # noisy, so that it learns the transform around the data too
        return F.mse_loss(smooth(inputs), scorer.stem(inputs).detach())

    minimise(loss, smooth, _STEPS, rate=0.02)
    return replace(scorer, stem=_StraightThrough(scorer.stem, smooth))


@torch.no_grad()
def as_tables(scorer: Scorer, draw: Draw | None, shape: Shape) -> Scorer | None:
    """A transform that changes each value by itself as a few tables, which a byte search reads.

    Positions share a table if they do so in `scorer`, and with `draw`, under any other key.
    """
    device = scorer.rows.device
    values = (torch.arange(256, device=device) / 255).view(-1, 1, 1, 1)

    def tables_of(transform: nn.Module) -> Tensor:
        return torch.cat([transform(part.expand(-1, *shape).clone()) for part in values.split(32)])

    noise = torch.randint(256, (4, *shape), generator=torch.Generator().manual_seed(0)).to(device)
    output = scorer.stem(noise / 255)
    if output.shape != noise.shape or not output.equal(
        (tables := tables_of(scorer.stem)).gather(0, noise)
    ):
        return None
    others = (tables_of(draw(KeyStream(bytes([n])))) for n in range(_KEYS_COMPARED) if draw)
    weights = torch.rand(256, generator=torch.Generator().manual_seed(0)).double().to(device)
    marks = [(each.flatten(1) * weights[:, None]).sum(0) for each in chain([tables], others)]
    kinds, kind = torch.stack(marks, 1).round(decimals=9).unique(dim=0, return_inverse=True)
    if len(kinds) > _MOST_TABLES:
        return None
    example = kind.new_zeros(len(kinds)).scatter_(0, kind, torch.arange(len(kind), device=device))
    rows = tables.flatten(1)[:, example].contiguous()
    return Scorer(rows, _OwnTable(kind.view(shape)), scorer.trunk, has_table=True)


class _OwnTable(nn.Module):
    """Of every table's entry for a value, keeps that of its own position's table."""

    def __init__(self, kinds: Tensor) -> None:
        super().__init__()
        self.kinds = nn.Buffer(kinds[None, :, None])

    def forward(self, entries: Tensor) -> Tensor:
        by_channel = torch.unflatten(entries, 1, (self.kinds.shape[1], -1))
        return by_channel.gather(2, self.kinds.expand(len(entries), -1, -1, -1, -1))[:, :, 0]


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


def minimise(loss: Callable[[], Tensor], module: nn.Module, steps: int, rate: float) -> None:
    """Fit `module`, and leave it frozen."""
    optimiser = torch.optim.Adam([p for p in module.parameters() if p.requires_grad], rate)
    decay = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        decay.step()
    module.requires_grad_(False)
