"""What every transform is, ours or a user's."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from advkey.errors import AdvkeyError
from advkey.keys import KeyStream
from advkey.plugins import building, resolve
from advkey.shape import Shape
from advkey.transforms import TRANSFORMS
from advkey.transforms.learnt_map import LearntMap

_NUDGE = 8 / 255
_MOST_RELATIVE_ERROR = 0.3


class Transform(nn.Module):
    """Draw parameters from `stream` in `__init__`, keep them as buffers, and define `forward`.

    `forward` maps float32 N×C×H×W images on the 0–1 scale to the network's N×C'×H'×W' input.
    """

    def __init__(self, stream: KeyStream, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    def stand_in(self, output_shape: Shape) -> nn.Module:
        """A trainable guess at this transform that uses none of its secrets."""
        return LearntMap(self.shape, output_shape)


class Unchanged(Transform):
    def forward(self, images: Tensor) -> Tensor:
        return images


def build_transform(spec: dict[str, Any], subkey: bytes, shape: Shape) -> Transform:
    options = {name: value for name, value in spec.items() if name != "name"}
    kind = resolve("transform", spec["name"], TRANSFORMS)
    if not (isinstance(kind, type) and issubclass(kind, Transform)):
        raise AdvkeyError(f"'{spec['name']}' must be a subclass of advkey.Transform.")
    with building("transform", spec):
        transform: Transform = kind(KeyStream(subkey), shape, **options)
    return transform.float().requires_grad_(False)


def check_contract(spec: dict[str, Any], subkey: bytes, shape: Shape) -> None:
    """A transform is rebuilt from its key at every load, so the key must be all that decides it."""
    images = torch.linspace(0, 1, 2 * math.prod(shape)).view(2, *shape)
    first, second = (build_transform(spec, subkey, shape)(images.clone()) for _ in range(2))
    is_batch = isinstance(first, Tensor) and first.ndim == 4 and len(first) == len(images)
    if not (is_batch and first.dtype == torch.float32 and first.isfinite().all()):
        raise AdvkeyError(f"'{spec['name']}' must return a finite float32 N×C×H×W tensor.")
    if not torch.equal(first, second):
        raise AdvkeyError(
            f"'{spec['name']}' gives different results under one key. "
            "Draw everything random from `stream`, in `__init__`."
        )


def has_faithful_gradient(transform: nn.Module, images: Tensor) -> bool:
    """Does the gradient foretell what a step of a few byte levels really does?"""
    step = (images + _NUDGE * torch.randn_like(images).sign()).clamp(0, 1) - images
    change = transform(images + step) - transform(images)
    try:
        (gradient,) = torch.autograd.grad(transform(images.requires_grad_()), images, change)
    except RuntimeError:  # it leaves torch, or uses an operation that has no derivative
        return False
    foretold, real = (gradient * step).sum((1, 2, 3)), change.square().sum((1, 2, 3))
    return bool((foretold - real).abs().sum() < _MOST_RELATIVE_ERROR * real.sum())
