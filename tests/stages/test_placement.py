"""Without a GPU: torch's fake CUDA tensors hold no values, and refuse to mix with the CPU's.

They have no backward pass, and no step may depend on a value. The rest is in test_cuda.py.
"""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from advkey.attacks.constraints import constraint_for
from advkey.defenses import RULES
from advkey.models.member import Member
from advkey.networks.network import NetworkConfig
from advkey.registry import build
from advkey.threat import ThreatModel
from advkey.training.augmentation import AUGMENTATIONS
from advkey.training.objectives import label_loss
from advkey.transforms.base import build_transform

SHAPE = (3, 16, 16)
FLIPS = {"name": "subspace", "basis": "dct", "operator": "permute", "region": "d"}


def on_cuda(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="cuda")


def test_a_stray_cpu_tensor_would_be_noticed():
    with FakeTensorMode(), pytest.raises(RuntimeError, match=r"(?i)device"):
        on_cuda(2) + torch.ones(2)


@pytest.mark.parametrize("name", ["mirror", "mirror-and-erase", "warp"])
def test_augmentation(name):
    with FakeTensorMode():
        assert AUGMENTATIONS[name](on_cuda(4, *SHAPE, dtype=torch.uint8)).is_cuda


@pytest.mark.parametrize(
    ("spec", "config"),
    [
        ({"name": "injection", "hash": "sha256"}, NetworkConfig("lenet", None)),
        ({"name": "injection", "hash": "sha256"}, NetworkConfig("fast-small", "learnt")),
        (FLIPS, NetworkConfig("fast-residual", None)),
        ({"name": "none"}, NetworkConfig("fast-strided", None, clip=0.1)),
    ],
)
@pytest.mark.parametrize("noise", [0, 0.1])
@torch.no_grad()
def test_a_members_loss(spec, config, noise):
    member = Member(build_transform(spec, b"key", SHAPE), config, torch.eye(4))
    real = member.state_dict()
    with FakeTensorMode():
        state = {n: on_cuda(*t.shape, dtype=t.dtype) for n, t in real.items()}
        images, labels = on_cuda(2, *SHAPE, dtype=torch.uint8), on_cuda(2, dtype=torch.int64)
        logits = torch.func.functional_call(member.eval(), state, (images, noise))
        assert label_loss(logits, labels, state["codebook"], 0.1).is_cuda


@pytest.mark.parametrize(
    "spec",
    [
        {"name": "distance", "tau": 1.0, "ties": "reject"},
        {"name": "sum", "aggregate": "sum"},
        {"name": "likelihood"},
    ],
)
def test_a_rule(spec):
    with FakeTensorMode():
        rule, logits = build(RULES, spec, on_cuda(2, 4, 4, dtype=torch.uint8)), on_cuda(2, 3, 4)
        assert rule.objective(logits, rule.decide(logits).nearest).is_cuda


@pytest.mark.parametrize("norm", ["linf", "l2", "l0"])
def test_a_ball(norm):
    ball = constraint_for(ThreatModel(norm, 1), SHAPE)
    with FakeTensorMode():
        clean = on_cuda(2, *SHAPE, dtype=torch.uint8)
        assert ball.contains(ball.steepest(ball.random_point(clean)), clean).is_cuda
