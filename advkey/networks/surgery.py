"""Edits to a network that leave what it computes unchanged."""

from itertools import pairwise

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval


def first_convolution(network: nn.Module) -> tuple[str, nn.Conv2d]:
    return next((p, layer) for p, layer in network.named_modules() if isinstance(layer, nn.Conv2d))


def fuse_batch_norms(network: nn.Module) -> None:
    """Merge each batch norm into the convolution just before it. For inference only."""
    for block in [module for module in network.modules() if type(module) is nn.Sequential]:
        for place, (before, after) in enumerate(pairwise(list(block))):
            if isinstance(before, nn.Conv2d) and type(after) is nn.BatchNorm2d:
                block[place], block[place + 1] = fuse_conv_bn_eval(before, after), nn.Identity()
