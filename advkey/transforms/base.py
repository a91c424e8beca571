"""What every transform is, ours or a user's, and the general form of a guess at one."""

import math
from collections.abc import Mapping
from contextlib import suppress

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advkey.errors import AdvkeyError
from advkey.keys import KeyStream
from advkey.parameters import Parameter, parameters_of
from advkey.registry import build
from advkey.schema import Setting
from advkey.shape import Shape
from advkey.transforms import TRANSFORMS

_MOST_PIXELS_TO_MIX = 64 * 64  # the matrix that moves pixels about is this size squared
_NUDGE = 8 / 255
_MOST_RELATIVE_ERROR = 0.3


class LearntMap(nn.Module):
    """Starts close to the identity. Can move pixels anywhere, then change them locally."""

    def __init__(self, shape: Shape, output_shape: Shape) -> None:
        super().__init__()
        channels, height, width = shape
        outputs, self.size = output_shape[0], output_shape[1:]
        pixels = height * width
        mixes = pixels <= _MOST_PIXELS_TO_MIX
        self.mixing = nn.Parameter(torch.zeros(pixels, pixels)) if mixes else None
        self.colour = nn.Parameter(torch.eye(channels)[torch.arange(outputs) % channels])
        last = nn.Conv2d(16, outputs, 3, padding=1)
        nn.init.zeros_(last.weight)
        self.local = nn.Sequential(nn.Conv2d(channels, 16, 3, padding=1), nn.SiLU(), last)

    def forward(self, images: Tensor) -> Tensor:
        if self.mixing is not None:
            # Scaled so that a step which suits the other parameters suits this matrix too.
            moved = images.flatten(2) @ self.mixing / len(self.mixing) ** 0.5
            images = images + moved.view(images.shape)
        mapped: Tensor = F.conv2d(images, self.colour[..., None, None]) + self.local(images)
        if mapped.shape[2:] != self.size:
            mapped = F.interpolate(mapped, self.size, mode="bilinear")
        return mapped


class Transform(nn.Module):
    """Draw parameters from `stream` in `__init__`, keep them as buffers, and define `forward`.

    `forward` maps float32 N×C×H×W images on the 0–1 scale to the network's N×C'×H'×W' input.
    Any further keywords of `__init__` are parameters for `--set`.

    Args:
        stream: The source of every secret.
        shape: The channels, height and width of one image.
    """

    def __init__(self, stream: KeyStream, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    def stand_in(self, output_shape: Shape) -> nn.Module:
        """A trainable guess at this transform that uses none of its secrets.

        Args:
            output_shape: That of this transform's result for one image.
        """
        return LearntMap(self.shape, output_shape)


class Unchanged(Transform):
    def forward(self, images: Tensor) -> Tensor:
        return images


class _OnCpu(Transform):
    def __init__(self, own: Transform) -> None:
        super().__init__(KeyStream(b""), own.shape)
        self._own = (own.cpu(),)  # not a submodule, so that nothing moves it

    def forward(self, images: Tensor) -> Tensor:
        output: Tensor = self._own[0](images.cpu())
        return output.to(images.device)

    def stand_in(self, output_shape: Shape) -> nn.Module:
        return self._own[0].stand_in(output_shape)


def transform_on(transform: Transform, device: torch.device) -> Transform:
    """One that takes images on `device`, even if it can run only on a CPU, as through numpy."""
    if device.type == "cpu":
        return transform
    with suppress(TypeError, RuntimeError):
        if not transform.to(device)(torch.zeros(1, *transform.shape, device=device)).is_cpu:
            return transform
    return _OnCpu(transform)


def is_built_in(transform: Transform) -> bool:
    return type(transform).__module__.startswith("advkey.") and not isinstance(transform, _OnCpu)


def transform_class(name: str) -> type[Transform]:
    kind = TRANSFORMS.load(name)
    if not (isinstance(kind, type) and issubclass(kind, Transform)):
        raise AdvkeyError(f"'{name}' must be a subclass of advkey.Transform.")
    return kind


def transform_parameters(name: str) -> dict[str, Parameter]:
    """Those that `--set` can change. The injection and the subspaces have options of their own."""
    return (
        {} if name in ("injection", "subspace") else parameters_of(transform_class(name), after=2)
    )


def build_transform(
    spec: Mapping[str, Setting], secret: bytes | KeyStream, shape: Shape
) -> Transform:
    """The transform that `spec` describes, drawn from a sub-key or from its stream."""
    transform_class(str(spec["name"]))
    stream = secret if isinstance(secret, KeyStream) else KeyStream(secret)
    transform: Transform = build(TRANSFORMS, spec, stream, shape)
    return transform.float().requires_grad_(False)


def check_contract(spec: Mapping[str, Setting], subkey: bytes, shape: Shape) -> None:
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
