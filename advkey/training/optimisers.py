"""The optimisers that a schedule can name."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, AdamW, Optimizer

from advkey.networks.network import Network
from advkey.training.schedules import Schedule


class FilterMuon(Optimizer):
    """Muon (Jordan et al., 2024) for convolutions that batch norm follows: momentum, made
    orthogonal, applied to filters of a fixed norm. torch's own takes only matrices."""

    def __init__(self, filters: Iterable[Tensor], lr: float, dtype: torch.dtype) -> None:
        super().__init__(filters, {"lr": lr, "momentum": 0.8})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
                velocity = self.state[weight]["velocity"].mul_(group["momentum"]).add_(weight.grad)
                update = weight.grad.add(velocity, alpha=group["momentum"]).movedim(1, -1)
                update = _orthogonal(update.flatten(1).to(self._dtype)).reshape(update.shape)
                weight.mul_(len(weight) ** 0.5 / weight.norm())
                weight.add_(update.movedim(-1, 1), alpha=-group["lr"])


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


def build_optimisers(network: Network, schedule: Schedule, dtype: torch.dtype) -> list[Optimizer]:
    front, body = (
        [parameter for parameter in part.parameters() if parameter.requires_grad]
        for part in (network.front, network.body)
    )
    rate = schedule.learning_rate
    if schedule.optimiser == "adam":
        return [Adam(front + body, rate, fused=True)]
    if schedule.optimiser == "adamw":
        return [AdamW(front + body, rate, weight_decay=0.02, fused=True)]
    others = [
        {"params": [parameter for parameter in body if parameter.ndim < 4], "lr": rate / 20},
        {"params": front, "lr": rate / 50},
    ]
    filters = [parameter for parameter in body if parameter.ndim == 4]
    return [FilterMuon(filters, rate, dtype), Adam(others, fused=True)]
