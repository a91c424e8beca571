"""The quickest way to run a member while it trains."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from shutil import which

import torch
from torch import Tensor

from advkey.defenses.member import Member
from advkey.training.folded import can_fold, folded_logits

Forward = Callable[[Tensor, float], Tensor]  # (byte images, noise) → logits

_STEPS_THAT_REPAY_COMPILING = 5000


def fastest_forward(member: Member, steps: int) -> Forward:
    if can_fold(member):
        return partial(folded_logits, member)
    has_compilers = member.codebook.is_cuda and find_spec("triton") and which("gcc")
    if has_compilers and member.network.is_built_in and steps >= _STEPS_THAT_REPAY_COMPILING:
        return compiled(member, mode="reduce-overhead")  # replays a CUDA graph
    return member


def compiled(member: Member, **options: str) -> Forward:
    """Only the body: the transform leaves torch, and the attack in a step runs in another mode."""
    body = torch.compile(member.network.body, dynamic=False, **options)  # type: ignore[call-overload]

    def forward(images: Tensor, noise: float) -> Tensor:
        logits: Tensor = member.network.gain(body(member.features(images, noise)))
        return logits

    return forward
