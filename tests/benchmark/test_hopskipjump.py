"""Our HopSkipJump beside ART's and foolbox's, on one network with the same starts on offer."""

import gzip
import math
from importlib.resources import files

import pytest
import torch
from torch import Tensor, nn

from advkey.attacks import hopskipjump
from advkey.attacks.judge import wrong_and_accepted
from advkey.attacks.knowledge import KnowsQueries, Oracle
from advkey.attacks.task import Task
from advkey.defenses.ensemble import Ensemble
from advkey.defenses.rules import SumRule
from advkey.defenses.scorer import Scorer
from advkey.search.balls import ball_for
from advkey.search.budget import Budget

SHAPE = (1, 28, 28)
CLASSES = 10
IMAGES = 16
PEER_ROUNDS = 10  # about 2,500 queries an image; the peers take no budget, so ours is set by theirs


def digits(count: int) -> Tensor:
    packed = (files("advkey.data") / "sample/train-images-idx3-ubyte.gz").read_bytes()
    pixels = torch.frombuffer(bytearray(gzip.decompress(packed)), dtype=torch.uint8, offset=16)
    return pixels.view(-1, *SHAPE)[:count]


class CountingLeNet(nn.Module):
    """Untrained, with its logits standardised on `images` so that every class occurs."""

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
            *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, CLASSES)),
            nn.BatchNorm1d(CLASSES, momentum=1),
        )
        self.seen = 0
        self.requires_grad_(False).to(memory_format=torch.channels_last)
        self(images / 255)
        self.eval()

    def forward(self, inputs: Tensor) -> Tensor:
        self.seen += len(inputs)
        return self.layers(inputs.float())  # ART can hand over float64


def test_hopskipjump(race):
    """HopSkipJump in L2 against LeNet."""
    foolbox = pytest.importorskip("foolbox")
    from art.attacks.evasion import HopSkipJump
    from art.estimators.classification import PyTorchClassifier

    torch.manual_seed(0)
    everything = digits(1000)
    network = CountingLeNet(everything)
    scorer = Scorer(torch.arange(256)[:, None] / 255, nn.Identity(), network, has_table=False)
    victim = Ensemble([scorer], SumRule(torch.zeros(1, CLASSES)))
    clean, train_images = everything[:IMAGES], everything[IMAGES:]
    labels, train_labels = victim.predict(clean), victim.predict(train_images)
    task = Task("hopskipjump", clean, labels, ball_for(Budget("l2", math.inf), SHAPE))
    gaps = torch.cdist(clean.flatten(1).float(), train_images.flatten(1).float())
    nearest = gaps.masked_fill(labels[:, None] == train_labels, math.inf).argmin(1)
    inputs, starts = clean / 255, train_images[nearest] / 255
    results: dict[str, Tensor] = {}
    queries: dict[str, int] = {}

    def recorded(name, attack):
        def work() -> None:
            network.seen = 0
            results[name] = attack()
            queries[name] = network.seen // IMAGES

        return work

    def art() -> Tensor:
        classifier = PyTorchClassifier(
            network, nn.CrossEntropyLoss(), SHAPE, CLASSES, clip_values=(0, 1), device_type="cpu"
        )
        attack = HopSkipJump(classifier, batch_size=256, max_iter=PEER_ROUNDS, verbose=False)
        return torch.from_numpy(attack.generate(inputs.numpy(), x_adv_init=starts.numpy()))

    def fool() -> Tensor:
        attack = foolbox.attacks.HopSkipJumpAttack(steps=PEER_ROUNDS)
        model = foolbox.PyTorchModel(network, bounds=(0, 1), device="cpu")
        return attack.run(model, inputs, labels, starting_points=starts)

    def ours() -> Tensor:
        oracle = Oracle(victim.predict, clean, queries["foolbox"])
        knows = KnowsQueries(train_images, train_labels, CLASSES, None, None, oracle)
        return hopskipjump.attack(knows, task).images / 255

    peers = {"ART": recorded("ART", art), "foolbox": recorded("foolbox", fool)}
    peers["foolbox"]()
    race(f"{IMAGES} digits", recorded("advkey", ours), peers, IMAGES, "images")

    medians = {}
    for name, result in results.items():
        rounded = (result * 255).round().to(torch.uint8)
        medians[name] = task.ball.distance(rounded, clean).median().item()
        won = wrong_and_accepted(victim.predict(rounded), labels).sum()
        print(
            f"\n{name}: {queries[name]:,} queries an image; as bytes, median L2 "
            f"{medians[name]:.3f} and {won} of {IMAGES} still win",
            end="",
        )
    assert medians["advkey"] == min(medians.values())
