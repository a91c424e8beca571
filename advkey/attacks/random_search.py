"""The loop of the attacks that have only scores: try a random change, and keep it if it helps."""

from typing import Protocol

import torch
from torch import Tensor

from advkey.attacks.constraints import per_image
from advkey.attacks.objective import untargeted
from advkey.attacks.outlook import Outlook
from advkey.console import report_done
from advkey.models.ensemble import Ensemble


class Moves(Protocol):
    """A point stands for a changed image. It may be any tensor of four dimensions."""

    def start(self, clean: Tensor) -> Tensor: ...

    def moved(self, points: Tensor, clean: Tensor, done: float) -> Tensor:
        """A neighbour of each point, once the share `done` of the steps is over."""

    def to_bytes(self, points: Tensor, clean: Tensor) -> Tensor: ...


def random_search(
    model: Ensemble, moves: Moves, steps: int, clean: Tensor, labels: Tensor
) -> Tensor:
    """Each image's first win, or else the nearest that it came."""
    found, rows = clean.clone(), torch.arange(len(clean), device=clean.device)
    points = moves.start(clean)
    best = earlier = torch.full((len(clean),), -torch.inf, device=clean.device)
    goal = best.max()  # the highest score that did not win
    outlook = Outlook()
    for step in range(steps + 1):
        tried = moves.moved(points, clean, step / steps) if step else points
        logits = model.logits(moves.to_bytes(tried, clean))
        has_won = model.rule.is_safely_wrong(logits, labels)
        scores = untargeted(model.rule, logits, labels)
        points = torch.where(per_image(has_won | (scores > best)), tried, points)
        best, goal = best.fmax(scores), goal.fmax(scores.masked_fill(has_won, -torch.inf).max())
        report_done(step / steps)
        going = ~has_won & (step < steps)
        if outlook.is_due(step / steps):
            going &= outlook.within_reach(goal - best, best - earlier, step / steps)
            earlier = best
        if not going.all():
            found[rows[~going]] = moves.to_bytes(points[~going], clean[~going])
            state = rows, clean, labels, points, best, earlier
            rows, clean, labels, points, best, earlier = (part[going] for part in state)
            if not len(rows):
                break
    return found
