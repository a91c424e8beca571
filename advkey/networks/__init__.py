"""Architectures. Each is a function from an input shape and an output count to a module."""

from advkey.registry import Registry

NETWORKS = Registry(
    "network",
    {
        "fast-small": "advkey.networks.fast:small",
        "fast-residual": "advkey.networks.fast:residual",
        "fast-strided": "advkey.networks.fast:strided",
        "fast-smooth": "advkey.networks.fast:smooth",
        "fast-wide": "advkey.networks.fast:wide",
        "lenet": "advkey.networks.papers:lenet",
        "lenet-wide": "advkey.networks.papers:lenet_wide",
        "zhu-resnet50": "advkey.networks.zoo:zhu_resnet50",
        "zhu-vgg19": "advkey.networks.zoo:zhu_vgg19",
        "taran-small": "advkey.networks.papers:taran_small",
        "taran-large": "advkey.networks.papers:taran_large",
    },
)
