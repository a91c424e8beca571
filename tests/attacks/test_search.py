import pytest
import torch

from advkey.attacks.apgd import AutoPgd
from advkey.attacks.constraints import constraint_for
from advkey.attacks.judge import wins
from advkey.attacks.objective import untargeted
from advkey.attacks.outlook import Outlook, SteadyOutlook
from advkey.audit.sampling import audit_order
from advkey.models.adapters import SoftmaxRule
from advkey.models.rules import LikelihoodRule, SumRule
from advkey.threat import ThreatModel
from attacking import named, run_attack


@pytest.mark.parametrize(
    ("norm", "eps"), [("linf", 8 / 255), ("l2", 6 / 255), ("l2", 0.5), ("l2", 9), ("l0", 3)]
)
@pytest.mark.parametrize("spread", [0.6, 20, 400])
def test_rounding_never_leaves_the_ball(norm, eps, spread):
    clean = torch.randint(256, (200, 3, 5, 7), dtype=torch.uint8)
    ball = constraint_for(ThreatModel(norm, eps), clean.shape[1:])
    images = ball.to_bytes(clean + spread * torch.randn(clean.shape), clean)
    assert ball.contains(images, clean).all()
    assert (images != clean).any()
    assert torch.equal(ball.to_bytes(images, clean), images)


@pytest.mark.parametrize(("text", "levels"), [("0.3", 76), ("8/255", 8), (8 / 255, 8), ("1", 255)])
def test_linf_rounds_down_to_byte_levels(text, levels):
    assert ThreatModel.parse("linf", text).eps == levels / 255


def test_a_win_is_within_budget_accepted_and_wrong():
    clean = torch.zeros(4, 1, 2, 2, dtype=torch.uint8)
    images = clean + torch.tensor([8, 8, 8, 9], dtype=torch.uint8).view(4, 1, 1, 1)
    ball = constraint_for(ThreatModel("linf", 8 / 255), (1, 2, 2))
    won = wins(torch.tensor([1, 0, -1, 1]), torch.zeros(4), images, clean, ball)
    assert won.tolist() == [True, False, False, False]


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("attack", [named("apgd"), named("byte-search")])
def test_searches_reach_a_linear_models_optimum(build_linear, build_knowledge, attack, norm):
    linear = build_linear(classes=4, count=40)
    optimum = linear.optimum(norm)
    task = linear.task(norm, optimum.median().item())
    images = attack(build_knowledge("key", linear.ensemble, task), task).images
    won = wins(linear.ensemble.predict(images), task.labels, images, task.images, task.ball)
    assert won[optimum * 1.05 <= task.ball.threat.eps].all()


def test_any_first_n_samples_are_stratified():
    labels = torch.tensor([0] * 600 + [1] * 300 + [2] * 100)
    order = audit_order(labels)
    assert sorted(order.tolist()) == list(range(1000))
    assert labels[order[:50]].bincount().tolist() == [30, 15, 5]
    assert order[:50].max() > 900


@pytest.mark.parametrize(
    ("images", "gain", "kept"),
    [(20, 0.1, [True, False]), (20, 0, [True, True]), (2, 0.1, [True, True])],
)
def test_a_search_gives_up_only_on_evidence(images, gain, kept):
    outlook, gaps = Outlook(), torch.tensor([0.3, 3.0]).repeat(images // 2)
    assert outlook.within_reach(gaps, gaps * torch.inf, 1 / 64).all()
    assert outlook.within_reach(gaps, torch.full_like(gaps, gain), 1 / 32)[:2].tolist() == kept


def test_hopeless_targets_are_dropped_at_no_loss(build_linear, build_knowledge):
    linear, passes = build_linear(classes=10, count=200), []
    optimum = linear.optimum("linf")
    eps = optimum.sort().values[20].item()
    task = linear.task("linf", eps, "apgd")
    knows = build_knowledge("key", linear.ensemble, task)
    trunk = linear.ensemble.scorers[0].trunk
    with trunk.register_forward_hook(lambda _, __, logits: passes.append(len(logits))):
        found = run_attack(knows, task)
    assert (linear.ensemble.predict(found.images) != task.labels).equal(optimum <= eps)
    in_full = AutoPgd.targets * AutoPgd.screening_steps + AutoPgd.finalists * AutoPgd.steps
    assert sum(passes) < in_full * (optimum > eps).sum() / 2


def test_pgd_gives_up_on_hopeless_images_at_no_loss(build_linear, build_knowledge, monkeypatch):
    linear, passes, outcomes = build_linear(classes=4, count=200), [], []
    task = linear.task("linf", linear.optimum("linf").sort().values[40].item(), "pgd")
    knows = build_knowledge("key", linear.ensemble, task)
    trunk = linear.ensemble.scorers[0].trunk
    for _ in range(2):
        with trunk.register_forward_hook(lambda _, __, logits: passes.append(len(logits))):
            passes.clear(), torch.manual_seed(0)
            found = run_attack(knows, task)
        outcomes.append((sum(passes), linear.ensemble.predict(found.images) != task.labels))
        monkeypatch.setattr("advkey.attacks.pgd.SteadyOutlook", lambda steps: None)
    (shortened, won), (in_full, won_in_full) = outcomes
    assert won.equal(won_in_full) and won.sum() >= 30
    assert shortened < 0.8 * in_full


def test_pgd_waits_for_an_image_that_another_shows_can_still_leap():
    outlook, everyone = SteadyOutlook(100), torch.arange(3)
    assert outlook.within_reach(torch.tensor([0.0, -6, -20]), everyone, 45) is None
    going = outlook.within_reach(torch.tensor([1.0, -6, -20]), everyone, 50)
    assert going.tolist() == [True, True, False]


@pytest.mark.parametrize(
    "rule", [SumRule(torch.zeros(1, 6)), LikelihoodRule(torch.eye(6)[None]), SoftmaxRule(6, 0.8)]
)
def test_the_untargeted_score_is_that_of_the_best_wrong_class(rule):
    logits, labels = 3 * torch.randn(1, 200, 6), torch.arange(200) % 6
    each = [rule.objective(logits, (labels + shift) % 6) for shift in range(1, 6)]
    assert untargeted(rule, logits, labels).allclose(torch.stack(each).amax(0))
