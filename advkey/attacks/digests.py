"""Zhu's white-box attacks, which work on raw digests and then find a way back to an image.

A pixel's block is its digests under every member, end to end. So one image answers to the whole
ensemble: the nearest value is the one with the least squared distance summed over the members.
"""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from advkey.attacks.base import Candidates, GradientAttack, at_each_wrong_class
from advkey.attacks.carlini_wagner import carlini_wagner, from_angles, hinged_lead, to_angles
from advkey.attacks.constraints import Constraint, L2Ball, constraint_for
from advkey.attacks.knowledge import Knowledge, KnowsWeights
from advkey.attacks.objective import Objective
from advkey.attacks.pgd import targeted_pgd
from advkey.devices import at_once
from advkey.errors import AdvkeyError
from advkey.threat import ThreatModel
from advkey.transforms.injection import to_bytes

_PIXELS_AT_ONCE = 2048  # bounds the pixels × 256 distances
_LAST_RESORT = 1e9  # farther than any digest, yet nearer than a value out of reach


class Digests:
    """Encodings are N×C×(H·W)×block, in byte levels, so a search can treat them as images."""

    def __init__(self, knowledge: Knowledge) -> None:
        assert isinstance(knowledge, KnowsWeights)
        self._members = knowledge.members()
        tables = [member.table for member in self._members if member.table is not None]
        if not tables or len(tables) < len(self._members):
            raise AdvkeyError(
                "This attack perturbs the injection's digests, and this model has none. "
                "Use targeted-pgd or cw-l2."
            )
        self._table, self._networks = torch.cat(tables, 1), knowledge.networks()

    def candidates(
        self, images: Tensor, labels: Tensor, run: Callable[[Objective, Tensor], Tensor]
    ) -> Candidates:
        """`run(objective, clean)` turns an objective on the encodings of `clean` into images."""
        rule = self._networks.rule
        digest_size = self._table.shape[1] // len(self._members)  # members run one at a time
        # A GPU's batches already allow for the digests, but not for a search's copies of them.
        size = max(1, self._networks.batch_size(images) // (digest_size if images.is_cpu else 8))

        def run_batch(clean: Tensor, targets: Tensor) -> Tensor:
            return run(Objective(self._logits, rule, self.encode(clean), targets), clean)

        return at_each_wrong_class(images, labels, rule.classes, size, run_batch)

    def encode(self, images: Tensor) -> Tensor:
        return self._table[images.flatten(2).long()]

    def invert(
        self,
        encodings: Tensor,
        clean: Tensor,
        ball: Constraint,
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
        for start in range(0, len(blocks), size := at_once(_PIXELS_AT_ONCE, table.device)):
            part = slice(start, start + size)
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


class EncodedPgd(GradientAttack):
    """Zhu VI-D: PGD on the digests as if they were the input, then mapped back."""

    forced: ClassVar = False

    def __call__(
        self, knowledge: Knowledge, threat: ThreatModel, images: Tensor, labels: Tensor
    ) -> Candidates:
        digests, ball = Digests(knowledge), constraint_for(threat, images.shape[1:])
        return digests.candidates(images, labels, partial(self.images, digests, ball))

    def images(
        self, digests: Digests, ball: Constraint, objective: Objective, clean: Tensor
    ) -> Tensor:
        return digests.invert(self.search(objective, ball), clean, ball, forced=self.forced)

    def search(self, objective: Objective, ball: Constraint) -> Tensor:
        return targeted_pgd(objective, ball, self.steps)


class EncodedCarliniWagner(EncodedPgd):
    """Zhu VI-D: Carlini and Wagner's attack on the digests, then mapped back."""

    def search(self, objective: Objective, ball: Constraint) -> Tensor:
        return carlini_wagner(objective, ball, self.steps, tanh=True, zhu=True)


class ForcedPgd(EncodedPgd):
    """Zhu's Table X: as encoded-pgd, but a pixel whose digest moved must change."""

    forced = True


class ForcedCarliniWagner(EncodedCarliniWagner):
    """Zhu's Table X: as encoded-cw, but a pixel whose digest moved must change."""

    forced = True


class Algorithm1Pgd(EncodedPgd):
    """Zhu's Algorithm 1 (VII-C): go back to a real image after every step of PGD.

    A step is the bare gradient, as printed there. It seldom reaches another value's digest, which
    is why the attack is weak.
    """

    def images(
        self, digests: Digests, ball: Constraint, objective: Objective, clean: Tensor
    ) -> Tensor:
        # Line 29 adds N(0, 1) on the 0–1 scale. Only the first mapping brings it within budget.
        images = to_bytes(clean / 255 + torch.randn(clean.shape, device=clean.device))
        for _ in range(self.steps):
            previous, before = images, digests.encode(images)
            after = self.step(objective, before)
            images = digests.invert(after, clean, ball, priority=(after - before).norm(dim=3))
            if torch.equal(images, previous):  # every later step would be this one again
                break
        return images

    def step(self, objective: Objective, encodings: Tensor) -> Tensor:
        return encodings + 255 * objective.gradient(objective.rule.log_likelihood, encodings)[0]


class Algorithm1CarliniWagner(Algorithm1Pgd):
    """Zhu's Algorithm 1 with Carlini and Wagner's step."""

    def step(self, objective: Objective, encodings: Tensor) -> Tensor:
        direction, _ = objective.gradient(partial(hinged_lead, objective.rule), encodings)
        return from_angles(to_angles(encodings) + direction)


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
