"""Without the key: learn what each transform must be, through the frozen network behind it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from advkey.defenses.ensemble import Ensemble
from advkey.defenses.member import Member
from advkey.defenses.rules import SumRule
from advkey.defenses.scorer import Scorer
from advkey.training.objectives import label_loss
from advkey.transforms.base import Unchanged

_STEPS = 300
_BATCH = 128
_KNOTS = 5
_PRICE = 0.2


def learn_stand_ins(
    networks: Ensemble, members: Sequence[Member], images: Tensor, labels: Tensor
) -> Ensemble:
    """`networks` and `members` have the victim's weights, behind a key that is not the victim's."""
    batch_size = min(_BATCH, 2 * networks.batch_size(images))

    def learn(scorer: Scorer, member: Member) -> Scorer:
        if isinstance(member.transform, Unchanged):
            return scorer
        if scorer.has_table and member.blueprint.decoder == "fitted":
            return replace(scorer, rows=member.blueprint.undone_table().to(networks.device))
        guess = (
            _SmoothTable(scorer.rows)
            if scorer.has_table
            else member.transform.stand_in(member.input_shape)
        )
        guess.to(networks.device)

        def guessed() -> Scorer:
            return (
                replace(scorer, rows=guess()) if scorer.has_table else replace(scorer, stem=guess)
            )

        def loss() -> Tensor:
            batch, current = torch.randint(len(images), (batch_size,)), guessed()
            logits = current.from_encoding(current.encode(images[batch].to(networks.device)))
            codebook = None if isinstance(networks.rule, SumRule) else member.codebook
            # The loss that the network was trained on, which the true transform minimises.
            logits = logits / member.network.gain.factor
            misfit = label_loss(logits, labels[batch].to(networks.device), codebook, 0.0)
            return misfit + guess.roughness() if isinstance(guess, _SmoothTable) else misfit

        minimise(loss, guess, _STEPS, rate=0.03)
        return guessed()

    return Ensemble(list(map(learn, networks.scorers, members)), networks.rule)


def minimise(loss: Callable[[], Tensor], module: nn.Module, steps: int, rate: float) -> None:
    """Fit `module`, and leave it frozen."""
    optimiser = torch.optim.Adam([p for p in module.parameters() if p.requires_grad], rate)
    decay = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        decay.step()
    module.requires_grad_(False)


class _SmoothTable(nn.Module):
    """Rows as a broken line in the byte value, plus a correction for each that has a price.

    Free rows fit clean images as well, but those may use most values too rarely to pin them down,
    and an attack then leans on exactly those.
    """

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        position = torch.linspace(0, _KNOTS - 1, 256)[:, None]
        self.hats = nn.Buffer((1 - (position - torch.arange(_KNOTS)).abs()).clamp(min=0))
        self.centre, self.spread = nn.Buffer(rows.mean(0)), nn.Buffer(rows.std(0))
        self.knots = nn.Parameter(torch.zeros(_KNOTS, rows.shape[1]))
        self.corrections = nn.Parameter(torch.zeros_like(rows))

    def forward(self) -> Tensor:
        return self.centre + (3 * self.hats @ self.knots + self.corrections) * self.spread

    def roughness(self) -> Tensor:
        return _PRICE * self.corrections.square().mean()
