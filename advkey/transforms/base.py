"""What every transform is, ours or a user's."""

from typing import Any

from torch import Tensor, nn

from advkey.errors import AdvkeyError
from advkey.keys import KeyStream
from advkey.plugins import resolve
from advkey.transforms import TRANSFORMS
from advkey.transforms.learnt_map import LearntMap

Shape = tuple[int, int, int]


class Transform(nn.Module):
    """Draw parameters from `stream` in `__init__`, keep them as buffers, and define `forward`.

    `forward` maps float32 N×C×H×W images on the 0–1 scale to the network's N×C'×H'×W' input.
    """

    def __init__(self, stream: KeyStream, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    def stand_in(self, output_shape: Shape) -> nn.Module:
        """A trainable guess at this transform that uses none of its secrets."""
        return LearntMap(self.shape, output_shape)


class Unchanged(Transform):
    def forward(self, images: Tensor) -> Tensor:
        return images


def build_transform(spec: dict[str, Any], subkey: bytes, shape: Shape) -> Transform:
    options = {name: value for name, value in spec.items() if name != "name"}
    kind = resolve("transform", spec["name"], TRANSFORMS)
    if not (isinstance(kind, type) and issubclass(kind, Transform)):
        raise AdvkeyError(f"'{spec['name']}' must be a subclass of advkey.Transform.")
    transform: Transform = kind(KeyStream(subkey), shape, **options)
    return transform.requires_grad_(False)
