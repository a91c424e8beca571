"""Changes that images meet in ordinary use. A detector that rejects these cannot be deployed."""

import io
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from advkey.data.images import prepare, to_picture
from advkey.keys import KeyStream

_JPEG_QUALITY = 90
_LEVELS = 2


def _resaved(images: Tensor) -> Tensor:
    def resave(image: Tensor) -> Tensor:
        file = io.BytesIO()
        to_picture(image.numpy()).save(file, "JPEG", quality=_JPEG_QUALITY)
        channels, height, width = image.shape
        return torch.tensor(prepare(file.getvalue(), (channels, height, width)))

    return torch.stack([resave(image) for image in images])


def _shifted(images: Tensor, levels: Tensor | int) -> Tensor:
    return (images.short() + levels).clamp(0, 255).to(torch.uint8)


def _noisy(images: Tensor) -> Tensor:
    """Each byte moves by up to 2 levels, the same way in every run."""
    draws = np.frombuffer(KeyStream(b"advkey/noise").bytes(images.numel()), np.uint8)
    levels = torch.from_numpy(draws % (2 * _LEVELS + 1)).view(images.shape)
    return _shifted(images, levels.short() - _LEVELS)


HARMLESS: dict[str, Callable[[Tensor], Tensor]] = {
    "harmless:jpeg": _resaved,
    "harmless:brighter": lambda images: _shifted(images, _LEVELS),
    "harmless:darker": lambda images: _shifted(images, -_LEVELS),
    "harmless:noise": _noisy,
}
