"""The papers' small networks."""

from torch import nn

from advkey.shape import Shape


def lenet(shape: Shape, outputs: int) -> nn.Module:
    channels, height, width = shape
    features = 16 * ((height // 2 - 4) // 2) * ((width // 2 - 4) // 2)
    return nn.Sequential(
        *(nn.Conv2d(channels, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(features, 120), nn.ReLU()),
        *(nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, outputs)),
    )


def taran_small(shape: Shape, outputs: int) -> nn.Module:
    return _taran(shape, outputs, filters=32, units=200, dropout=0.5)


def taran_large(shape: Shape, outputs: int) -> nn.Module:
    return _taran(shape, outputs, filters=64, units=256, dropout=0.0)


def _taran(shape: Shape, outputs: int, filters: int, units: int, dropout: float) -> nn.Module:
    channels, height, width = shape
    layers: list[nn.Module] = []
    for stage in (filters, 2 * filters):
        layers += [nn.Conv2d(channels, stage, 3), nn.ReLU()]
        layers += [nn.Conv2d(stage, stage, 3), nn.ReLU(), nn.MaxPool2d(2)]
        channels, height, width = stage, (height - 4) // 2, (width - 4) // 2
    layers += [nn.Flatten(), nn.Linear(channels * height * width, units), nn.ReLU()]
    layers += [nn.Dropout(dropout), nn.Linear(units, units), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(units, outputs))
