"""A member's network: layers that see one pixel at a time, then an architecture."""

from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor, nn

from advkey.errors import AdvkeyError
from advkey.networks import NETWORKS, timm_zoo
from advkey.registry import is_timm, is_user_code
from advkey.shape import Shape

_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Normalise(nn.Module):
    def __init__(self, mean: tuple[float, ...] = (0.0,), std: tuple[float, ...] = (1.0,)) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(mean).view(-1, 1, 1))
        self.std = nn.Buffer(torch.tensor(std).view(-1, 1, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) / self.std


class Clip(Normalise):
    """Reads all values within `margin` of black alike, and of white, so that no change of that
    size to a black or white pixel reaches the network."""

    def __init__(self, margin: float, after: Normalise) -> None:
        super().__init__()
        self.margin, self.mean, self.std = margin, after.mean, after.std

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.clamp(self.margin, 1 - self.margin))


class Decoder(nn.Module):
    """Maps each digest to a few numbers. It need only ever run on a table's 256 rows."""

    def __init__(self, digest_size: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(digest_size, 512)
        self.output = nn.Linear(512, outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        digests = inputs.movedim(1, -1).unflatten(-1, (-1, self.hidden.in_features))
        decoded: Tensor = self.output(self._features(digests))
        return decoded.flatten(-2).movedim(-1, 1)

    @torch.no_grad()
    def fit(self, digests: Tensor, wanted: Tensor) -> None:
        """Solve for the weights that give `wanted`, and fix them."""
        features = self._features(digests).double()
        self.output.weight.copy_((torch.linalg.pinv(features) @ wanted.double()).T)
        self.output.bias.zero_()
        self.requires_grad_(False)

    def _features(self, digests: Tensor) -> Tensor:
        return torch.relu(self.hidden((digests - 0.5) * 12**0.5))  # unit variance


class Gain(nn.Module):
    """Scales the logits. The factor is 1, except in sharpened models of formats 1 and 2."""

    def __init__(self) -> None:
        super().__init__()
        self.factor = nn.Buffer(torch.ones(()))

    def forward(self, logits: Tensor) -> Tensor:
        return logits * self.factor


class Layout(nn.Module):
    def __init__(self, is_channels_last: bool) -> None:
        super().__init__()
        self.is_channels_last = is_channels_last

    def forward(self, features: Tensor) -> Tensor:
        if self.is_channels_last:
            return features.contiguous(memory_format=torch.channels_last)
        return features.contiguous()


class Network(nn.Module):
    """A built-in body begins with its first convolution. It runs faster in channels-last memory,
    as timm's do. Nothing is assumed of a user's, which may well call `view`."""

    def __init__(self, front: nn.Module, body: nn.Module, arch: str) -> None:
        super().__init__()
        self.is_built_in, is_channels_last = ":" not in arch, not is_user_code(arch)
        self.front, self.layout, self.body, self.gain = (
            front,
            Layout(is_channels_last),
            body,
            Gain(),
        )
        if is_channels_last:
            body.to(memory_format=torch.channels_last)

    def forward(self, transformed: Tensor) -> Tensor:
        logits: Tensor = self.gain(self.body(self.layout(self.front(transformed))))
        return logits


@dataclass(frozen=True)
class NetworkConfig:
    """What a model file records in order to rebuild its networks."""

    arch: str
    decoder: str | None  # for digests: "learnt" from the labels, or "fitted" to undo the table
    clip: float = 0.0  # the margin of a `Clip`

    def build(self, shape: Shape, outputs: int, digest_size: int | None) -> Network:
        """`shape` is that of the transform's output."""
        front: nn.Module = self._normaliser(shape[0])
        if digest_size and self.decoder:
            # Whitening takes no more channels than an image has.
            decoded = 2 if self.decoder == "learnt" and self.arch != "fast-residual" else 1
            front = Decoder(digest_size, decoded)
            shape = (shape[0] // digest_size * decoded, *shape[1:])
        elif digest_size:
            front = nn.Identity()
        elif self.clip:
            front = Clip(self.clip, self._normaliser(1))
        try:
            body = self._body(shape, outputs)
            with torch.no_grad():
                found = tuple(body.eval()(torch.zeros(2, *shape)).shape[1:])
        except (RuntimeError, AssertionError) as error:
            raise AdvkeyError(
                f"The network '{self.arch}' cannot take {'×'.join(map(str, shape))} input "
                f"({error}). Choose another --arch or --size."
            ) from error
        if found != (outputs,):
            raise AdvkeyError(f"The network '{self.arch}' must give {outputs} scores, not {found}.")
        return Network(front, body, self.arch)

    def fewest_weights(self, shape: Shape, outputs: int) -> int:
        """For images of this shape, counted without making any. A user's code is not run."""
        if is_user_code(self.arch):
            return 0
        try:
            with torch.device("meta"):
                return sum(weight.numel() for weight in self._body(shape, outputs).parameters())
        except RuntimeError, NotImplementedError:  # a network that sizes itself by tensors
            return 0

    def undone_table(self) -> Tensor:
        """The 256 rows that a fitted decoder gives: the values that no table would have given."""
        rows: Tensor = self._normaliser(1)(torch.arange(256).view(1, 256, 1) / 255)[0]
        return rows

    def _normaliser(self, channels: int) -> Normalise:
        if self.arch.startswith("fast-"):
            return Normalise((0.5,), (0.25,))
        if self.arch.startswith("taran-"):
            return Normalise((0.5,))
        if self.arch.startswith("lenet") or is_user_code(self.arch):
            return Normalise()
        mean, std = timm_zoo.normalisation(self.arch) if is_timm(self.arch) else _IMAGENET
        if channels == len(mean):
            return Normalise(mean, std)
        return Normalise((round(fmean(mean), 3),), (round(fmean(std), 3),))

    def _body(self, shape: Shape, outputs: int) -> nn.Module:
        body: nn.Module
        if self.arch in NETWORKS or is_user_code(self.arch):
            body = NETWORKS.load(self.arch)(shape, outputs)
        elif is_timm(self.arch):
            body = timm_zoo.for_images(self.arch, shape, outputs)
        else:
            from advkey.networks import zoo  # torchvision takes a second to import

            body = zoo.by_name(self.arch, shape, outputs)
        return body
