"""The model as ART sees it, and the attacks that run on ART."""

import os
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from advkey.attacks.constraints import constraint_for
from advkey.attacks.judge import wins
from advkey.errors import AdvkeyError
from advkey.models.art_view import art_classifier
from advkey.models.classifier import REJECTED
from advkey.models.ensemble import Ensemble
from advkey.models.rules import DistanceRule, SumRule
from advkey.models.scorer import Scorer
from advkey.threat import ThreatModel
from attacking import Task, named, run_attack


@pytest.fixture(autouse=True)
def seed_arts_generators():
    np.random.seed(0)
    random.seed(0)


def won(linear, task, found):
    predictions = linear.ensemble.predict(found.images)
    return wins(predictions, task.labels, found.images, task.images, task.ball)


def plain_scorer(trunk):
    return Scorer(torch.arange(256)[:, None] / 255, nn.Identity(), trunk, has_table=False)


@pytest.mark.parametrize("ties", ["reject", "nearest"])
@pytest.mark.parametrize("tau", [0.0, 1.5])
def test_the_argmax_is_the_models_decision_on_the_rounded_bytes(tau, ties):
    codes = torch.tensor([[[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 1]]] * 2)
    scorer = Scorer(torch.randn(256, 1) * 5, nn.Identity(), nn.Flatten(), has_table=True)
    ensemble = Ensemble([scorer, scorer], DistanceRule(codes, tau, ties))
    inputs = torch.rand(500, 1, 2, 2, dtype=torch.float64)
    scores = art_classifier(ensemble, (1, 2, 2)).predict(inputs.numpy())
    expected = ensemble.predict((inputs * 255).round().byte())
    assert expected.unique().tolist() == [REJECTED, 0, 1, 2, 3]
    assert np.isfinite(scores).all()
    assert scores.argmax(1).tolist() == expected.masked_fill(expected == REJECTED, 4).tolist()


def test_a_margin_of_exactly_zero_is_accepted():
    ensemble = Ensemble([plain_scorer(nn.Flatten())], SumRule(torch.zeros(1, 2)))
    scores = art_classifier(ensemble, (1, 1, 2)).predict(np.zeros((1, 1, 1, 2)))[0]
    assert scores[ensemble.predict(torch.zeros(1, 1, 1, 2).byte())] > scores[2]


@pytest.mark.slow
def test_importing_art_needs_no_home_and_leaves_logging_alone(tmp_path):
    (tmp_path / ".art").touch()  # a file, where ART wants a folder
    script = (
        "import logging, sys; from advkey.models.art_view import import_art\n"
        "logging.basicConfig(filename=sys.argv[1], filemode='w', format='%(message)s')\n"
        "import_art(); logging.warning('still open')"
    )
    log, environment = tmp_path / "log", os.environ | {"HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script, log], env=environment, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
    assert log.read_text().endswith("still open\n")


@pytest.mark.parametrize("attack", [named("pgd"), named("square")])
@pytest.mark.parametrize(("norm", "slack"), [("linf", 1.3), ("l2", 2.5)])
def test_attacks_press_on_past_rejection(build_linear, build_knowledge, attack, norm, slack):
    linear = build_linear(threshold=2.5)
    budget = ThreatModel.parse(norm, slack * linear.optimum(norm).max().item())
    task = linear.task(norm, budget.eps)
    assert won(linear, task, attack(build_knowledge("key", linear.ensemble, task), task)).all()


def test_square_runs_the_model_once_an_iteration_without_gradients(linear, build_knowledge):
    calls = []
    trunk = linear.ensemble.scorers[0].trunk
    trunk.register_forward_hook(lambda *_: calls.append(torch.is_grad_enabled()))
    task = replace(linear.task("linf", 1 / 255), quick=True)
    named("square")(build_knowledge("key", linear.ensemble, task), task)
    assert 100 < len(calls) <= 502
    assert not any(calls)


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("shape", [(1, 3, 3), (3, 5, 17), (3, 23, 4), (1, 2, 9)])
def test_square_takes_awkward_shapes_or_says_why_not(build_knowledge, shape, norm):
    images = torch.full((2, *shape), 128, dtype=torch.uint8)
    trunk = nn.Sequential(nn.Flatten(), nn.Linear(images[0].numel(), 2))
    ensemble = Ensemble([plain_scorer(trunk)], SumRule(torch.zeros(1, 2)))
    ensemble.rule.threshold = 100.0  # nothing wins, so every size of square gets tried
    labels = ensemble.decide(images).nearest
    task = Task("square", images, labels, constraint_for(ThreatModel(norm, 0.2), shape), quick=True)
    knows = build_knowledge("key", ensemble, task)
    if min(shape[1:]) < 3:
        with pytest.raises(AdvkeyError, match="3 pixels a side"):
            named("square")(knows, task)
        return
    found = named("square")(knows, task).images
    before, after = (
        ensemble.rule.objective(ensemble.logits(x), 1 - labels) for x in (images, found)
    )
    assert (after > before).all()
    assert task.ball.contains(found, images).all()


@pytest.mark.parametrize("name", ["FastGradientMethod", "ProjectedGradientDescent", "DeepFool"])
def test_arts_own_attacks_work_by_name(linear, build_knowledge, name, capsys):
    task = linear.task("l2", 2.0, f"art:{name}")
    found = run_attack(build_knowledge("key", linear.ensemble, task), task)
    assert won(linear, task, found).all()
    assert capsys.readouterr().out == ""


def test_at_queries_art_sees_only_the_oracle_and_stops_at_its_limit(build_linear, build_knowledge):
    linear = build_linear(threshold=1.0, count=3)
    task = linear.task("l2", name="art:HopSkipJump")
    knows = build_knowledge("queries", linear.ensemble, task, queries=300)
    found = run_attack(replace(knows, shadow=None, surrogates=None), task)
    assert knows.oracle.spent.tolist() == [300] * 3
    assert won(linear, task, found).all()


@pytest.mark.parametrize(
    ("name", "level", "norm", "message"),
    [
        ("Deepfool", "key", "l2", "Did you mean 'DeepFool'"),
        ("DeepFool", "queries", "l2", "needs gradients"),
        ("LaserAttack", "key", "l2", "Add --set iterations=VALUE"),
        ("FastGradientMethod", "key", "l0", "no l0 form"),
    ],
)
def test_a_class_that_cannot_run_is_a_users_error(
    linear, build_knowledge, name, level, norm, message
):
    task = linear.task(norm, 2, f"art:{name}")
    with pytest.raises(AdvkeyError, match=message):
        run_attack(build_knowledge(level, linear.ensemble, task), task)
