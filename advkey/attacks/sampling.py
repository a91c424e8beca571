"""Which test images are attacked. It depends on the data alone, so that models compare."""

import torch
from torch import Tensor

from advkey.keys import KeyStream
from advkey.store.manifest import digest_of


def attack_order(labels: Tensor) -> Tensor:
    """Indices into the test split, ordered so that any first n are stratified by class."""
    shuffled = torch.from_numpy(KeyStream(b"advkey/samples").permutation(len(labels)))
    place = torch.empty(len(labels), dtype=torch.float64)
    for label in labels.unique():
        members = labels[shuffled] == label
        count = int(members.sum())
        place[members] = torch.arange(count, dtype=torch.float64) / count
    return shuffled[place.argsort(stable=True)]


def describe(samples: Tensor) -> dict[str, int | str]:
    """How many images these are, and a digest by which reports tell one choice from another."""
    distinct = samples.unique().tolist()
    return {"samples": len(distinct), "selection": digest_of(distinct)[:12]}
