"""Real images near the attacked ones. Where a defense rejects noise, these are accepted."""

import math

import torch
from torch import Tensor

from advkey.attacks.knowledge import Knowledge

_VALUES_AT_ONCE = 2**22


def nearest_training_images(
    knows: Knowledge, images: Tensor, wanted: Tensor, count: int, pool_values: int
) -> Tensor:
    """Indices for each image, nearest in L2 first, from a random pool of that many pixel values.

    `wanted` is a mask of images × classes. Images of any other class come last.
    """
    flat = images.flatten(1).float()
    pool = torch.randperm(len(knows.train_images))
    is_useless = ~wanted.any(0).cpu()[knows.train_labels[pool]]
    pool = pool[is_useless.argsort(stable=True)][: count_within(pool_values, images)]
    gaps = flat.new_empty(len(flat), 0)
    nearest = gaps.long()
    for chunk in pool.split(count_within(_VALUES_AT_ONCE, images)):
        others = knows.train_images[chunk].to(flat.device).flatten(1).float()
        unwanted = ~wanted[:, knows.train_labels[chunk].to(flat.device)]
        gaps = torch.cat([gaps, torch.cdist(flat, others).masked_fill_(unwanted, math.inf)], 1)
        nearest = torch.cat([nearest, chunk.to(flat.device).expand(len(flat), -1)], 1)
        gaps, order = gaps.topk(min(count, gaps.shape[1]), largest=False)
        nearest = nearest.gather(1, order)
    return nearest


def count_within(values: int, images: Tensor) -> int:
    """How many such images hold that many values. Tiny ones still cost a row of distances each."""
    return max(1, values // max(2048, math.prod(images.shape[1:])))
