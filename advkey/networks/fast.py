"""Our networks, shaped to reach a given accuracy in the least time."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advkey.shape import Shape


def small(shape: Shape, outputs: int) -> nn.Module:
    """For small greyscale images."""
    channels, height, width = shape
    places = -(-(height // 2) // 4) * -(-(width // 2) // 4)
    return nn.Sequential(
        *_finished(_Halving(channels, 32, kernel_size=6, stride=2, padding=2, bias=False)),
        *_layer(32, 64, stride=2),
        *_layer(64, 64),
        *_layer(64, 96, stride=2),
        nn.Flatten(),
        nn.Linear(96 * places, outputs),
    )


def strided(shape: Shape, outputs: int) -> nn.Module:
    """For adversarial training, which needs many weights and passes over each image several
    times: strides keep the passes cheap, and a dense layer holds the weights."""
    channels, height, width = shape
    first = 16 if channels == 1 else 32
    layers = _finished(_Halving(channels, first, kernel_size=6, stride=2, padding=2, bias=False))
    layers += [*_layer(first, 48, stride=2), *_layer(48, 96, stride=2)]
    height, width = -(-(height // 2) // 4), -(-(width // 2) // 4)
    while max(height, width) > 4:
        layers += _layer(96, 96, stride=2)
        height, width = -(-height // 2), -(-width // 2)
    return nn.Sequential(
        *layers,
        nn.Flatten(),
        nn.Linear(96 * height * width, 256, bias=False),
        nn.BatchNorm1d(256, momentum=0.2),
        nn.ReLU(inplace=True),
        nn.Linear(256, outputs),
    )


def smooth(shape: Shape, outputs: int, grey_filters: int = 32) -> nn.Module:
    """For adversarial training, which gains from width, and from SiLU's smooth gradient. Each
    stage halves the image and adds a residual layer."""
    channels, height, width = shape
    is_small = channels == 1 and max(height, width) <= 48
    first = _Halving(channels, grey_filters if is_small else 64, 6, stride=2, padding=2, bias=False)
    layers, height, width = _finished(first, activation=nn.SiLU), height // 2, width // 2
    while max(height, width) > 24:
        layers += _layer(64, 64, stride=2, activation=nn.SiLU)
        height, width = -(-height // 2), -(-width // 2)
    for filters in (first.out_channels, 2 * first.out_channels):
        layers.append(_Residual(*_layer(filters, filters, activation=nn.SiLU)))
        layers += _layer(filters, 2 * filters, stride=2, activation=nn.SiLU)
        height, width = -(-height // 2), -(-width // 2)
    if is_small:  # where a stroke lies matters, so nothing is pooled
        layers += [nn.Flatten(), nn.Linear(2 * filters * height * width, 256, bias=False)]
        layers += [nn.BatchNorm1d(256, momentum=0.2), nn.SiLU()]
    else:
        layers += [_Residual(*_layer(256, 256, activation=nn.SiLU))]
        layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(256, outputs))


def wide(shape: Shape, outputs: int) -> nn.Module:
    """`smooth`, with as many filters for small grey images as for others."""
    return smooth(shape, outputs, grey_filters=64)


def residual(shape: Shape, outputs: int) -> nn.Module:
    """For colour or larger images: a stem that leaves about 32×32 places, then three stages."""
    channels, side = shape[0], max(shape[1:])
    if side <= 48 and channels <= 3:
        width = 8 * channels
        stem = [Whitening(channels, width, kernel_size=2, padding=1), nn.ReLU(inplace=True)]
    else:
        width, stride = 48, max(1, round(side / 48))
        stem = _layer(channels, width, kernel=stride + 2 + (stride + 1) % 2, stride=stride)
    return nn.Sequential(
        *stem,
        *_layer(width, 64, pool=True),
        *_layer(64, 64),
        *_layer(64, 128, pool=True),
        _Residual(*_layer(128, 128), *_layer(128, 128)),
        *_layer(128, 256, pool=True),
        *_layer(256, 256),
        nn.AdaptiveMaxPool2d(1),
        nn.Flatten(),
        nn.Linear(256, outputs),
    )


class Whitening(nn.Conv2d):
    """A fixed first layer that decorrelates patches, which saves about half of the epochs."""

    @torch.no_grad()
    def fit(self, inputs: Tensor) -> None:
        patches = F.unfold(inputs.float(), self.kernel_size).transpose(1, 2).flatten(0, 1)
        variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
        filters = directions.T / (variances[:, None].clamp(min=0) + 5e-4).sqrt()
        # Both signs, so that the ReLU after it loses nothing.
        self.weight.copy_(torch.cat([filters, -filters]).view(self.weight.shape))
        self.requires_grad_(False)


class _Halving(nn.Conv2d):
    """A convolution of stride 2, run at stride 1 on 2×2 blocks where its input needs a gradient:
    with so few input channels, that gradient is five times faster on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not input.requires_grad or input.shape[2] % 2 or input.shape[3] % 2:
            return super().forward(input)
        return F.conv2d(_blocks(input), _blocks(self.weight), self.bias, padding=1)


def _blocks(planes: Tensor) -> Tensor:
    """N×C×H×W → N×4C×H/2×W/2, in channels-last memory."""
    rows: Tensor = planes.movedim(1, -1).flatten(2).unflatten(2, (planes.shape[3] // 2, -1))
    rows = rows.unflatten(1, (-1, 2))
    return rows.transpose(2, 3).flatten(3).movedim(-1, 1)


class _Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.branch = nn.Sequential(*layers)

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.branch(features)
        return features + change


def _layer(
    inputs: int,
    outputs: int,
    kernel: int = 3,
    stride: int = 1,
    pool: bool = False,
    activation: type[nn.ReLU | nn.SiLU] = nn.ReLU,
) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return _finished(convolution, pool, activation)


def _finished(
    convolution: nn.Conv2d, pool: bool = False, activation: type[nn.ReLU | nn.SiLU] = nn.ReLU
) -> list[nn.Module]:
    norm = nn.BatchNorm2d(convolution.out_channels, momentum=0.2)
    # In place, SiLU would have to copy its input for the gradient.
    activate = activation(inplace=activation is nn.ReLU)
    return [convolution, *([nn.MaxPool2d(2)] if pool else []), norm, activate]
