"""One member of an ensemble: keyed transform → network → a score for each bit or class."""

import math

import torch
from torch import Tensor, nn

from advkey.devices import exact_float32
from advkey.errors import AdvkeyError
from advkey.networks.network import Network, NetworkConfig
from advkey.shape import Shape
from advkey.transforms.base import Transform, transform_on
from advkey.transforms.injection import Injection, look_up

_NOISY_COPIES = 32


class Member(nn.Module):
    def __init__(self, transform: Transform, config: NetworkConfig, codebook: Tensor) -> None:
        super().__init__()
        self.transform, self.config = transform, config
        self.codebook = nn.Buffer(codebook)  # classes × outputs; the identity for one-hot labels
        channels, height, width = transform(torch.zeros(1, *transform.shape)).shape[1:]
        self.input_shape: Shape = (channels, height, width)
        digest_size = None if self.table is None else self.table.shape[1]
        self.network: Network = config.build(self.input_shape, codebook.shape[1], digest_size)

    def move_to(self, device: torch.device) -> Member:
        self.transform = transform_on(self.transform, device)
        return self.to(device)

    def likeliest(self, logits: Tensor) -> Tensor:
        """The class whose code fits each row best."""
        return (logits @ (2 * self.codebook.float() - 1).T).argmax(1)

    @property
    def table(self) -> Tensor | None:
        """The injection's 256 digests, or None for any other transform."""
        return self.transform.table if isinstance(self.transform, Injection) else None

    def rows(self) -> Tensor | None:
        """The table after the network's per-pixel layers, which is far less work than pixels.

        A clip is a table too, so that an attack sees what each value does, and no flat gradient.
        """
        table = self.table
        if table is None and self.config.clip:
            table = torch.arange(256, device=self.codebook.device)[:, None]
        return None if table is None else self._through_front(table / 255)

    def features(self, images: Tensor, noise: float = 0.0) -> Tensor:
        """Byte images as the network's body sees them; `noise` is added after the transform."""
        if not noise and (rows := self.rows()) is not None:
            features = look_up(rows, images)
        elif self.table is not None and self.config.decoder:
            # Each value takes one of a few fresh noisy copies of its digest, at random. It meets
            # the full noise, and the decoder runs on those copies instead of on every pixel.
            copies = (self.table / 255).repeat(_NOISY_COPIES, 1)
            rows = self._through_front(copies.add(torch.randn_like(copies), alpha=noise))
            choices = torch.randint(_NOISY_COPIES, images.shape, device=images.device)
            features = look_up(rows, choices.mul_(256).add_(images))
        else:
            with torch.autocast(images.device.type, enabled=False):
                transformed = self.transform(images / 255)
            if noise:
                transformed = transformed.add(torch.randn_like(transformed), alpha=noise)
            features = self.network.front(transformed)
        laid_out: Tensor = self.network.layout(features)
        return laid_out

    def _through_front(self, rows: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, enabled=False):
            column: Tensor = self.network.front(rows.T[None, :, :, None])
        return column[0, :, :, 0].T.contiguous()

    @torch.no_grad()
    def canary(self) -> Tensor:
        """Its scores on one fixed image, which tell whether a user's code has changed its ways."""
        with exact_float32(device := self.codebook.device):
            return self.forward(canary_image(self.transform.shape).to(device)).cpu()

    def gives(self, canary: Tensor) -> bool:
        return torch.allclose(self.canary(), canary, 1e-2, 1e-2)

    def require_repeatable(self) -> None:
        """Refuse a network that is random at prediction time. One draw would flatter it."""
        first = self.canary()
        if first.isfinite().all() and not all(self.gives(first) for _ in range(3)):
            raise AdvkeyError(
                f"'{self.config.arch}' gives different scores for one image in eval() mode. "
                "Draw random numbers only in training, or train it yourself and use import-model."
            )

    @torch.no_grad()
    def require_batch_independent(self) -> None:
        """A proof about one image says nothing if others in its batch can change its votes."""
        image = canary_image(self.transform.shape).to(self.codebook.device)
        with exact_float32(image.device):
            others = image, image * 0, ~image
            beside = [self.forward(torch.cat([image, other]))[0] for other in others]
        if beside[0].isfinite().all() and not all(
            beside[0].allclose(b, 1e-4, 1e-5) for b in beside
        ):
            raise AdvkeyError(
                f"The scores of '{self.config.arch}' for an image depend on the rest of its batch. "
                "Look for batch norm without running statistics."
            )

    def forward(self, images: Tensor, noise: float = 0.0) -> Tensor:
        logits: Tensor = self.network.gain(self.network.body(self.features(images, noise)))
        return logits


def canary_image(shape: Shape) -> Tensor:
    return (torch.arange(math.prod(shape)) * 37 % 256).to(torch.uint8).view(1, *shape)
