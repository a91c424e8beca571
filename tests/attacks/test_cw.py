"""Carlini and Wagner's attacks, against optima that are known exactly."""

import math
from dataclasses import replace

import pytest
import torch
from torch import nn

from advkey.attacks.carlini_wagner import carlini_wagner
from advkey.attacks.objective import Objective
from advkey.models.rules import DistanceRule
from attacking import named

NORMS = ["l2", "linf", "l0"]


def fewest_pixels(linear):
    logits = linear.ensemble.logits(linear.images)[0]
    shortfall = logits.gather(1, linear.labels[:, None]) - logits + linear.ensemble.rule.threshold
    slope = linear.weights - linear.weights[linear.labels, None]
    gains = slope * ((slope > 0).float() - linear.images.flatten(1)[:, None] / 255)
    totals = gains.sort(descending=True).values.cumsum(2)
    return (totals <= shortfall[..., None]).sum(2).amin(1) + 1


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("classes", "threshold"), [(2, 0.0), (2, 2.0), (4, 0.0)])
def test_comes_within_five_percent_of_the_optimum(
    build_linear, build_knowledge, norm, classes, threshold
):
    linear = build_linear(classes, threshold, count=40)
    task = linear.task(norm)
    found = named("cw-l2")(build_knowledge("nothing", linear.ensemble, task), task)
    missed = linear.ensemble.predict(found.images) != found.targets
    distances = task.ball.distance(found.images, linear.images[found.sources])
    closest = distances.masked_fill(missed, math.inf).view(40, -1).amin(1)
    optimum = fewest_pixels(linear) if norm == "l0" else linear.optimum(norm)
    assert (closest <= 1.05 * optimum).all()


@pytest.mark.parametrize(("norm", "eps"), [("l2", 0.1), ("linf", 2 / 255), ("l0", 1)])
def test_a_budget_too_small_confines_the_result(linear, build_knowledge, norm, eps):
    task = linear.task(norm, eps)
    found = named("cw-l2")(build_knowledge("nothing", linear.ensemble, task), task)
    distances = task.ball.distance(found.images, linear.images)
    assert found.images.dtype == torch.uint8
    assert ((distances > 0.9 * eps) & (distances <= eps + 1e-9)).all()


@pytest.mark.parametrize("norm", NORMS)
def test_multi_bit_labels_are_pushed_all_the_way_to_acceptance(linear, norm):
    codes = torch.tensor([[1, 0, 0], [0, 1, 0], [0, 0, 1]])
    rule = DistanceRule(torch.stack([codes, codes.roll(1, 0)]), tau=0.0, ties="reject")
    weights = nn.init.orthogonal_(torch.empty(6, 36)) * 8

    def logits(inputs):
        return ((inputs.flatten(1) - 0.5) @ weights.T).view(-1, 2, 3).transpose(0, 1)

    targets = torch.arange(len(linear.images)) % 3
    found = carlini_wagner(
        Objective(logits, rule, linear.images, targets), linear.task(norm).ball, 100
    )
    decision = rule.decide(logits(found / 255))
    assert torch.equal(decision.prediction, targets)
    assert decision.margin.median() < 1  # confidence 0: it goes no further than it must


def test_under_tanh_it_still_finds_the_fewest_pixels(build_linear, build_knowledge):
    linear = build_linear(count=40)
    task = linear.task("l0")
    found = named("tanh-cw-l2")(build_knowledge("nothing", linear.ensemble, task), task)
    assert torch.equal(linear.ensemble.predict(found.images), found.targets)
    extra = task.ball.distance(found.images, linear.images) - fewest_pixels(linear)
    assert extra.max() <= 1 and extra.mean() < 0.3


@pytest.mark.parametrize("name", ["sparse-pgd", "sparse-rs"])
def test_sparse_attacks_win_with_the_fewest_pixels(build_linear, build_knowledge, name):
    linear = build_linear(count=40)
    fewest = fewest_pixels(linear)
    task = replace(linear.task("l0", float(fewest.median())), quick=True)
    found = named(name)(build_knowledge("key", linear.ensemble, task), task).images
    assert task.ball.contains(found, linear.images).all()
    assert torch.equal(linear.ensemble.predict(found) != linear.labels, fewest <= fewest.median())


def test_under_tanh_black_pixels_move_less(linear, build_knowledge):
    images = linear.images * (linear.images > 128)
    task = replace(linear.task("l2"), images=images, labels=linear.ensemble.predict(images))
    knows = build_knowledge("nothing", linear.ensemble, task)
    clipped, through_tanh = (
        attack(knows, task).images[images == 0].float().mean()
        for attack in (named("cw-l2"), named("tanh-cw-l2"))
    )
    assert through_tanh < clipped / 2


def test_zhus_starts_at_random_and_stops_at_a_lead_of_kappa(linear):
    rule, starts = DistanceRule(torch.eye(2)[None], tau=0.0, ties="reject"), []
    weights = nn.init.orthogonal_(torch.empty(2, 36)) * 8

    def logits(inputs):
        starts.append(inputs)
        return ((inputs.flatten(1) - 0.5) @ weights.T)[None]

    targets = 1 - rule.decide(logits(linear.images / 255)).nearest
    aim, ball = Objective(logits, rule, linear.images, targets), linear.task("l2", 1.0).ball
    found = carlini_wagner(aim, ball, 100, tanh=True, zhu=True)
    assert ball.distance(starts[1] * 255, linear.images).min() > 0.5
    distances = (logits(found / 255)[0].sigmoid()[:, None] - torch.eye(2)).norm(dim=2)
    leads = (distances[:, 0] - distances[:, 1]) * (2 * targets - 1)
    assert leads.min() >= 0.1 and leads.median() < 0.15
