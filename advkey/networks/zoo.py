"""torchvision's convolutional classifiers, with a first layer that fits our input."""

from typing import Any

from torch import nn
from torchvision import models

from advkey.errors import require_known
from advkey.networks import NETWORKS
from advkey.networks.surgery import first_convolution
from advkey.shape import Shape

_TRANSFORMERS = ("vit_", "swin_", "maxvit_")
_SMALL_SIDE = 64


def by_name(name: str, shape: Shape, outputs: int) -> nn.Module:
    names = [known for known in models.list_models(models) if not known.startswith(_TRANSFORMERS)]
    require_known("network", name, [*NETWORKS, *names])
    # Training with auxiliary heads would return several outputs.
    has_side_heads = name in ("googlenet", "inception_v3")
    options = {"aux_logits": False, "init_weights": True} if has_side_heads else {}
    network: nn.Module = models.get_model(name, num_classes=outputs, **options)
    path, old = first_convolution(network)
    if old.in_channels != shape[0]:
        geometry: Any = (old.kernel_size, old.stride, old.padding)
        new = nn.Conv2d(shape[0], old.out_channels, *geometry)
        new.bias = old.bias
        network.set_submodule(path, new)
    return network


def zhu_resnet50(shape: Shape, outputs: int) -> Any:
    network = by_name("resnet50", shape, outputs)
    if max(shape[1:]) <= _SMALL_SIDE:  # ImageNet's stem would shrink 32×32 to 8×8 at once
        network.conv1 = nn.Conv2d(shape[0], 64, 3, padding=1, bias=False)
        network.maxpool = nn.Identity()
    return network


def zhu_vgg19(shape: Shape, outputs: int) -> Any:
    network = by_name("vgg19_bn", shape, outputs)
    if max(shape[1:]) <= _SMALL_SIDE:  # at most 2×2 features are left for the dense layers
        network.avgpool = nn.AdaptiveAvgPool2d(1)
        network.classifier = nn.Linear(512, outputs)
    return network
