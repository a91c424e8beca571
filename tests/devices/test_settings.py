"""What the card, its driver and the host program can do to a run."""

import pytest
import torch

import advkey
from advkey.models.ensemble import Ensemble
from advkey.models.rules import SumRule
from advkey.models.scorer import Scorer
from simulated_cuda import simulated_cuda

GREEDY_ATTACK = """
from dataclasses import dataclass
SIZES = []
@dataclass(frozen=True)
class Greedy:
    def __call__(self, knowledge, threat, images, labels):
        SIZES.append(knowledge.proxy().batch_size(images))
        if SIZES[-1] > 30:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return images
"""


def ensemble_of(trunk, device, members=1):
    scorer = Scorer.on_values(trunk, torch.device(device))
    return Ensemble([scorer] * members, SumRule(torch.eye(2, device=device).repeat(members, 1, 1)))


def test_a_card_with_too_old_a_driver_is_not_used(cli, digits, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    encoded = advkey.encode_dataset(digits, defense="plain")
    model = cli("train", encoded, "--steps", 2, "--seed", 31).path
    assert cli("attack", model, "--attack", "noise", "--device", "cpu").status == 0
    cli("train", encoded, "--seed", 32, "--device", "cuda").assert_refused("no usable device")


def test_the_judge_is_exact_and_leaves_the_hosts_precision_alone(gpu):
    kinds, seen = (torch.backends.cuda.matmul, torch.backends.cudnn.conv), []

    def trunk(inputs):
        seen.append([kind.fp32_precision for kind in kinds])
        return inputs.flatten(1) @ torch.ones(4, 2, device=inputs.device)

    torch.set_float32_matmul_precision("high")
    try:
        with torch.autocast("cuda", torch.bfloat16):
            margin = ensemble_of(trunk, "cuda").decide(torch.ones(3, 1, 2, 2).byte()).margin
        assert torch.get_float32_matmul_precision() == "high" and torch.backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen[-1] == ["ieee", "ieee"] and margin.dtype == torch.float32


@pytest.mark.parametrize(
    ("gigabytes", "channels", "members", "size"),
    [(8, 256, 1, 512), (8, 256, 4, 128), (2, 256, 1, 128), (8, 1024, 1, 128)],
)
def test_batches_follow_the_network_the_members_and_the_memory(gigabytes, channels, members, size):
    def trunk(inputs):  # 16 kB a channel, and a little more
        return inputs.repeat(1, channels, 1, 1).mean((2, 3))[:, :2]

    with simulated_cuda(gigabytes << 30):
        images = torch.zeros(5, 1, 64, 64, dtype=torch.uint8)
        assert ensemble_of(trunk, "cuda", members).batch_size(images) == size


def test_an_attack_starts_again_with_half_the_batch(model, user_module):
    name = user_module(GREEDY_ATTACK)
    advkey.attack(model, attack=f"{name}:Greedy", samples=4, batch_size=100)
    assert __import__(name).SIZES == [100, 50, 25]
