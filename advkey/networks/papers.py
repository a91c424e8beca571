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


def lenet_wide(shape: Shape, outputs: int) -> nn.Module:
    """Caffe's LeNet: 20 and 50 filters, and 500 units. Pooling before the ReLU is less work."""
    channels, height, width = shape
    # Images too small for two unpadded convolutions are padded.
    padding = 0 if min(height, width) >= 16 else 2
    height, width = (((side + 2 * padding - 4) // 2 + 2 * padding - 4) // 2 for side in shape[1:])
    return nn.Sequential(
        *(nn.Conv2d(channels, 20, 5, padding=padding), nn.MaxPool2d(2), nn.ReLU(inplace=True)),
        *(nn.Conv2d(20, 50, 5, padding=padding), nn.MaxPool2d(2), nn.ReLU(inplace=True)),
        *(nn.Flatten(), nn.Linear(50 * height * width, 500), nn.ReLU(inplace=True)),
        nn.Linear(500, outputs),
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
