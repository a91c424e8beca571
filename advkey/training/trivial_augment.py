"""TrivialAugment Wide (Müller and Hutter, 2021) as torchvision defines it, a batch at a time."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

OPERATIONS = (
    *("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"),
    *("Brightness", "Color", "Contrast", "Sharpness"),
    *("Posterize", "Solarize", "AutoContrast", "Equalize", "Identity"),
)
_STRENGTHS = 31


def trivial(images: Tensor) -> Tensor:
    """One operation at one random strength for each image."""
    operations = torch.randint(len(OPERATIONS), (len(images),))
    strengths = torch.randint(_STRENGTHS, operations.shape) / (_STRENGTHS - 1)
    return apply(images, operations, strengths * (2 * torch.randint(2, operations.shape) - 1))


def apply(images: Tensor, operations: Tensor, strengths: Tensor) -> Tensor:
    """`operations` index OPERATIONS, and `strengths` run from -1 to 1. Both stay on the CPU."""
    order = operations.argsort(stable=True)
    counts = operations.bincount(minlength=len(OPERATIONS)).tolist()
    counts[:5] = [sum(counts[:5])]  # one call moves the pixels for all five
    groups = images.index_select(0, order.to(images.device)).split(counts)
    amounts = strengths[order].split(counts)
    changed = [_moved(groups[0], operations[order[: counts[0]]].tolist(), amounts[0].tolist())]
    for name, group, amount in zip(OPERATIONS[5:], groups[1:], amounts[1:], strict=True):
        if len(group):
            changed.append(_recoloured(name, group, amount.view(-1, 1, 1, 1).to(images.device)))
    return torch.cat(changed).index_select(0, order.argsort().to(images.device))


def _moved(images: Tensor, operations: list[int], strengths: list[float]) -> Tensor:
    if not operations:
        return images
    height, width = images.shape[2:]
    rows = [_source(*each, height, width) for each in zip(operations, strengths, strict=True)]
    sides = torch.tensor([width / 2, height / 2, 1])
    affine = (torch.tensor(rows).view(-1, 2, 3) * sides / sides[:2, None]).to(images.device)
    grid = F.affine_grid(affine, list(images.shape), align_corners=False)
    return F.grid_sample(images.float(), grid, "nearest", align_corners=False).to(torch.uint8)


def _source(operation: int, strength: float, height: int, width: int) -> tuple[float, ...]:
    """The affine map to where each pixel comes from, in pixels from the centre."""
    shear, shift, angle = 0.99 * strength, int(32 * strength), math.radians(135 * strength)
    return (
        (1, shear, shear * height / 2, 0, 1, 0),
        (1, 0, 0, shear, 1, shear * width / 2),
        (1, 0, -shift, 0, 1, 0),
        (1, 0, 0, 0, 1, -shift),
        (math.cos(angle), -math.sin(angle), 0, math.sin(angle), math.cos(angle), 0),
    )[operation]


def _recoloured(name: str, images: Tensor, strengths: Tensor) -> Tensor:
    from torchvision.transforms.v2 import functional as vision

    def away_from(plain: Tensor | float) -> Tensor:
        return (images + 0.99 * strengths * (images.float() - plain)).clamp_(0, 255).to(torch.uint8)

    changed: Tensor = images
    if name == "Brightness":
        changed = away_from(0)
    elif name == "Color" and images.shape[1] == 3:
        changed = away_from(vision.rgb_to_grayscale(images))
    elif name == "Contrast":
        changed = away_from(vision.rgb_to_grayscale(images).float().mean((1, 2, 3), keepdim=True))
    elif name == "Sharpness":
        changed = away_from(vision.adjust_sharpness(images, 0))
    elif name == "Posterize":
        dropped = (6 * strengths.abs()).round().to(torch.uint8)
        changed = images >> dropped << dropped
    elif name == "Solarize":
        changed = torch.where(images >= 255 * (1 - strengths.abs()), 255 - images, images)
    elif name == "AutoContrast":
        changed = vision.autocontrast(images)
    elif name == "Equalize":
        changed = vision.equalize(images)
    return changed
