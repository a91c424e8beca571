"""The optimisers that a schedule can name."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer

from advkey.defenses.schedule import LONG_LENET_OPTIMISER, Schedule
from advkey.models.member import Member


class Muon(Optimizer):
    """Muon (Jordan et al., 2024): momentum, made orthogonal. torch's own takes only matrices.

    With no `decay`, each layer keeps a fixed norm, which suits those that batch norm follows.
    """

    def __init__(
        self, weights: Iterable[Tensor], lr: float, dtype: torch.dtype, decay: float | None = None
    ) -> None:
        super().__init__(weights, {"lr": lr, "momentum": 0.8 if decay is None else 0.9})
        self._dtype, self._decay = dtype, decay

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
                velocity = self.state[weight]["velocity"].mul_(group["momentum"]).add_(weight.grad)
                update = weight.grad.add(velocity, alpha=group["momentum"]).movedim(1, -1)
                update = _orthogonal(update.flatten(1).to(self._dtype)).reshape(update.shape)
                if self._decay is None:
                    weight.mul_(len(weight) ** 0.5 / weight.norm())
                else:
                    weight.mul_(1 - group["lr"] * self._decay)
                weight.sub_(update.movedim(-1, 1).float() * group["lr"])


class CentredAdam(Adam):
    """Adam for a convolution, stepping as if `centre` were subtracted from its input.

    Digests have a large mean, which would turn every step on the weights into one on the bias.
    """

    def __init__(self, layer: nn.Conv2d, lr: float, centre: Tensor) -> None:
        super().__init__(layer.parameters(), lr, fused=True)
        self._centre = centre[:, None, None]

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        weight, bias = self.param_groups[0]["params"]
        weight.grad -= bias.grad.view(-1, 1, 1, 1) * self._centre
        bias += (weight * self._centre).sum((1, 2, 3))
        super().step()
        bias -= (weight * self._centre).sum((1, 2, 3))


def _orthogonal(matrix: Tensor) -> Tensor:
    """Push every singular value towards 1 by a quintic Newton–Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(3):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def build_optimisers(member: Member, schedule: Schedule, dtype: torch.dtype) -> list[Optimizer]:
    network = member.network
    front, body = (
        [parameter for parameter in part.parameters() if parameter.requires_grad]
        for part in (network.front, network.body)
    )
    rate = schedule.learning_rate
    if schedule.optimiser == "adam":
        return [Adam(front + body, rate, fused=True)]
    if schedule.optimiser == "adamw":
        return [AdamW(front + body, rate, weight_decay=0.02, fused=True)]
    if schedule.optimiser == "lenet-muon":
        return _for_lenet(member, rate, dtype, decay=0.005, last_rate=rate / 25)
    if schedule.optimiser == LONG_LENET_OPTIMISER:  # decay would keep logits short of the cut-offs
        return _for_lenet(member, rate, dtype, decay=0.0, last_rate=rate * 3 / 25)
    others = [
        {"params": [parameter for parameter in body if parameter.ndim < 4], "lr": rate / 20},
        {"params": front, "lr": rate / 50},
    ]
    filters = [parameter for parameter in body if parameter.ndim == 4]
    return [Muon(filters, rate, dtype), Adam(others, fused=True)]


def _for_lenet(
    member: Member, rate: float, dtype: torch.dtype, decay: float, last_rate: float
) -> list[Optimizer]:
    """Muon for the hidden layers, and Adam for the first and the last."""
    layers: list[Any] = [layer for layer in member.network.body.children() if [*layer.parameters()]]
    first, *hidden, last = layers
    centre = first.weight.new_zeros(first.in_channels)
    if member.table is not None and not member.config.decoder:
        centre = (member.table[0] / 255).repeat(member.transform.shape[0])
    others = [*(layer.bias for layer in hidden), *last.parameters()]
    return [
        CentredAdam(first, rate / 25, centre),
        Muon([layer.weight for layer in hidden], rate, dtype, decay),
        Adam(others, last_rate, fused=True),
    ]
