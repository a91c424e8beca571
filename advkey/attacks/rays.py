"""RayS (Chen and Gu, 2020) on byte images, in L∞.

It reverses ever smaller blocks of a direction, and keeps a change that wins at a smaller radius.
The paper's rays point at corners of the ball, which a defense may reject at every radius. Ours
begin at a real image: each pixel follows the radius only as far as that image's value, until a
move sends its block all the way. No radius beyond the best so far is ever tried.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from advkey.attacks.constraints import per_image
from advkey.attacks.decision_based import DecisionBased, DecisionSearch

_LEAST_GAIN = 1 / 32  # in byte levels
_GALLOP = 4  # a cut in radius grows by this factor after a win, and shrinks by it after a loss
_LEAP_CHANCE = 1 / 32  # behind a table, a far smaller radius may win where the next ones lose
_SHIFT = 0.382  # of the image, each sweep: the golden section, so that blocks seldom recur


@dataclass(frozen=True)
class RayS(DecisionBased):
    """RayS, from a real image that is accepted as another class."""

    def refine(self, search: DecisionSearch, rows: Tensor, starts: Tensor) -> None:
        _search(search, rows, starts)


def _search(search: DecisionSearch, rows: Tensor, starts: Tensor) -> None:
    """Each image is at its own move or line search, so that every query joins a full batch."""
    clean = search.clean[rows].float()
    radius = (search.closest[rows] - clean).flatten(1).abs().amax(1)
    # An unchanged pixel leans towards its nearer limit, so that reversing it has room to act.
    rays = starts - clean + (clean - 127.5).sign() * 1e-3
    move = torch.zeros_like(rows)
    stride = torch.zeros_like(radius)  # the next cut in radius, or 0 when it is time for a move

    while (going := search.remaining[rows] > 0).any():
        if not going.all():
            state = (rows, clean, radius, rays, move, stride)
            rows, clean, radius, rays, move, stride = (part[going] for part in state)
        leap = torch.rand_like(radius) < _LEAP_CHANCE
        stride = torch.where(leap, torch.rand_like(radius) * radius / 2, stride)
        moving = stride == 0
        tried, made = _next_move(rays, clean, radius, move, moving)
        move += made
        stride = stride.clamp(min=_LEAST_GAIN)
        nearer = (radius - stride).clamp(min=0)
        points = clean + tried.clamp(-per_image(nearer), per_image(nearer))
        won = search.attempt(rows, search.to_bytes(points))
        rays[won], radius = tried[won], nearer.where(won, radius)
        stride = torch.where(won, stride * _GALLOP, stride / _GALLOP)
        stride *= stride > _LEAST_GAIN
        search.give_up_hopeless()


def _next_move(
    rays: Tensor, clean: Tensor, radius: Tensor, move: Tensor, moving: Tensor
) -> tuple[Tensor, Tensor]:
    """The rays after a move by those that are `moving`, and how many moves that used up.

    An even move sends a block all the way as it points, and is skipped if the block is there
    already. The odd move after it sends the block all the way in reverse.
    """
    block = (_block(move // 2, rays[0].numel()) & moving[:, None]).view(rays.shape)
    signs = rays.sign()
    room = 127.5 + signs * (127.5 - clean)
    falls_short = block & (rays.abs() + 0.5 < room.minimum(per_image(radius)))
    even = move % 2 == 0
    extend = even & falls_short.flatten(1).any(1)
    tried = torch.where(block, signs * per_image(torch.where(extend, 255, -255)), rays)
    return tried, moving * (1 + (even & ~extend))


def _block(number: Tensor, size: int) -> Tensor:
    """A mask for each number. A sweep takes the whole image, its halves, its quarters and so on."""
    sweep_length = 2 ** size.bit_length() - 1
    sweep, node = number // sweep_length, number % sweep_length + 1
    parts: Tensor = 2 ** (torch.frexp(node.float()).exponent - 1)
    first, end = ((node - parts + edge) * size // parts for edge in (0, 1))
    offset = (first + sweep * int(size * _SHIFT + 1)) % size
    places: Tensor = (
        torch.arange(size, dtype=torch.int32, device=number.device) - offset.int()[:, None]
    )
    length: Tensor = (end - first).int()[:, None]
    inside = (places >= 0) & (places < length)
    return inside | (places < length - size)  # a block may wrap around the end
