"""A head start for per-pixel layers that are learnt from the labels.

At first they turn a picture into noise, and a deep network settles for its texture. Behind a small
classifier of local averages, the labels soon teach them that near values look alike.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advkey.models.member import Member
from advkey.networks.network import Decoder

_SIDE = 8
_RATE = 1e-3
_VALUES_A_STEP = 1 << 19


def warm_up(member: Member, images: Tensor, labels: Tensor, noise: float, steps: int) -> None:
    """Train `member`'s decoder alone, and leave its output with mean 0 and variance 1."""
    decoder, device = member.network.front, member.codebook.device
    assert isinstance(decoder, Decoder)
    channels = images.shape[1] * decoder.output.out_features
    head = nn.Sequential(
        nn.AdaptiveAvgPool2d(_SIDE),
        nn.BatchNorm2d(channels),
        nn.Flatten(),
        nn.Linear(channels * _SIDE**2, 128),
        nn.ReLU(),
        nn.Linear(128, len(member.codebook)),
    ).to(device)
    optimiser = torch.optim.Adam([*decoder.parameters(), *head.parameters()], _RATE, fused=True)
    decay = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
    batch_size = max(8, min(250, _VALUES_A_STEP // images[0].numel()))
    for _ in range(steps):
        batch = torch.randint(len(images), (batch_size,), device=images.device)
        features = member.features(images[batch].to(device), noise)
        optimiser.zero_grad()
        F.cross_entropy(head(features), labels[batch].to(device)).backward()
        optimiser.step()
        decay.step()
    with torch.no_grad():
        deviation, mean = torch.std_mean(member.features(images[batch].to(device), noise))
        decoder.output.bias.sub_(mean).div_(deviation)
        decoder.output.weight.div_(deviation)
