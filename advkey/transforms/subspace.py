"""Taran's channel, W⁻¹ P W: a keyed operator P on an image's coefficients in a basis W."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from advkey.keys import KeyStream
from advkey.shape import Shape
from advkey.transforms.base import Transform

# What each operator that only scales coefficients does to one of them, on average over keys.
_EXPECTED_SCALE = {"flip": 0.0, "sample": 0.5, "zero": 0.0}


class SubspaceOperator(Transform):
    """Every operator is one reordering of the coefficients and one scaling of them."""

    down: Tensor  # the basis is separable: an orthonormal matrix for each axis
    across: Tensor
    order: Tensor | None
    mask: Tensor

    def __init__(
        self, stream: KeyStream, shape: Shape, basis: str, operator: str, region: str
    ) -> None:
        super().__init__(stream, shape)
        self.basis, self.operator, self.region = basis, operator, region
        channels, height, width = shape
        for name, size in (("down", height), ("across", width)):
            self.register_buffer(name, torch.from_numpy(_basis(basis, size, stream)).float())

        inside = np.flatnonzero(_region(region, height, width, stream))
        mask = np.ones(height * width, np.float32)
        order = None
        if operator == "flip":
            mask[inside] = stream.signs(len(inside))
        elif operator == "sample":
            mask[inside[stream.permutation(len(inside))[: len(inside) // 2]]] = 0
        elif operator == "zero":
            mask[inside] = 0
        else:
            order = torch.arange(height * width).repeat(channels if operator == "shuffle" else 1, 1)
            for plane in order.numpy():
                plane[inside] = inside[stream.permutation(len(inside))]
        self.register_buffer("order", order)
        self.register_buffer("mask", torch.from_numpy(mask).view(height, width))

    def forward(self, images: Tensor) -> Tensor:
        return self.synthesise(self.operate(self.analyse(images)))

    def analyse(self, images: Tensor) -> Tensor:
        return images if self.basis == "pixel" else self.down @ images @ self.across.T

    def synthesise(self, coefficients: Tensor) -> Tensor:
        return coefficients if self.basis == "pixel" else self.down.T @ coefficients @ self.across

    def operate(self, coefficients: Tensor) -> Tensor:
        return _reorder(coefficients, self.order) * self.mask

    def undo(self, coefficients: Tensor) -> Tensor:
        """Exactly reverse `operate`, but for coefficients that it set to zero."""
        inverse = None if self.order is None else self.order.argsort()
        return _reorder(coefficients * self.mask, inverse)

    def stand_in(self, output_shape: Shape) -> nn.Module:
        if self.basis == "projection" or self.order is not None:
            return super().stand_in(output_shape)
        return _LearntMask(self)


class _LearntMask(nn.Module):
    """The public basis around a mask that starts at its average over keys."""

    def __init__(self, scheme: SubspaceOperator) -> None:
        super().__init__()
        self.scheme = scheme
        hidden = scheme.region == "keyed"
        inside = _region("all" if hidden else scheme.region, *scheme.shape[1:], KeyStream(b""))
        self.register_buffer("inside", torch.from_numpy(inside))
        expected = 0.75 if hidden else _EXPECTED_SCALE[scheme.operator]
        self.mask = nn.Parameter(torch.full(inside.shape, expected))

    def forward(self, images: Tensor) -> Tensor:
        self.mask.data.clamp_(-1, 1)
        mask = torch.where(self.get_buffer("inside"), self.mask, 1)
        return self.scheme.synthesise(self.scheme.analyse(images) * mask)


def _reorder(coefficients: Tensor, order: Tensor | None) -> Tensor:
    if order is None:
        return coefficients
    flat = coefficients.flatten(2)
    return flat.gather(2, order.expand(flat.shape)).view(coefficients.shape)


def _basis(name: str, size: int, stream: KeyStream) -> NDArray[np.float64]:
    """An orthonormal matrix whose rows are the basis vectors."""
    if name == "pixel":
        return np.eye(size)
    if name == "dct":
        frequency, position = np.ogrid[:size, :size]
        cosines = np.cos(np.pi * frequency * (position + 0.5) / size)
        return np.asarray(cosines / np.linalg.norm(cosines, axis=1, keepdims=True))
    orthonormal, triangle = np.linalg.qr(stream.normal(size, size))
    # QR leaves the signs to the library; fixing them makes the basis depend on the key alone.
    return np.asarray(orthonormal * np.sign(np.diag(triangle)), order="C")


def _region(name: str, height: int, width: int, stream: KeyStream) -> NDArray[np.bool_]:
    """On an odd side, the low frequencies get the middle row or column."""
    middle, centre = (height + 1) // 2, (width + 1) // 2
    inside = np.zeros((height, width), bool)
    if name == "keyed":  # a band of a quadrant's size, anywhere but on the mean
        place = 1 + int(stream.uniform(1)[0] * ((middle + 1) * (centre + 1) - 1))
        top, left = divmod(place, centre + 1)
        inside[top : top + height - middle, left : left + width - centre] = True
    else:
        bands = {
            "all": np.s_[:, :],
            "v": np.s_[:middle, centre:],
            "h": np.s_[middle:, :centre],
            "d": np.s_[middle:, centre:],
        }
        inside[bands[name]] = True
    return inside
