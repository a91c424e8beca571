"""Zhu's attacks: noise, targeted PGD, and those that work on the digests."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from advkey.attacks.digests import Digests
from advkey.errors import AdvkeyError
from advkey.models.rules import DistanceRule
from advkey.transforms.injection import look_up
from attacking import run_attack


def member(table, network=None):
    return SimpleNamespace(table=table, network=network, input_shape=(table.shape[1], 6, 6))


@pytest.fixture
def with_members(linear, build_knowledge):
    def build(members, task):
        return replace(build_knowledge("key", linear.ensemble, task), members=lambda: members)

    return build


@pytest.fixture
def hashed(linear, with_members):
    """Two members' random digests, and their tables side by side."""
    tables = torch.randint(256, (2, 256, 32), dtype=torch.uint8)
    task = linear.task("linf")
    digests = Digests(with_members([member(table) for table in tables], task))
    return digests, torch.cat(list(tables), 1).double()


def test_noise_is_a_hundred_draws_that_fill_the_ball(linear, build_knowledge):
    task = linear.task("linf", 10 / 255, "noise")
    found = run_attack(build_knowledge("nothing", linear.ensemble, task), task)
    changes = found.images.int() - linear.images[found.sources]
    assert found.sources.bincount().tolist() == [100] * 8
    assert changes.unique().tolist() == list(range(-10, 11))
    assert len(changes.unique(dim=0)) == 800


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.6), ("l2", 2.5)])
def test_targeted_pgd_reaches_every_wrong_class(build_linear, build_knowledge, norm, eps):
    linear = build_linear(classes=4, threshold=1.0)
    task = linear.task(norm, eps, "targeted-pgd")
    found = run_attack(build_knowledge("nothing", linear.ensemble, task), task)
    pairs = [[i, c] for i, label in enumerate(linear.labels) for c in range(4) if c != label]
    assert torch.stack([found.sources, found.targets], 1).tolist() == pairs
    assert torch.equal(linear.ensemble.predict(found.images), found.targets)
    assert task.ball.contains(found.images, linear.images[found.sources]).all()


def test_the_multi_bit_loss_uses_each_members_own_code():
    codes = torch.tensor([[[1, 0, 0], [0, 1, 0]], [[0, 0, 1], [1, 0, 0]]])
    logits, targets = torch.randn(2, 4, 3), torch.tensor([0, 1, 1, 0])
    expected = nn.BCEWithLogitsLoss(reduction="none")(logits, codes[:, targets].float())
    found = -DistanceRule(codes, 0.0, "reject").log_likelihood(logits, targets)
    assert torch.allclose(found, expected.sum((0, 2)))


@pytest.mark.parametrize(
    ("name", "norm", "eps"), [("shared-codes-pgd", "linf", 0.4), ("shared-codes-cw", "l2", 2.0)]
)
def test_shared_codes_attacks_use_only_those_shadows(linear, build_knowledge, name, norm, eps):
    task = linear.task(norm, eps, name)
    knows = replace(build_knowledge("weights", linear.ensemble, task), surrogate_transforms=None)
    found = run_attack(replace(knows, shadow=None, surrogates=None, networks=None), task)
    assert torch.equal(linear.ensemble.predict(found.images), found.targets)


def test_each_network_gets_its_own_digests_as_it_was_trained_on_them(linear, with_members):
    images = torch.randint(256, (2, 3, 6, 6), dtype=torch.uint8)
    task = replace(linear.task("linf"), images=images, labels=linear.labels[:2])
    tables = torch.randint(256, (2, 256, 4), dtype=torch.uint8)
    members = [
        SimpleNamespace(table=t, network=nn.Identity(), input_shape=(12, 6, 6)) for t in tables
    ]
    seen = []

    def record(objective, clean):
        seen.append(objective.logits(objective.clean / 255))
        return clean

    Digests(with_members(members, task)).candidates(images, task.labels, record)
    assert torch.equal(seen[0], torch.stack([look_up(table / 255, images) for table in tables]))


def test_only_the_forced_mapping_lets_a_small_change_through(linear, hashed):
    digests, clean, ball = hashed[0], linear.images, linear.task("linf", 5 / 255).ball
    encodings = digests.encode(clean).float()
    encodings[:, :, :6, -1] += 1  # the top row of pixels
    assert torch.equal(digests.invert(encodings, clean, ball), clean)
    forced = digests.invert(encodings, clean, ball, forced=True)
    assert (forced != clean)[:, :, 0].all()
    assert torch.equal(forced[:, :, 1:], clean[:, :, 1:])
    assert ball.contains(forced, clean).all()


@pytest.mark.parametrize("source", ["VI-D", "Algorithm 1"])
def test_the_l2_mapping_spends_its_budget_pixel_by_pixel_as_printed(linear, hashed, source):
    (digests, table), clean, ball = hashed, linear.images, linear.task("l2", 1.5).ball
    encodings = torch.rand(8, 1, 36, 64) * 255
    distances, origins = torch.cdist(encodings[:, 0].double(), table), clean.flatten(1).long()
    priority = torch.rand(8, 1, 36) if source == "Algorithm 1" else None
    ranks = (distances.argmin(2) - origins).abs() if priority is None else priority[:, 0]
    expected = origins.clone()
    for row, image in enumerate(expected):
        for pixel in ranks[row].argsort(descending=True, stable=True):
            spent = (image - origins[row]).double().norm(1 if priority is None else 2)
            too_far = (torch.arange(256) - image[pixel]).abs() > ball.radius - spent
            image[pixel] = distances[row, pixel].masked_fill(too_far, torch.inf).argmin()
    found = digests.invert(encodings, clean, ball, priority=priority)
    assert torch.equal(found.flatten(1).long(), expected)


def test_algorithm_1_starts_from_unit_gaussian_noise(linear, with_members):
    values, seen = torch.arange(256, dtype=torch.uint8)[:, None], []

    def network(digests):
        seen.append(digests.detach())
        return linear.ensemble.scorers[0].trunk(digests)

    task = replace(linear.task("linf", 0.1, "algorithm1-pgd"), images=linear.images * 0 + 128)
    run_attack(with_members([member(values, network)], task), task)
    clipped = ((seen[0] == 0) | (seen[0] == 1)).float().mean()
    assert clipped == pytest.approx(0.617, abs=0.08)  # P(|z| > ½)


def test_digest_attacks_refuse_a_model_without_an_injection(linear, with_members):
    task = linear.task("linf", 0.1, "encoded-pgd")
    with pytest.raises(AdvkeyError, match="this model has none"):
        run_attack(with_members([SimpleNamespace(table=None)], task), task)
