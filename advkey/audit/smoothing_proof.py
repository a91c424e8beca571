"""From a network's votes under noise to a bound on any attacker's chance of a wrong quorum."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtr, ndtri
from scipy.stats import binom

Chances = NDArray[np.float64]

FAILURE = 0.001  # the chance that any of the intervals, for any image, misses


@dataclass(frozen=True)
class VoteBounds:
    """What the counts show of each clean image's true chances under a rounded Gaussian."""

    right: Chances  # at least this chance of a right vote
    wrong: Chances  # images × classes: at most this chance of each wrong class, and 0 for the right
    sigma: float
    slack: float  # the total variation between one noisy copy of ours and an exact one

    @classmethod
    def of(
        cls,
        votes: NDArray[np.int64],
        labels: NDArray[np.int64],
        sigma: float,
        slack: float,
        failure: float = FAILURE,
    ) -> VoteBounds:
        """Clopper and Pearson's intervals. Half of `failure` goes to the right classes."""
        (images, classes), trials = votes.shape, votes.sum(1, keepdims=True)
        is_right = np.arange(classes) == labels[:, None]
        missed = _at_most(trials[:, 0] - votes[is_right], trials[:, 0], failure / 2 / images)
        each = _at_most(votes, trials, failure / 2 / images / (classes - 1))
        wrong = np.where(is_right, 0.0, np.minimum(each + slack, 1))
        return cls(np.maximum(1 - missed - slack, 0), wrong, sigma, slack)

    def one_try(self, radius: float, draws: int, quorum: int) -> Chances:
        """At most this chance that an image within L2 `radius` gets a wrong answer accepted."""

        def wins(clean_chance: Chances) -> Chances:
            moved = ndtr(ndtri(clean_chance) + radius / self.sigma) + self.slack
            return np.asarray(binom.sf(quorum - 1, draws, np.minimum(moved, 1)))

        by_class = np.where(self.wrong > 0, wins(self.wrong), 0).sum(1)
        return np.asarray(np.minimum(wins(1 - self.right), by_class))

    def certified(self, radius: float) -> NDArray[np.bool_]:
        """Cohen, Rosenfeld and Kolter's: whether the right class keeps a majority of all draws."""
        return np.asarray(self.sigma * ndtri(self.right) > radius)


def _at_most(hits: NDArray[np.int64], trials: NDArray[np.int64], failure: float) -> Chances:
    """By the other tail, in which a tiny `failure` keeps its precision."""
    bound = 1 - betaincinv(np.maximum(trials - hits, 1), hits + 1, failure)
    return np.asarray(np.where(hits < trials, bound, 1.0))
