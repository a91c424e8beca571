"""HopSkipJump (Chen, Jordan and Wainwright, 2020) on byte images, in L2 and L∞.

Each round finds the boundary, estimates its normal from the decisions on random probes, and steps
along that normal to a win from which the next round can get closer.
"""

import math
from dataclasses import dataclass
from itertools import count

import torch
from torch import Tensor

from advkey.attacks.base import Steps
from advkey.attacks.constraints import l2_norm, per_image
from advkey.attacks.decision_based import DecisionBased, DecisionSearch
from advkey.parameters import parameter

# The paper's probes are dense and far below a byte level, so they would round to nothing. Dense
# probes of a whole level are no better: clipped at black and white, they all fall on one side of
# the boundary. Ours move a few pixels by many levels, which also rises above a keyed table's noise.
_FEWEST_MOVED = 4
_PROBE_LENGTH = 0.3  # as a share of the L2 distance from the clean image
_PROBE_BYTES = 2**22  # held at once
_STEP_HALVINGS = 8
_RESERVE = 30  # queries kept back from probing, for the step and the line search that follow
_RETREAT = 1.05  # times the distance from the clean image


@dataclass(frozen=True)
class HopSkipJump(DecisionBased):
    """HopSkipJump, from a real image that is accepted as another class."""

    probes: Steps = parameter(50, "Probes in the first round. They grow with its square root.")

    def refine(self, search: DecisionSearch, rows: Tensor, starts: Tensor) -> None:
        ball, far = search.ball, starts
        for round_number in count(1):
            points = search.bisect(rows, far)
            search.give_up_hopeless()
            going = search.remaining[rows] > _RESERVE
            rows, points = rows[going], points[going]
            if not len(rows):
                return
            pace = math.sqrt(round_number)
            normals = _estimate_normals(search, rows, points, int(self.probes * pace))
            distance = ball.distance(points, search.clean[rows]).float() * ball.unit
            far = _step(search, rows, points, ball.steepest(normals) * per_image(distance / pace))


def _estimate_normals(search: DecisionSearch, rows: Tensor, points: Tensor, probes: int) -> Tensor:
    """The covariance of each pixel's change with a probe's winning, up to scale."""
    centres = search.to_bytes(points).flatten(1)
    size = centres.shape[1]
    moved = max(_FEWEST_MOVED, round(math.sqrt(size) / 4))
    length = _PROBE_LENGTH * l2_norm(points - search.clean[rows]).view(-1, 1)
    levels = (length / math.sqrt(moved)).ceil()
    allowed = (search.remaining[rows] - _RESERVE).clamp(max=probes)

    # These sum whole numbers, so a GPU's order of addition does not change them.
    won_sum, asked_sum = points.new_zeros(2, len(rows), size)
    wins = points.new_zeros(len(rows))
    for probed in torch.repeat_interleave(allowed).split(max(1, _PROBE_BYTES // size)):
        places = torch.randint(size, (len(probed), moved), device=rows.device)
        signs = torch.randint(2, places.shape, device=rows.device) * 2 - 1
        images = centres.index_select(0, probed)
        before = images.gather(1, places)
        after = (before + signs * levels[probed]).clamp(0, 255)
        # A place drawn twice takes the larger value, where a plain scatter would take either.
        images.scatter_reduce_(1, places, after.to(torch.uint8), "amax", include_self=False)
        won = search.ask(rows[probed], images.view(-1, *points.shape[1:])).float()
        changes, places = images.gather(1, places).float() - before, places + size * probed[:, None]
        won_sum.view(-1).index_add_(0, places.flatten(), (changes * won[:, None]).flatten())
        asked_sum.view(-1).index_add_(0, places.flatten(), changes.flatten())
        wins.index_add_(0, probed, won)
    win_rate = (wins + 0.5) / (allowed + 1)  # never 0 or 1, which would leave no direction
    return torch.addcmul(won_sum, win_rate[:, None], asked_sum, value=-1).view(points.shape)


def _step(search: DecisionSearch, rows: Tensor, points: Tensor, steps: Tensor) -> Tensor:
    """Halve each step until it wins. If none does, the point was a lone win: back away from it."""
    far = search.clean[rows].float().lerp(points, _RETREAT).clamp(0, 255)
    pending = torch.arange(len(rows), device=rows.device)
    for halvings in range(_STEP_HALVINGS):
        moved = (points[pending] + steps[pending] / 2**halvings).clamp(0, 255)
        won = search.attempt(rows[pending], search.to_bytes(moved))
        far[pending[won]] = moved[won]
        pending = pending[~won]
        if not len(pending):
            break
    return far
