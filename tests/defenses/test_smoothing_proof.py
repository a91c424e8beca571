"""The bound, on a linear model whose true chances are known exactly."""

import numpy as np
import pytest
import torch
from scipy.stats import binom, norm

from advkey.audit.smoothing_proof import VoteBounds
from advkey.intervals import is_beyond_chance
from advkey.models.noise import sampler_error
from advkey.models.scorer import Scorer
from advkey.models.smoothed import QuorumRule, Smoothed

SIGMA, DRAWS, QUORUM, RADIUS = 0.5, 16, 12, 0.8
PIXELS = torch.arange(10, 250, 8, dtype=torch.uint8).view(-1, 1, 1, 1)
BOUNDARY = 270.5  # in levels: class 1 lies above it


def voters(key=b"key"):
    def network(inputs):
        return torch.cat(
            [BOUNDARY / 255 - inputs.flatten(1)[:, :1], 0 * inputs.flatten(1)[:, :1]], 1
        )

    rule = QuorumRule(torch.zeros(1, 2), DRAWS)
    rule.threshold = QUORUM
    return Smoothed.of(Scorer.on_values(network, torch.device("cpu")), rule, SIGMA, key)


def truth(pixels):
    return binom.sf(QUORUM - 1, DRAWS, norm.sf((BOUNDARY - pixels) / 255 / SIGMA))


def bound(trials, radius=RADIUS):
    votes = voters().votes(PIXELS, trials).numpy()
    bounds = VoteBounds.of(votes, np.zeros(len(votes), int), SIGMA, sampler_error(SIGMA))
    return bounds.one_try(radius, DRAWS, QUORUM)


def test_it_is_never_below_the_truth_and_closes_on_it():
    true = truth(PIXELS.flatten().numpy() + 255 * RADIUS)
    gaps = [bound(trials) - true for trials in (100, 10_000, 1_000_000)]
    assert all(gap.min() >= 0 for gap in gaps) and true.min() < 1e-3 < 0.9 < true.max()
    assert gaps[0].max() > gaps[1].max() > gaps[2].max() and gaps[2].max() < 0.015


def test_that_truth_is_what_predict_does():
    images = torch.randint(
        256, (20_000, 1, 1, 4), generator=torch.Generator().manual_seed(0)
    ).byte()
    images[..., 0] = 255
    wrong = int((voters().predict(images) == 1).sum())
    assert binom.ppf(0.001, 20_000, truth(255)) < wrong < binom.isf(0.001, 20_000, truth(255))


def test_the_intervals_miss_no_more_often_than_they_say():
    generator, chances = np.random.default_rng(0), np.array([0.8, 0.15, 0.05])
    misses = 0
    for _ in range(400):
        bounds = VoteBounds.of(
            generator.multinomial(200, chances, 5), np.zeros(5, int), SIGMA, 0, 0.1
        )
        misses += (bounds.right > 0.8).any() or (bounds.wrong[:, 1:] < chances[1:]).any()
    assert 0 < misses <= 40


def test_wrong_votes_that_are_spread_over_classes_win_less():
    votes = np.array([[9000, 1000, 0, 0, 0], [9000, 250, 250, 250, 250]])
    one, spread = VoteBounds.of(votes, np.zeros(2, int), SIGMA, 0).one_try(0.8, 64, 58)
    assert spread < one / 1000


def test_the_samplers_error_widens_the_bound():
    votes = np.array([[10**9, 0]])
    exact, widened = (
        VoteBounds.of(votes, np.zeros(1, int), SIGMA, slack).one_try(1.5, 1, 1)
        for slack in (0, 0.01)
    )
    assert exact < 0.01 and widened == pytest.approx(norm.cdf(norm.ppf(0.01) + 3) + 0.01)


@pytest.mark.parametrize(
    ("hits", "expected", "is_beyond"),
    [(1, 0, True), (1, 0.01, False), (50, 45, False), (80, 45, True)],
)
def test_what_chance_explains(hits, expected, is_beyond):
    assert is_beyond_chance(hits, expected) == is_beyond
