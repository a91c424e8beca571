"""Keyed noise beside torch's own, and beside the prediction that it is for."""

from functools import partial

import torch

import advkey
from advkey.manifests.dataset import DatasetFile
from advkey.models.batches import batch_size
from advkey.models.noise import NoisyCopies
from advkey.store.artifact import Artifact

DRAWS, SIGMA = 64, 0.4


def batches(images):
    """The rows, and the copies of each, that `predict` gives the network at once."""
    size = batch_size(images, torch.device("cpu"))
    count = min(DRAWS, size)
    for first in range(0, len(images), size // count):
        rows = range(first, min(len(images), first + size // count))
        yield from ((rows, min(count, left)) for left in range(DRAWS, 0, -count))


def keyed_noise(images):
    copies = NoisyCopies(images, bytes(32), SIGMA)
    for rows, count in batches(images):
        copies.take(rows, count)


def torchs_noise(images):
    inputs = (images / 255)[:, None]
    for rows, count in batches(images):
        noise = torch.randn(len(rows), count, *images.shape[1:])
        torch.add(inputs[rows.start : rows.stop], noise, alpha=SIGMA, out=noise)


def test_noise(race):
    """From images to their noisy copies."""
    for shape in [(1, 1, 28, 28), (256, 1, 28, 28), (64, 3, 32, 32), (1, 3, 224, 224)]:
        images = torch.randint(256, shape, dtype=torch.uint8)
        peers = {"torch.randn and an add": partial(torchs_noise, images)}
        ours = partial(keyed_noise, images)
        race("×".join(map(str, shape)), ours, peers, len(images), "images", seconds=0.5)


def test_share_of_predict(race, source):
    """All 64 draws of noise, beside the whole of `predict`, which may stop sooner."""
    path = advkey.train(advkey.encode_dataset(source, defense="smoothed"), steps=200)
    model = advkey.load(path, device="cpu")
    test = DatasetFile.open(Artifact.open(path).input_path("dataset")).tensors()["test.images"]
    for images in (test[:1], test[:256]):
        ours, whole = partial(keyed_noise, images), partial(model.predict, images.numpy())
        race(f"{len(images)} images", ours, {"predict": whole}, len(images), "images", seconds=1)
