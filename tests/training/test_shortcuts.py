"""The fast forms of the paper's training step, held against the plain ones."""

import copy

import pytest
import torch
from torchvision.transforms import InterpolationMode, TrivialAugmentWide
from torchvision.transforms.autoaugment import _apply_op

from advkey.devices import seeded
from advkey.models.member import Member
from advkey.networks.network import NetworkConfig
from advkey.training import trivial_augment
from advkey.training.forward import can_fold, folded_logits
from advkey.training.optimisers import CentredAdam
from advkey.transforms.base import build_transform


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 22, 34)])
def test_every_operation_at_every_strength_is_torchvisions(shape):
    space = TrivialAugmentWide()._augmentation_space(31)
    assert set(space) == set(trivial_augment.OPERATIONS)
    cases = torch.cartesian_prod(torch.arange(len(space)), torch.arange(-30, 31))
    with seeded("augment"):
        cases = cases[torch.randperm(len(cases))]
        images = torch.randint(20, 230, (len(cases), *shape), dtype=torch.uint8)
    ours = trivial_augment.apply(images, cases[:, 0], cases[:, 1] / 30)
    unequal = []
    for image, result, (operation, step) in zip(images, ours, cases.tolist(), strict=True):
        sizes, is_signed = space[name := trivial_augment.OPERATIONS[operation]]
        size = float(sizes[abs(step)] if sizes.ndim else 0) * (-1 if is_signed and step < 0 else 1)
        theirs = _apply_op(image, name, round(size, 5), InterpolationMode.NEAREST, None)
        unequal.append(((result.int() - theirs).abs() > 1).float().mean())
    # A pixel exactly between two others may come from either.
    assert max(unequal) < 0.1 and sum(unequal) / len(unequal) < 0.001


def member_of(arch, shape):
    injection = build_transform({"name": "injection", "hash": "sha256"}, b"key", shape)
    with seeded("member"):
        member = Member(injection, NetworkConfig(arch, None), torch.eye(4))
    if not can_fold(member):
        pytest.skip("the extension is not built")
    return member.eval()


@pytest.mark.parametrize(("arch", "shape"), [("lenet", (1, 14, 17)), ("lenet-wide", (3, 19, 16))])
def test_folding_gives_the_same_logits_and_gradients(arch, shape):
    member = member_of(arch, shape)
    with seeded("images"):
        images = torch.randint(256, (5, *shape), dtype=torch.uint8)
    results = [
        (logits, torch.autograd.grad(logits.square().sum(), list(member.parameters())))
        for logits in (member(images), folded_logits(member, images, 0))
    ]
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-3)


@torch.no_grad()
def test_an_image_meets_the_same_noise():
    member, images = member_of("lenet", (1, 12, 12)), torch.zeros(16, 1, 12, 12, dtype=torch.uint8)
    with seeded("noise"):
        plain = member(images.repeat(50, 1, 1, 1), 0.1)
        folded = folded_logits(member, images.repeat(800, 1, 1, 1), 0.1)
    assert folded.std(0) == pytest.approx(plain.std(0), rel=0.15)
    assert ((folded.mean(0) - plain.mean(0)).abs() < 0.2 * plain.std(0)).all()


@pytest.mark.slow
@torch.no_grad()
def test_noisy_copies_of_the_table_give_each_pixel_the_full_noise():
    injection = build_transform({"name": "injection", "hash": "sha256"}, b"key", (1, 8, 8))
    images = torch.arange(64, dtype=torch.uint8).view(1, 1, 8, 8)
    with seeded("noise"):
        member = Member(injection, NetworkConfig("fast-small", "learnt"), torch.eye(4))
        digests = injection(images / 255).expand(200, -1, -1, -1)
        plain = member.network.front(digests + 0.1 * torch.randn(digests.shape))
        ours = torch.cat([member.features(images, 0.1) for _ in range(200)])
    assert 0.95 < ours.std(0).mean() / plain.std(0).mean() < 1.05
    assert ((ours.mean(0) - plain.mean(0)).abs() < 0.5 * plain.std(0)).all()


def test_centred_adam_is_adam_on_centred_inputs():
    with seeded("adam"):
        inputs, centre, layer = torch.rand(6, 3, 5, 5), torch.rand(3), torch.nn.Conv2d(3, 2, 3)
    centred, shift = copy.deepcopy(layer), centre[:, None, None]
    centred.bias.data += (centred.weight.data * shift).sum((1, 2, 3))
    runs = [
        (layer, inputs, CentredAdam(layer, 0.01, centre)),
        (centred, inputs - shift, torch.optim.Adam(centred.parameters(), 0.01)),
    ]
    for network, given, optimiser in runs * 5:
        optimiser.zero_grad()
        (network(given) - 1).square().sum().backward()
        optimiser.step()
    torch.testing.assert_close(layer(inputs), centred(inputs - shift))
