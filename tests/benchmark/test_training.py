"""Training beside the loop that one would write from Zhu's paper in plain PyTorch."""

import itertools
import os
import time
from functools import partial

import torch
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import TrivialAugmentWide

import advkey
from advkey.models.rules import DistanceRule
from advkey.networks.papers import lenet
from advkey.store.artifact import Artifact

BATCH = 50


class Augmented(Dataset):
    def __init__(self, images, labels):
        self.images, self.labels, self.augment = images, labels, TrivialAugmentWide()

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.augment(self.images[index]), self.labels[index]


class PlainLoop:
    def __init__(self, encoded, device, workers):
        artifact = Artifact.open(encoded)
        self.data = Artifact.open(artifact.input_path("dataset")).tensors()
        self.table = artifact.tensors()["table.0"].to(device) / 255
        self.codes = artifact.tensors()["codebook.0"].to(device).float()
        self.network = lenet((32, 28, 28), 5).to(device, memory_format=torch.channels_last)
        self.optimiser = torch.optim.Adam(self.network.parameters(), 5e-4, fused=True)
        train = Augmented(self.data["train.images"], self.data["train.labels"])
        forked = "fork" if workers else None  # the quickest start, and nothing is pickled
        loader = DataLoader(train, BATCH, True, num_workers=workers, multiprocessing_context=forked)
        self.batches = itertools.chain.from_iterable(itertools.repeat(loader))

    def digests(self, images):
        return functional.embedding(images[:, 0].to(self.table.device).int(), self.table)

    def train(self, steps):
        for images, labels in itertools.islice(self.batches, steps):
            digests = self.digests(images)
            logits = self.network(digests.add(torch.randn_like(digests), alpha=0.1).movedim(3, 1))
            self.optimiser.zero_grad()
            functional.binary_cross_entropy_with_logits(logits, self.codes[labels]).backward()
            self.optimiser.step()

    @torch.no_grad()
    def decide(self):
        parts = self.data["val.images"].split(100)
        logits = torch.cat([self.network(self.digests(part).movedim(3, 1)) for part in parts])
        return DistanceRule(self.codes[None], 0, "first").decide(logits[None])

    def score(self, answers):
        return (answers.cpu() == self.data["val.labels"]).float().mean().item()


def best_workers(encoded, device):
    def seconds(workers):
        (loop := PlainLoop(encoded, device, workers)).train(5)
        started = time.perf_counter()
        loop.train(40)
        return time.perf_counter() - started

    return min({0, 1, os.cpu_count() // 2, os.cpu_count()}, key=seconds)


def test_the_papers_schedule(race, source, device, command):
    """One LeNet on Zhu's schedule. Ours includes validating and saving it."""
    encoded, steps = advkey.encode_dataset(source, members=1), 1100
    loop = PlainLoop(encoded, device, workers := best_workers(encoded, device))
    train = partial(
        advkey.train, encoded, schedule="paper", arch="lenet", steps=steps, device=device
    )
    train(steps=1)  # neither side is timed on its imports
    peers = {f"plain loop, {workers} workers": partial(loop.train, steps)}
    race(f"{steps} steps", partial(train, force=True), peers, steps * BATCH, "images", rounds=1)

    ours = advkey.load(train()).ensemble.decide(loop.data["val.images"])
    scores = [loop.score(decision.nearest) for decision in (ours, loop.decide())]
    started = time.perf_counter()
    options = ["--schedule=paper", "--arch=lenet", "--steps", steps, "--device", device]
    command("train", encoded, *options, "--force")
    print(f"\nThrough the command line: {time.perf_counter() - started:.1f} s.")
    print(f"The nearest code is right for {scores[0]:.1%} (ours) and {scores[1]:.1%} (the loop).")
    assert scores[0] > scores[1] - 0.05
