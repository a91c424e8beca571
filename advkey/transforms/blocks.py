"""AprilPyone and Kiya's block-wise transforms (2021): one keyed change, made to every block."""

from typing import Annotated

import torch
import torch.nn.functional as F
from annotated_types import Gt
from torch import Tensor, nn

from advkey.errors import AdvkeyError
from advkey.keys import KeyStream
from advkey.shape import Shape
from advkey.transforms.base import Transform
from advkey.transforms.injection import to_bytes

_CIPHER_VALUES = 1000  # their format-preserving cipher maps three digits to three digits


class _Blockwise(Transform):
    """A block's values, over all of its channels, are one vector."""

    def __init__(self, stream: KeyStream, shape: Shape, block: Annotated[int, Gt(0)] = 4) -> None:
        super().__init__(stream, shape)
        if block < 1 or shape[1] % block or shape[2] % block:
            raise AdvkeyError(
                f"Blocks of {block} pixels do not tile {shape[1]}×{shape[2]} images. "
                "Choose another size with --set block=N, or resize the images with --size."
            )
        self.block = block
        self.draw(stream, shape[0] * block**2)

    def draw(self, stream: KeyStream, length: int) -> None:
        raise NotImplementedError

    def change(self, vectors: Tensor) -> Tensor:
        """N × length × rows × columns of blocks."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        return F.pixel_shuffle(self.change(F.pixel_unshuffle(images, self.block)), self.block)


class BlockShuffle(_Blockwise):
    def draw(self, stream: KeyStream, length: int) -> None:
        self.order = nn.Buffer(torch.from_numpy(stream.permutation(length)))

    def change(self, vectors: Tensor) -> Tensor:
        return vectors.index_select(1, self.order)


class BlockFlip(_Blockwise):
    """Negative/positive flipping: about half of the positions become their negatives."""

    def draw(self, stream: KeyStream, length: int) -> None:
        self.mask = nn.Buffer(torch.from_numpy(stream.signs(length, 1, 1) < 0))

    def change(self, vectors: Tensor) -> Tensor:
        return torch.where(self.mask, 1 - vectors, vectors)


class BlockSubstitute(BlockFlip):
    """About half of the positions are enciphered. A keyed permutation stands for their FFX."""

    def draw(self, stream: KeyStream, length: int) -> None:
        super().draw(stream, length)
        self.cipher = nn.Buffer(torch.from_numpy(stream.permutation(_CIPHER_VALUES)[:256]))

    def change(self, vectors: Tensor) -> Tensor:
        values = to_bytes(vectors).long()
        return torch.where(self.mask, self.cipher[values], values) / (_CIPHER_VALUES - 1)
