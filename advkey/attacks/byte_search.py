"""Search over byte values themselves, which needs no gradient through a table.

With g the gradient at a pixel's row, g · rows[v] scores every value v that the pixel could take.
Each step moves a random, shrinking share of the pixels to their best value within reach.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from advkey.attacks.base import Steps
from advkey.attacks.constraints import Constraint, L0Ball, L2Ball, l2_norm, per_image
from advkey.attacks.knowledge import Knowledge
from advkey.attacks.multi_targeted import MultiTargeted
from advkey.attacks.objective import Best, Objective, gradients
from advkey.devices import at_once
from advkey.manifests.records import Count
from advkey.models.ensemble import Ensemble

_FIRST_SHARE, _LAST_SHARE = 0.5, 0.02
_FEWEST_MOVING = 12  # on a tiny image, the last share would move nothing
_MOMENTUM = 0.7
_PIXELS_AT_ONCE = 2048  # bounds the pixels × 256 scores, and keeps them in the cache


@dataclass(frozen=True)
class ByteSearch(MultiTargeted):
    """A search over each pixel's byte values, which needs no gradient through a table."""

    screening_steps: Steps = 30
    finalists: Count = 1
    restarts: Count = 0

    def search(
        self,
        knowledge: Knowledge,
        model: Ensemble,
        objective: Objective,
        ball: Constraint,
        steps: int,
    ) -> Best:
        return _search(model, objective, ball, steps)


def _search(model: Ensemble, objective: Objective, ball: Constraint, steps: int) -> Best:
    best = Best(objective)
    rows = torch.cat([scorer.rows for scorer in model.scorers], 1)
    clean = images = objective.clean
    pull = rows.new_zeros(*clean.shape, rows.shape[1])  # momentum on g is momentum on the scores
    price = rows.new_full((len(clean),), rows.std(0).mean().item() / (150 * ball.radius))

    for step in range(steps + 1):
        scorers = model.towards(best.targets).scorers
        encodings = [scorer.encode(images).requires_grad_() for scorer in scorers]
        logits = [s.from_encoding(encoding) for s, encoding in zip(scorers, encodings, strict=True)]
        scores, staying = best.visit(images, torch.stack(logits))
        if step == steps or not len(best.active):
            break
        parts = [g.unflatten(1, (clean.shape[1], -1)) for g in gradients(scores, encodings)]
        gradient = torch.cat([part.movedim(2, -1) for part in parts], -1)
        gradient = gradient / l2_norm(gradient).clamp(min=1e-30)[..., None]
        pull = pull.lerp(gradient, 1 - _MOMENTUM if step else 1)
        if staying is not None:
            clean, images, pull, price = (state[staying] for state in (clean, images, pull, price))

        share = _FIRST_SHARE * (_LAST_SHARE / _FIRST_SHARE) ** (step / max(1, steps - 1))
        share = max(share, min(_FIRST_SHARE, _FEWEST_MOVING / clean[0, 0].numel()))
        moving = torch.rand_like(clean[:, :1], dtype=torch.float32) < share
        images = _move(images, clean, moving.expand(clean.shape), pull, rows, ball, price)
        if isinstance(ball, L2Ball):
            # What the whole image would have cost at this price, going by the pixels that moved.
            spent = ((images.float() - clean).square() * moving).sum((1, 2, 3))
            whole = spent / moving.float().mean((1, 2, 3)).clamp(min=1e-6)
            price = price * (whole / ball.radius**2).clamp(0.1, 10) ** share
        if isinstance(ball, L2Ball | L0Ball):
            change = F.embedding(images.int(), rows) - F.embedding(clean.int(), rows)
            gain = (pull * change).sum(-1)
            images = torch.where(_affordable(gain, images, clean, ball), images, clean)
    return best


def _move(
    images: Tensor,
    clean: Tensor,
    moving: Tensor,
    pull: Tensor,
    rows: Tensor,
    ball: Constraint,
    price: Tensor,
) -> Tensor:
    """Give each moving pixel its best value. In L2, a squared level costs its image's `price`."""
    values = torch.arange(256.0, device=rows.device)
    gaps = (values[:, None] - values).abs()
    if isinstance(ball, L2Ball):
        costs = gaps.square()
    else:  # the tiny cost leaves a pixel that has no gradient as it was
        costs = (gaps * 1e-20).masked_fill(gaps > ball.stride + 1e-6, torch.inf)
    moved, origins = images.flatten().clone(), clean.flatten()
    pulls, prices = pull.flatten(0, 3), per_image(price).expand(clean.shape).flatten()
    for pixels in moving.flatten().nonzero()[:, 0].split(at_once(_PIXELS_AT_ONCE, rows.device)):
        scores = costs.index_select(0, origins[pixels].int())
        if isinstance(ball, L2Ball):
            scores *= prices[pixels, None]
        moved[pixels] = _best_values(scores.addmm_(pulls[pixels], rows.T, beta=-1))
    return moved.view(images.shape)


def _best_values(scores: Tensor) -> Tensor:
    # numpy's argmax uses vector instructions, and torch's on a CPU does not.
    best = torch.from_numpy(scores.numpy().argmax(1)) if scores.is_cpu else scores.argmax(1)
    return best.to(torch.uint8)


def _affordable(gain: Tensor, images: Tensor, clean: Tensor, ball: L2Ball | L0Ball) -> Tensor:
    """Which changes to keep: those that gain most for their cost, until the budget is spent."""
    if isinstance(ball, L0Ball):
        return ball.keep_best(gain)
    cost = (images.double() - clean).square().flatten(1)
    order = (gain.flatten(1) / cost.clamp(min=1)).argsort(dim=1, descending=True, stable=True)
    fits = cost.gather(1, order).cumsum(1) <= ball.radius**2
    return torch.empty_like(fits).scatter_(1, order, fits).view(images.shape)
