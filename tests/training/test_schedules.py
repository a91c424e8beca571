from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from advkey.data.profiles import profile_for
from advkey.defenses import hardened, pseudorandom
from advkey.defenses.schedule import ScheduleOptions
from advkey.training.objectives import TrainingContext, adversarial
from advkey.training.plan import attackers_schedule

GREY = (1, 28, 28)


def options(name, shape=GREY, **more):
    return ScheduleOptions(profile_for(name, shape), shape, 55_000, multi_bit=True, **more)


@pytest.mark.parametrize(
    ("name", "arch", "epochs"), [("mnist", None, 64), ("mnist", "resnet18", 16), (None, None, 16)]
)
def test_only_zhus_lenet_on_mnist_trains_for_long(name, arch, epochs):
    schedule = pseudorandom.schedule(options(name, arch=arch))
    assert (schedule.epochs, schedule.optimiser == "lenet-muon-long") == (epochs, epochs == 64)


@pytest.mark.parametrize("kind", ["fast", "paper"])
def test_its_surrogates_do_not(kind):
    asked = options("mnist", kind=kind)
    counts = SimpleNamespace(train=asked.images)
    data = SimpleNamespace(counts=counts, defaults=asked.profile, shape=GREY)
    design, own = pseudorandom.design(asked.profile, 10), pseudorandom.schedule(asked)
    theirs = attackers_schedule(SimpleNamespace(schedule=own, design=design, data=data))
    assert (theirs.epochs, theirs.optimiser, theirs.noise) == (8, "lenet-muon", own.noise)


def test_the_bounded_loss_spends_less_on_a_hopeless_image_than_on_a_doubtful_one(monkeypatch):
    monkeypatch.setattr(TrainingContext, "attacked", lambda self, images, *_: images)
    schedule = hardened.schedule(options("fashion-mnist", eps=0.1))

    def pulls(schedule):
        logits = torch.tensor([[0.0, -4], [-8, 8]], requires_grad=True)
        context = TrainingContext(None, None, schedule, torch.eye(2), False)
        monkeypatch.setattr(TrainingContext, "logits", lambda *_: logits)
        adversarial(context, logits, torch.tensor([0, 0]), 1.0).backward()
        return logits.grad[:, 0].abs().tolist()

    (doubtful, hopeless), plain = pulls(schedule), pulls(replace(schedule, gce=0.0))
    assert 0 < hopeless < doubtful and plain[1] > plain[0]
