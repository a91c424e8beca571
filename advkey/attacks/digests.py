"""The space of raw digests that Zhu's white-box attacks work in, and the ways back to an image.

A pixel's block is its digests under every member, end to end. So one image answers to the whole
ensemble: the nearest value is the one with the least squared distance summed over the members.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from advkey.attacks.each_target import at_each_wrong_class
from advkey.attacks.knowledge import KnowsWeights
from advkey.attacks.task import Attempts, Task
from advkey.errors import AdvkeyError
from advkey.search.aim import Aim
from advkey.search.balls import Ball, L2Ball

_PIXELS_AT_ONCE = 2048  # bounds the pixels × 256 distances
_LAST_RESORT = 1e9  # farther than any digest, yet nearer than a value out of reach


class Digests:
    """Encodings are N×C×(H·W)×block, in byte levels, so a search can treat them as images."""

    def __init__(self, knows: KnowsWeights, task: Task) -> None:
        self._task, self._members = task, knows.members()
        tables = [member.table for member in self._members if member.table is not None]
        if len(tables) < len(self._members):
            raise AdvkeyError(
                f"{task.name} perturbs the injection's digests, and this model has none. "
                "Use targeted-pgd or cw-l2."
            )
        self._table, self._networks = torch.cat(tables, 1), knows.networks()

    def attempts(self, run: Callable[[Aim, Tensor], Tensor]) -> Attempts:
        """`run(aim, clean)` turns an aim at the encodings of `clean` into images."""
        rule = self._networks.rule
        digest_size = self._table.shape[1] // len(self._members)  # members run one at a time
        size = max(1, self._networks.batch_size(self._task.images) // digest_size)

        def run_batch(clean: Tensor, targets: Tensor) -> Tensor:
            return run(Aim(self._logits, rule, self.encode(clean), targets), clean)

        return at_each_wrong_class(self._task, rule.classes, size, run_batch)

    def encode(self, images: Tensor) -> Tensor:
        return self._table[images.flatten(2).long()]

    def invert(
        self,
        encodings: Tensor,
        clean: Tensor,
        ball: Ball,
        *,
        forced: bool = False,
        priority: Tensor | None = None,
    ) -> Tensor:
        """Give each pixel the value within budget whose digests are nearest to its block.

        If `forced`, a pixel whose block has moved at all may not keep its value.

        An L2 budget goes to the largest changes first, and each one's size is subtracted from it
        (VI-D). With a `priority` it goes in that order, and what is left is the budget less the
        L2 distance so far (Algorithm 1).
        """
        blocks, origins = encodings.flatten(1, 2), clean.flatten(1)
        must_move = (encodings != self.encode(clean)).any(3).flatten(1) & forced
        values = origins.clone()
        pending = torch.ones_like(must_move)
        reach = torch.full(origins.shape, ball.radius + 1e-6, device=clean.device)
        power = 1 if priority is None else 2
        while pending.any():
            values[pending] = self._nearest(
                blocks[pending], origins[pending], reach[pending], must_move[pending]
            )
            if not isinstance(ball, L2Ball):
                break
            gaps = (values.double() - origins).abs()
            priority = gaps if priority is None else priority.flatten(1)
            pending, left = _unaffordable(gaps, priority, ball.radius + 1e-7, power)
            reach = left.floor().float().expand_as(origins)
        return values.view(clean.shape)

    def _nearest(self, blocks: Tensor, origins: Tensor, reach: Tensor, must_move: Tensor) -> Tensor:
        table, found = self._table.float(), torch.empty_like(origins)
        lengths, values = table.square().sum(1), torch.arange(256.0, device=table.device)
        for start in range(0, len(blocks), _PIXELS_AT_ONCE):
            part = slice(start, start + _PIXELS_AT_ONCE)
            distances = torch.addmm(lengths, blocks[part].float(), table.T, alpha=-2)
            gaps = (values - origins[part, None]).abs()
            distances.masked_fill_((gaps == 0) & must_move[part, None], _LAST_RESORT)
            found[part] = distances.masked_fill_(gaps > reach[part, None], torch.inf).argmin(1)
        return found

    def _logits(self, encodings: Tensor) -> Tensor:
        shares = zip(self._members, encodings.chunk(len(self._members), 3), strict=True)
        return torch.stack(
            [member.network(own.mT.reshape(-1, *member.input_shape)) for member, own in shares]
        )


def _unaffordable(
    gaps: Tensor, priority: Tensor, budget: float, power: int
) -> tuple[Tensor, Tensor]:
    """Pay in order until a pixel does not fit, where the sum spent is a norm of this power.

    Returns which pixels are too dear from there on, and what is left for each image.
    """
    order = priority.argsort(dim=1, descending=True, stable=True)
    costs = gaps.gather(1, order)
    left_before = budget - (costs.pow(power).cumsum(1) - costs.pow(power)).pow(1 / power)
    unpaid = (costs > left_before).cumsum(1) > 0
    left = left_before.masked_fill(~unpaid, 0).amax(1, keepdim=True)
    return torch.empty_like(unpaid).scatter_(1, order, unpaid) & (gaps > left), left
