"""Which test images are attacked. It depends on the data alone, so that models compare."""

from typing import NamedTuple

import torch
from torch import Tensor

from advkey.errors import AdvkeyError
from advkey.keys import KeyStream
from advkey.manifests.dataset import dataset_of
from advkey.manifests.model import ModelFile
from advkey.store.artifact import StrPath
from advkey.store.manifest import digest_of
from advkey.store.workspace import Workspace

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over 0 to 1, however many are taken


def audit_order(labels: Tensor) -> Tensor:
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


def describe(samples: Tensor) -> tuple[int, str]:
    """How many images these are, and a digest by which reports tell one choice from another."""
    distinct = samples.unique().tolist()
    return len(distinct), digest_of(distinct)[:12]


class AuditImages(NamedTuple):
    images: Tensor
    labels: Tensor
    samples: Tensor


def audit_images(
    model: StrPath, samples: int = 1000, *, data: StrPath | None = None
) -> AuditImages:
    """The test images that `attack` uses, in its order. They need no key, and run no code.

    Args:
        model: The model's file.
        samples: How many, or all that there are if that is fewer.
        data: The dataset file, if it has moved.

    Returns:
        Their `images` (uint8, N×C×H×W), their `labels`, and as `samples`, their indices in the
        test split, which `evaluate` needs for images that were attacked elsewhere.
    """
    if samples < 1:
        raise AdvkeyError("samples must be at least 1.")
    tensors = dataset_of(ModelFile.open(model), Workspace(), data).tensors()
    chosen = audit_order(tensors["test.labels"])[:samples]
    return AuditImages(tensors["test.images"][chosen], tensors["test.labels"][chosen], chosen)
