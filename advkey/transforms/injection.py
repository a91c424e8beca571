"""Zhu's pseudorandom injection: every byte becomes its keyed digest."""

import hashlib
import hmac

import torch
from torch import Tensor

from advkey import kernels
from advkey.keys import KeyStream
from advkey.shape import Shape
from advkey.transforms.base import Transform


class Injection(Transform):
    """A byte has 256 values, so the whole function is `table`: a row of digest bytes for each."""

    table: Tensor

    def __init__(self, stream: KeyStream, shape: Shape, hash: str) -> None:
        super().__init__(stream, shape)
        algorithm = hash.removeprefix("hmac-")
        values = [bytes([value]) for value in range(256)]
        if hash.startswith("hmac-"):
            key = stream.bytes(32)
            digests = [hmac.digest(key, value, algorithm) for value in values]
        else:
            key = stream.bytes(hashlib.new(algorithm).digest_size // 2)  # the paper's key lengths
            digests = [hashlib.new(algorithm, key + value).digest() for value in values]
        table = torch.frombuffer(bytearray(b"".join(digests)), dtype=torch.uint8)
        self.register_buffer("table", table.view(256, -1))

    def forward(self, images: Tensor) -> Tensor:
        return look_up(self.table / 255, to_bytes(images))


def to_bytes(images: Tensor) -> Tensor:
    """The nearest byte images to floats on the 0–1 scale."""
    return (images.detach() * 255).round().clamp(0, 255).to(torch.uint8)


def look_up(rows: Tensor, images: Tensor) -> Tensor:
    """Replace each index by its row: N×C×H×W → N×(C·k)×H×W, in channels-last memory."""
    pixels = images.permute(0, 2, 3, 1)
    if images.dtype != torch.uint8 or (rows.requires_grad and torch.is_grad_enabled()):
        found = rows.index_select(0, pixels.flatten().long()).view(*pixels.shape, -1)
    else:
        found = kernels.expand(pixels.contiguous(), rows)
    return found.flatten(3).permute(0, 3, 1, 2)
