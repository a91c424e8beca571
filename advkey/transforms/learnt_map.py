"""A smooth, trainable map that stands in for a transform of unknown form."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advkey.shape import Shape

_MOST_PIXELS_TO_MIX = 64 * 64  # the matrix that moves pixels about is this size squared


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
