"""Random changes to a batch of byte images. They come before the keyed transform."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from advkey.training.trivial_augment import trivial

_SHIFT_SHARE = 0.072  # 2 pixels at 28×28 and at 32×32
_LEAST_CROP = 0.55  # of each side


def mirror(images: Tensor, share: float = _SHIFT_SHARE) -> Tensor:
    """Shift, and flip left to right: for pictures that have no handedness."""
    return _shifted(_flipped(images), share)


def mirror_and_erase(images: Tensor) -> Tensor:
    """Shift further, and grey out a patch a quarter as wide: for runs long enough to overfit."""

    def near_patch(size: int) -> Tensor:
        offsets = torch.linspace(-1, 1, size, device=images.device) - _spread(images, 1, 1)
        return offsets.abs() < 0.25

    patch = near_patch(images.shape[2])[..., None] & near_patch(images.shape[3])[:, :, None]
    return mirror(images, 1 / 10).masked_fill_(patch, 120)


def crop(images: Tensor) -> Tensor:
    """A random resized crop: for a large network on few photos."""
    sides = 1 - (1 - _LEAST_CROP) * _spread(images, 2).abs()
    places = (1 - sides) * _spread(images, 2)
    return _to_bytes(_resampled(images, torch.cat([sides.diag_embed(), places[..., None]], 2)))


def warp(images: Tensor) -> Tensor:
    """Distort half of a shuffled batch. The rest is only shifted, and so keeps its exact bytes."""
    half = len(images) // 2
    return torch.cat([_shifted(images[:half], _SHIFT_SHARE), _distorted(images[half:])])


def _flipped(images: Tensor) -> Tensor:
    return torch.where(_spread(images, 1, 1, 1) > 0, images, images.flip(3))


def _shifted(images: Tensor, share: float) -> Tensor:
    """By whole pixels, up to `share` of the shorter side, repeating the edge."""
    count, _, height, width = images.shape
    reach = max(1, int(min(height, width) * share))

    def places(size: int) -> Tensor:
        offsets = torch.randint(-reach, reach + 1, (count, 1), device=images.device)
        return (torch.arange(size, device=images.device) + offsets).clamp(0, size - 1)

    images = images.gather(2, places(height)[:, None, :, None].expand(images.shape))
    return images.gather(3, places(width)[:, None, None, :].expand(images.shape))


def _distorted(images: Tensor) -> Tensor:
    """Turn, scale, shear and shift a little. Colour images also change their exposure."""
    linear = torch.eye(2, device=images.device) * (1 + 0.08 * _spread(images, 1, 1))
    turn = torch.tensor([[0.0, -1.0], [1.0, 0.0]], device=images.device) * _spread(images, 1, 1)
    linear = linear + 0.15 * turn + 0.08 * _spread(images, 2, 2)
    warped = _resampled(images, torch.cat([linear, 0.12 * _spread(images, 2, 1)], 2))
    if images.shape[1] == 3:
        warped *= (0.5 * _spread(images, 1, 1, 1)).exp()
    return _to_bytes(warped)


def _resampled(images: Tensor, affine: Tensor) -> Tensor:
    grid = F.affine_grid(affine, list(images.shape), align_corners=False)
    return F.grid_sample(images.float(), grid, padding_mode="border", align_corners=False)


def _to_bytes(levels: Tensor) -> Tensor:
    return levels.round_().clamp_(0, 255).to(torch.uint8)


def _spread(images: Tensor, *shape: int) -> Tensor:
    """Uniform numbers between -1 and 1, of `shape` for each image."""
    return torch.rand(len(images), *shape, device=images.device) * 2 - 1


AUGMENTATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda images: images,
    "shift": lambda images: _shifted(images, _SHIFT_SHARE),
    "nudge": lambda images: _shifted(images, 0),  # by one pixel
    "mirror": mirror,
    "mirror-and-nudge": lambda images: mirror(images, 0),
    "mirror-and-erase": mirror_and_erase,
    "crop": crop,
    "mirror-and-crop": lambda images: crop(_flipped(images)),
    "warp": warp,
    "trivial": trivial,
}
