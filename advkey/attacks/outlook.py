"""Giving up on the images that a long search will not break in the steps that it has left."""

import math

import torch
from torch import Tensor

_FIRST_LOOK = 1 / 64  # of a search, and then whenever its steps have doubled
_FEW, _FIRST_DROP_OF_FEW = 16, 1 / 4  # so few images tell little of the gains to be had
_STEADY_LOOKS, _FAST = 20, 0.9  # and the quantile of the gains that counts as fast


class Outlook:
    """Such a search gains about as much each time that its steps double. The gains come in jumps,
    so any image may yet have the largest, and a lull is not the end."""

    def __init__(self) -> None:
        self._next, self._pace = _FIRST_LOOK, 0.0

    def is_due(self, done: float) -> bool:
        """Whether it is time to look, once this share of the search is over."""
        return self._next <= done < 1

    def within_reach(self, gaps: Tensor, gains: Tensor, done: float) -> Tensor:
        """Which gaps to a win may yet be closed. `gains` are those since the last look."""
        self._next = 2 * done
        if gains.isposinf().all():  # the first look
            return gains > 0
        self._pace = max(self._pace / 2, gains.nan_to_num(0, 0).max().item())
        if not self._pace or (len(gaps) < _FEW and done < _FIRST_DROP_OF_FEW):
            return gaps.new_ones(gaps.shape, dtype=torch.bool)
        return ~(gaps > self._pace * -math.log2(min(done, 1 / 2)))


class SteadyOutlook:
    """For even steps. By half way they have reached the ball's edge, and gain less and less."""

    def __init__(self, steps: int) -> None:
        self._steps, self._interval = steps, -(-steps // _STEADY_LOOKS)
        self._earlier: Tensor | None = None

    def within_reach(self, scores: Tensor, active: Tensor, step: int) -> Tensor | None:
        """At a look: which active images could catch the best of them. `scores` are all images'.

        A slow one is granted a fast one's pace, as a network that rounds its input gives way late.
        """
        if step % self._interval:
            return None
        earlier, self._earlier, now = self._earlier, scores.clone(), scores[active]
        if earlier is None or 2 * step < self._steps:
            return None
        gains = now - earlier[active]
        pace = gains.maximum(gains.quantile(_FAST)) / self._interval
        return ~(now.max() - now > pace * (self._steps - step))
