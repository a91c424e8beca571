"""Changes that images meet in ordinary use. A detector that rejects these cannot be deployed."""

import io
from collections.abc import Callable
from hashlib import sha256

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
    """Each byte moves by up to 2 levels, drawn from the image so as to be the same in any batch."""
    streams = (KeyStream(sha256(image.numpy().tobytes()).digest()) for image in images)
    draws = np.frombuffer(b"".join(s.bytes(images[0].numel()) for s in streams), np.uint8)
    levels = torch.from_numpy(draws % (2 * _LEVELS + 1)).view(images.shape)
    return _shifted(images, levels.short() - _LEVELS)


CORRUPTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "harmless:jpeg": _resaved,
    "harmless:brighter": lambda images: _shifted(images, _LEVELS),
    "harmless:darker": lambda images: _shifted(images, -_LEVELS),
    "harmless:noise": _noisy,
}
