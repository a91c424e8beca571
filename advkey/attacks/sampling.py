"""Which test images are attacked. It depends on the data alone, so that models compare."""

import torch
from torch import Tensor

from advkey.keys import KeyStream
from advkey.store.manifest import digest_of

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over 0 to 1, however many are taken


def attack_order(labels: Tensor) -> Tensor:
    """Indices into the test split, of which any first n hold each class in its true proportion.

    A class's images are spaced evenly along the order. Its first comes at its own fraction of that
    spacing, so that classes too small for one image each still get their share between them.
    """
    shuffled = torch.from_numpy(KeyStream(b"advkey/samples").permutation(len(labels)))
    place = torch.empty(len(labels), dtype=torch.float64)
    classes, counts = labels.unique(return_counts=True)
    for rank, at in enumerate(counts.argsort(descending=True, stable=True).tolist()):
        count, offset = int(counts[at]), (0.5 + rank * _GOLDEN) % 1
        spaced = (torch.arange(count, dtype=torch.float64) + offset) / count
        place[labels[shuffled] == classes[at]] = spaced
    return shuffled[place.argsort(stable=True)]


def describe(samples: Tensor) -> dict[str, int | str]:
    """How many images these are, and a digest by which reports tell one choice from another."""
    distinct = samples.unique().tolist()
    return {"samples": len(distinct), "selection": digest_of(distinct)[:12]}
