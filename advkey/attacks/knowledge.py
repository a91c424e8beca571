"""What an attack is handed at each level. It has no way to reach anything else.

Models are behind functions because training them is slow, and most attacks need only one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.errors import AdvkeyError
from advkey.models.ensemble import Ensemble
from advkey.models.member import Member

Lazy = Callable[[], Ensemble]
_VALUES_AT_ONCE = 2**22


class Oracle:
    """The victim's decisions, counted for each attacked image and cut off at `limit`."""

    def __init__(self, predict: Callable[[Tensor], Tensor], images: Tensor, limit: int) -> None:
        self._predict = predict
        self.limit = limit
        self.spent = torch.zeros(len(images), dtype=torch.int64, device=images.device)

    @property
    def remaining(self) -> Tensor:
        return self.limit - self.spent

    def ask(self, images: Tensor, owners: Tensor) -> Tensor:
        """A class or REJECTED for each byte image, at the price of a query each.

        Args:
            images: uint8, N×C×H×W.
            owners: For each, the index of the attacked image that is charged for it.
        """
        self.spent += owners.bincount(minlength=len(self.spent))
        if images.dtype != torch.uint8 or (self.spent > self.limit).any():
            raise AdvkeyError("An attack asked about floats, or went past its query budget.")
        return self._predict(images)


@dataclass(frozen=True)
class Knowledge:
    """`nothing`: the training data and the architecture."""

    train_images: Tensor  # on the CPU; the test images, if the data has no others
    train_labels: Tensor
    classes: int
    shadow: Lazy  # an undefended network that the attacker has trained

    def proxy(self) -> Ensemble:
        """The attacker's best model of the victim, which is a `Differentiable`."""
        return self.shadow()


@dataclass(frozen=True)
class KnowsScheme(Knowledge):
    surrogates: Lazy  # the same defense, trained under the attacker's own key

    def proxy(self) -> Ensemble:
        return self.surrogates()


@dataclass(frozen=True)
class KnowsQueries(KnowsScheme):
    oracle: Oracle


@dataclass(frozen=True)
class KnowsWeights(KnowsQueries):
    networks: Lazy  # the victim's networks, codes and rule, behind the attacker's own key
    members: Callable[[], list[Member]]  # the same as they were trained, taking whole digests
    surrogate_transforms: Lazy  # the same, behind transforms learnt through those networks
    code_shadows: Lazy  # networks with no transform that the attacker trained on the same codes

    def proxy(self) -> Ensemble:
        return self.surrogate_transforms()


@dataclass(frozen=True)
class KnowsKey(KnowsWeights):
    """Here `networks` and `members` have the true transforms."""

    victim: Lazy  # the same again, with a learnt gradient wherever a transform hides its own

    def proxy(self) -> Ensemble:
        return self.victim()


def nearest_training_images(
    knows: Knowledge, images: Tensor, wanted: Tensor, count: int, pool_values: int
) -> Tensor:
    """Indices for each image, nearest in L2 first, from a random pool of that many pixel values.

    `wanted` is a mask of images × classes. Images of any other class come last.
    """
    flat = images.flatten(1).float()
    pool = torch.randperm(len(knows.train_images))
    is_useless = ~wanted.any(0).cpu()[knows.train_labels[pool]]
    pool = pool[is_useless.argsort(stable=True)][: count_within(pool_values, images)]
    gaps = flat.new_empty(len(flat), 0)
    nearest = gaps.long()
    for chunk in pool.split(count_within(_VALUES_AT_ONCE, images)):
        others = knows.train_images[chunk].to(flat.device).flatten(1).float()
        unwanted = ~wanted[:, knows.train_labels[chunk].to(flat.device)]
        gaps = torch.cat([gaps, torch.cdist(flat, others).masked_fill_(unwanted, math.inf)], 1)
        nearest = torch.cat([nearest, chunk.to(flat.device).expand(len(flat), -1)], 1)
        gaps, order = gaps.topk(min(count, gaps.shape[1]), largest=False)
        nearest = nearest.gather(1, order)
    return nearest


def count_within(values: int, images: Tensor) -> int:
    """How many such images hold that many values. Tiny ones still cost a row of distances each."""
    return max(1, values // max(2048, math.prod(images.shape[1:])))
