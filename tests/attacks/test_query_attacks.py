"""HopSkipJump and RayS, which see only the victim's decisions."""

import math
from dataclasses import replace

import pytest
import torch

from advkey.attacks import decision_based
from advkey.attacks.judge import wins
from advkey.attacks.knowledge import Oracle
from advkey.models.classifier import REJECTED
from attacking import named

each_attack = pytest.mark.parametrize(
    ("attack", "norm", "queries"),  # enough of them to converge on the linear victim
    [
        (named("hopskipjump"), "l2", 5000),
        (named("hopskipjump"), "linf", 20_000),
        (named("rays"), "linf", 600),
    ],
    ids=["hopskipjump-l2", "hopskipjump-linf", "rays"],
)


@pytest.fixture
def run(build_knowledge):
    """Gives the attack's images, which of them win, and the queries that each took."""

    def run(attack, linear, task, queries, predict=None):
        predict = predict or linear.ensemble.predict
        knows = build_knowledge("queries", linear.ensemble, task, linear)
        oracle = Oracle(predict, task.images, queries)
        images = attack(replace(knows, oracle=oracle), task).images
        assert images.dtype == torch.uint8
        assert task.ball.contains(images, task.images).all()
        won = wins(predict(images), task.labels, images, task.images, task.ball)
        return images, won, oracle.spent

    return run


@each_attack
@pytest.mark.parametrize("threshold", [0, 2], ids=["plain", "rejecting"])
def test_comes_within_five_percent_of_the_optimum(
    run, build_linear, attack, norm, queries, threshold
):
    linear = build_linear(threshold=threshold)
    task = linear.task(norm)
    images, won, _ = run(attack, linear, task, queries)
    assert won.all()
    assert (task.ball.distance(images, task.images) <= 1.05 * linear.optimum(norm) + 1e-9).all()


@each_attack
def test_bounded_wins_stop_early_and_losses_stay_within_budget(run, linear, attack, norm, queries):
    optimum = linear.optimum(norm)
    eps = {"l2": 108 / 255, "linf": 24 / 255}[norm]  # in a gap between the images' optima
    _, won, spent = run(attack, linear, linear.task(norm, eps), queries)
    assert 0 < won.sum() < len(won)
    assert torch.equal(won, optimum <= eps)
    assert spent[won].max() < queries / 2


@each_attack
def test_hopeless_images_are_given_up(run, linear, attack, norm, queries):
    _, won, spent = run(attack, linear, linear.task(norm, 2 / 255), queries)
    assert not won.any() and spent.max() < 0.6 * queries


@each_attack
@pytest.mark.parametrize("limit", [0, 1, 2, 10, 100])
def test_keeps_to_a_small_query_budget(run, linear, attack, norm, queries, limit):
    images, won, spent = run(attack, linear, linear.task(norm), limit)
    assert spent.max() <= limit
    assert won.tolist() == [limit >= 2] * len(won)  # one query for the image, one for a start
    assert torch.equal(images[~won], linear.images[~won])


@each_attack
def test_groups_charge_their_own_images(
    build_knowledge, linear, monkeypatch, attack, norm, queries
):
    monkeypatch.setattr(decision_based, "count_within", lambda values, images: 3)
    task = linear.task(norm)
    knows = build_knowledge("queries", linear.ensemble, task, linear, queries=200)
    exhausted = torch.arange(len(task.images)) % 3 == 1
    knows.oracle.spent[exhausted] = 200
    images = attack(knows, task).images
    assert torch.equal(linear.ensemble.predict(images) == task.labels, exhausted)


@each_attack
def test_progresses_where_far_corners_and_noise_are_rejected(run, linear, attack, norm, queries):
    def predict(images):
        real = torch.cat([linear.images, linear.train_images]).flatten(1).float()
        strangeness = torch.cdist(images.flatten(1).float(), real, p=math.inf).amin(1)
        return linear.ensemble.predict(images).masked_fill(strangeness > 110, REJECTED)

    linear = replace(
        linear, train_images=linear.train_images[:200], train_labels=linear.train_labels[:200]
    )
    task = linear.task(norm)
    assert predict(torch.full_like(task.images, 255)).eq(REJECTED).all()
    images, won, _ = run(attack, linear, task, queries, predict)
    assert won.all()
    assert (task.ball.distance(images, task.images) < 1.25 * linear.optimum(norm)).all()


@each_attack
def test_starts_from_white_when_no_training_image_wins(run, linear, attack, norm, queries):
    white = linear.ensemble.predict(torch.full_like(linear.images, 255))
    others = linear.labels != white
    images, labels = linear.images[others], linear.labels[others]
    linear = replace(linear, images=images, labels=labels, train_images=images, train_labels=labels)
    _, won, _ = run(attack, linear, linear.task(norm), 100)
    assert len(won) and won.all()


@each_attack
def test_leaves_a_misclassified_image_alone(run, linear, attack, norm, queries):
    task = replace(linear.task(norm), labels=1 - linear.labels)
    images, _, spent = run(attack, linear, task, queries)
    assert torch.equal(images, task.images)
    assert (spent == 1).all()


@each_attack
def test_gives_up_on_a_model_that_rejects_everything(run, build_linear, attack, norm, queries):
    linear = build_linear(threshold=math.inf)
    images, _, spent = run(attack, linear, linear.task(norm), queries)
    assert torch.equal(images, linear.images)
    assert spent.max() < 50
