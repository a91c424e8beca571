"""What an attack is handed at each level. It has no way to reach anything else.

Models are behind functions because training them is slow, and most attacks need only one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.defenses.ensemble import Ensemble
from advkey.defenses.member import Member

Lazy = Callable[[], Ensemble]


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
        """A class or REJECTED for each byte image, charged to the task image `owners` names."""
        self.spent += owners.bincount(minlength=len(self.spent))
        if images.dtype != torch.uint8 or (self.spent > self.limit).any():
            raise RuntimeError("An attack asked about floats, or went past its query budget.")
        return self._predict(images)


@dataclass(frozen=True)
class Knowledge:
    """`nothing`: the training data and the architecture."""

    train_images: Tensor  # on the CPU
    train_labels: Tensor
    classes: int
    shadow: Lazy  # an undefended network that the attacker has trained

    def proxy(self) -> Ensemble:
        """The attacker's best differentiable model of the victim."""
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
    stand_ins: Lazy  # the same, behind transforms learnt through those networks
    code_shadows: Lazy  # networks with no transform that the attacker trained on the same codes

    def proxy(self) -> Ensemble:
        return self.stand_ins()


@dataclass(frozen=True)
class KnowsKey(KnowsWeights):
    """Here `networks` and `members` have the true transforms."""

    victim: Lazy  # the same again, with a learnt gradient wherever a transform hides its own

    def proxy(self) -> Ensemble:
        return self.victim()
