"""What an attack is asked to do, and what it hands back."""

from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.search.balls import Ball

NO_TARGET = -1


@dataclass(frozen=True)
class Task:
    name: str  # the attack's, as the user gave it
    images: Tensor  # clean bytes, on the working device
    labels: Tensor
    ball: Ball
    quick: bool = False  # spend a fraction of the usual effort
    in_audit: bool = False  # other attacks follow this one


@dataclass(frozen=True)
class Attempts:
    """Byte images to submit. Whether they win is for the judge to say."""

    images: Tensor
    sources: Tensor  # for each, the index of its clean image in the task
    targets: Tensor

    @classmethod
    def one_each(cls, images: Tensor, targets: Tensor | None = None) -> "Attempts":
        sources = torch.arange(len(images), device=images.device)
        untargeted = torch.full_like(sources, NO_TARGET)
        return cls(images, sources, untargeted if targets is None else targets)
