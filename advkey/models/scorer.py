"""A trained member rearranged for speed, in the one form that inference and attacks share."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from advkey import kernels
from advkey.models.member import Member
from advkey.networks.surgery import first_convolution, fuse_batch_norms
from advkey.transforms.injection import look_up, to_bytes

_TREND_WIDTH = 20 / 255
_COMMON = 0.05


@dataclass(frozen=True)
class Scorer:
    """byte → row → `stem` → `trunk`. Without a table, a byte's row is its value on 0–1."""

    rows: Tensor
    stem: nn.Module
    trunk: Callable[[Tensor], Tensor]
    has_table: bool
    # As `trunk`, but with only the scores that judge its own answer and, if given, a target.
    partial_trunk: Callable[..., Tensor] | None = None

    @classmethod
    def of(cls, member: Member) -> Scorer:
        network = copy.deepcopy(member.network).eval().requires_grad_(False)
        fuse_batch_norms(network)
        trunk = nn.Sequential(network.layout, network.body, network.gain)
        with torch.no_grad():
            rows = member.rows()
        if rows is None:
            return cls.on_values(
                trunk.insert(0, network.front), member.codebook.device, member.transform
            )
        stem: nn.Module = nn.Identity()
        if network.is_built_in:
            path, stem = first_convolution(network.body)
            network.body.set_submodule(path, nn.Identity())
        return cls(rows, stem, trunk, has_table=True)

    @classmethod
    def on_values(
        cls, trunk: Callable[[Tensor], Tensor], device: torch.device, stem: nn.Module | None = None
    ) -> Scorer:
        """With no table: `stem` and `trunk` take images on the 0–1 scale."""
        values = torch.arange(256, device=device)[:, None] / 255
        return cls(values, nn.Identity() if stem is None else stem, trunk, has_table=False)

    def __call__(self, images: Tensor) -> Tensor:
        """Logits for byte images."""
        if self._folded is None:
            return self.from_encoding(self.encode(images))
        stem: Any = self.stem
        first = kernels.folded_conv(images, self._folded, stem.bias, stem.stride, stem.padding)
        return self.trunk(first)

    def towards(self, targets: Tensor | None) -> Scorer:
        if self.partial_trunk is None:
            return self
        return replace(self, trunk=partial(self.partial_trunk, targets=targets))

    def encode(self, images: Tensor) -> Tensor:
        return look_up(self.rows, images) if self.has_table else images / 255

    def from_encoding(self, encoding: Tensor) -> Tensor:
        """Logits, differentiable in the rows that the bytes stand for."""
        return self.trunk(self.stem(encoding))

    def relaxed(self, inputs: Tensor) -> Tensor:
        """Logits for floats on the 0–1 scale. A table has no gradient, so its trend stands in."""
        if not self.has_table:
            return self.from_encoding(inputs)
        images = to_bytes(inputs)
        nudge = (inputs - inputs.detach()).repeat_interleave(self.rows.shape[1], 1)
        return self.from_encoding(self.encode(images) + look_up(self._trend[1], images) * nudge)

    def smoothed(self, images: Tensor) -> Scorer:
        """Keep only what members under other keys share with it.

        That is the table's trend, and the rows of values so common in `images`, such as a black
        background, that every member learns them by heart.
        """
        if not self.has_table:
            return self
        counts = images.flatten().bincount(minlength=256).to(self.rows.device)
        is_common = counts > _COMMON * images.numel()
        return replace(self, rows=torch.where(is_common[:, None], self.rows, self._trend[0]))

    @cached_property
    def _trend(self) -> tuple[Tensor, Tensor]:
        """The level and slope of a straight line fitted to the rows around each value."""
        values = torch.arange(256, device=self.rows.device) / 255
        offsets = values - values[:, None]
        weights = (-0.5 * (offsets / _TREND_WIDTH).square()).softmax(1)
        centre = (weights * offsets).sum(1, keepdim=True)
        leverage = weights * (offsets - centre)
        slope = leverage @ self.rows / (leverage * offsets).sum(1, keepdim=True)
        return weights @ self.rows - slope * centre, slope

    @cached_property
    def _folded(self) -> Tensor | None:
        if self.has_table and isinstance(self.stem, nn.Conv2d) and self.rows.is_cpu:
            return kernels.fold(self.rows, self.stem.weight)
        return None
