"""The history of a run, its collapse, and the choices that shape it."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import advkey
from advkey.defenses.schedule import Schedule
from advkey.manifests.model import TrainedFile
from advkey.training import loop
from advkey.training.inner_attack import Ball, ascend_within
from advkey.training.objectives import OBJECTIVES, TrainingContext
from advkey.training.watch import Watch


def test_each_epoch_is_printed_stored_and_drawn(cli, digits, tmp_path):
    encoded = advkey.encode_dataset(digits, defense="hardened")
    run = cli("train", encoded, "--epochs", 3, "--adversarial", 0.1, "--seed", 41)
    (history,) = TrainedFile.open(run.path).details.histories
    lines = [line for line in run.err.splitlines() if ", epoch " in line]
    assert len(lines) == len(history.epochs) == history.kept == 3
    last = history.epochs[-1]
    assert f"{last.accuracy:.1%}, {last.robust_accuracy:.1%} under attack" in lines[-1]
    assert last.loss < history.epochs[0].loss and 0.6 < last.robust_accuracy < last.accuracy
    drawn = cli("inspect", run.path, "--figure", "training", "-o", tmp_path / "a.svg").path
    assert "under a short attack" in drawn.read_text()


def test_a_collapse_stops_the_run_at_its_best_weights(cli, digits, held_out, monkeypatch):
    sound, steps = OBJECTIVES["adversarial"], iter(range(10**6))

    def spoilt(context, images, labels, ramp):
        return sound(context, images, labels if next(steps) < 48 else (labels + 1) % 3, ramp)

    monkeypatch.setitem(OBJECTIVES, "adversarial", spoilt)
    encoded = advkey.encode_dataset(digits, defense="hardened")
    run = cli("train", encoded, "--epochs", 10, "--adversarial", 0.1, "--seed", 42)
    (history,) = TrainedFile.open(run.path).details.histories
    assert "collapsed" in run.err and history.kept <= 3 < len(history.epochs) < 10
    nearest = advkey.load(run.path).decide(torch.tensor(held_out[0])).nearest
    assert (nearest.numpy() == held_out[1]).mean() > 0.85


def test_a_constant_answer_is_never_the_best(monkeypatch):
    network = torch.nn.Linear(1, 1)
    member = SimpleNamespace(network=network, codebook=torch.zeros(2, 2))
    schedule = Schedule("a", None, 2, 1, "adam", 1, "none", "none").adversarial(0.1)
    context = TrainingContext(member, None, schedule, None, False)
    watch = Watch(context, torch.zeros(100, 1), torch.arange(100) % 2, 1000)
    figures = iter([0.5, 0.5, 0.8, 0.15])  # clean and attacked, after each epoch
    monkeypatch.setattr(watch, "_accuracy", lambda attacked: next(figures))
    watch.record(1.0), watch.record(1.0)
    assert not watch.has_collapsed and watch.finish("It").kept == 2


def test_a_run_that_hardens_nothing_says_so(cli, digits):
    encoded = advkey.encode_dataset(digits, defense="hardened")
    assert "not become robust" in cli("train", encoded, "--steps", 2, "--adversarial", 0.45).err


def test_uneven_classes_are_shown_equally_often(tmp_path):
    labels = torch.tensor([0] * 90 + [2] * 10)
    order = loop._shuffled(labels, balanced=True)
    assert labels[order].bincount().tolist() == [50, 0, 50] and len(order.unique()) == 60
    even = torch.tensor([0] * 55 + [1] * 45)
    assert loop._shuffled(even, balanced=True).sort().values.tolist() == list(range(100))
    images = np.random.default_rng(0).integers(0, 256, (100, 8, 8), np.uint8)
    np.savez(tmp_path / "a.npz", x=images, y=labels)
    encoded = advkey.encode_dataset(tmp_path / "a.npz", defense="plain")
    models = (advkey.train(encoded, steps=1, balance=asked) for asked in (None, False))
    assert [TrainedFile.open(model).schedule.balanced for model in models] == [True, False]


def test_the_inner_attack_finds_the_best_point_of_an_l2_ball():
    clean, slope = torch.full((2, 1, 4, 4), 0.5), torch.linspace(-1, 1, 16).view(1, 1, 4, 4)
    ball = Ball(clean, 0.6)
    found = ascend_within(ball, lambda x: (x * slope).sum((1, 2, 3)), ball.anywhere(), 20, 0.3)
    assert torch.allclose(found / 255, clean + 0.6 * slope / slope.norm(), atol=0.03)


def test_a_model_for_l2_is_attacked_in_l2(cli, digits):
    encoded = advkey.encode_dataset(digits, defense="hardened")
    model = cli("train", encoded, "--norm", "l2", "--adversarial", 1.25, "--epochs", 3).path
    file = TrainedFile.open(model)
    assert not file.schedule.clip and file.details.histories[0].epochs[-1].robust_accuracy > 0.5
    assert "L2 ε = 1.25" in cli("attack", model, "--attack", "apgd", "--samples", 1).err
    plain = advkey.encode_dataset(digits, defense="plain")
    cli("train", plain, "--norm", "l2").assert_refused("--adversarial")


@pytest.mark.parametrize("name", ["test_resnet.r160_in1k", "test_vit.r160_in1k"])
def test_a_timm_network_starts_from_its_pretrained_weights(digits, monkeypatch, name):
    import timm

    published = timm.create_model(name).state_dict()
    monkeypatch.setattr(
        "timm.models._builder.load_state_dict_from_hf", lambda *_, **__: dict(published)
    )
    encoded = advkey.encode_dataset(digits, defense="plain", size=32)
    model = advkey.load(advkey.train(encoded, arch=f"timm:{name}", steps=1))  # and needs no trust
    learnt = model.members[0].network.body.state_dict()
    deep = [key for key, value in published.items() if value.ndim > 1][-3]
    assert 0 < (learnt[deep] - published[deep]).abs().max() < 1e-3


def test_a_timm_name_cannot_reach_a_repository(cli, digits):
    encoded = advkey.encode_dataset(digits, defense="plain")
    cli("train", encoded, "--arch", "timm:hf-hub:someone/model").assert_refused("timm model")


def test_a_new_threshold_repeats_the_warning_and_trains_nothing(cli, digits):
    encoded = advkey.encode_dataset(digits, defense="plain")
    options = ("--adversarial", 0.9, "--steps", 2)
    first, second = (
        cli("train", encoded, *options, "--reject-rate", rate).err for rate in (0.1, 0.2)
    )
    assert "has not become robust" in first and "has not become robust" in second
    assert "Training" in first and "Training" not in second
