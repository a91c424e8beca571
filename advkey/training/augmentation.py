"""Random changes to a batch of byte images. They come before the keyed transform."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


def mirror(images: Tensor) -> Tensor:
    """Shift by whole pixels and flip left to right, for pictures that have no handedness."""
    count, _, height, width = images.shape
    reach = max(1, min(height, width) // 16)

    def shifted(size: int) -> Tensor:
        offsets = torch.randint(-reach, reach + 1, (count, 1), device=images.device)
        return (torch.arange(size, device=images.device) + offsets).clamp(0, size - 1)

    rows, columns = shifted(height), shifted(width)
    columns = torch.where(_spread(images, 1) > 0, columns, columns.flip(1))
    images = images.gather(2, rows[:, None, :, None].expand(images.shape))
    return images.gather(3, columns[:, None, None, :].expand(images.shape))


def warp(images: Tensor) -> Tensor:
    """Turn, scale, shear and shift a little. Colour images also change their exposure."""
    linear = torch.eye(2, device=images.device) * (1 + 0.08 * _spread(images, 1, 1))
    turn = torch.tensor([[0.0, -1.0], [1.0, 0.0]], device=images.device) * _spread(images, 1, 1)
    linear = linear + 0.15 * turn + 0.08 * _spread(images, 2, 2)
    affine = torch.cat([linear, 0.12 * _spread(images, 2, 1)], 2)
    grid = F.affine_grid(affine, list(images.shape), align_corners=False)
    warped = F.grid_sample(images.float(), grid, padding_mode="border", align_corners=False)
    if images.shape[1] == 3:
        warped *= (0.5 * _spread(images, 1, 1, 1)).exp()
    return warped.round_().clamp_(0, 255).to(torch.uint8)


def trivial(images: Tensor) -> Tensor:
    """TrivialAugment Wide: one operation at one random strength for each image."""
    from torchvision.transforms import TrivialAugmentWide

    augment = TrivialAugmentWide()
    return torch.stack([augment(image) for image in images])


def _spread(images: Tensor, *shape: int) -> Tensor:
    """Uniform numbers between -1 and 1, of `shape` for each image."""
    return torch.rand(len(images), *shape, device=images.device) * 2 - 1


AUGMENTATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda images: images,
    "mirror": mirror,
    "warp": warp,
    "trivial": trivial,
}
