import numpy as np
import pytest
import torch
from scipy.ndimage import median_filter

import advkey
from advkey.models import nic, squeezing
from advkey.store.artifact import Artifact

GUARDED = ["squeezing", "nic", "gat"]


@pytest.fixture(scope="module")
def baseline(trained):
    return lambda defense, **training: trained({"epochs": 3, **training}, defense=defense)


def error(model, **options):
    attack = advkey.attack(model, samples=20, knows="key", quick=True, **options)
    rows = Artifact.open(advkey.evaluate(model, attack)).rows().query("run >= 0")
    return rows[rows["outcome"] == "wrong"]["sample"].nunique() / 20, rows


@pytest.mark.slow
def test_gat_runs_only_the_detectors_that_matter(baseline, held_out):
    model, images = advkey.load(baseline("gat")).ensemble, torch.tensor(held_out[0])
    whole, part = model.rule.decide(model.logits(images)), model.decide(images)
    assert whole.nearest.equal(part.nearest) and whole.margin.allclose(part.margin, atol=1e-4)
    targets, inputs = (whole.nearest + 1) % 3, (images / 255).requires_grad_()
    each = model, model.towards(targets)
    slopes = [torch.autograd.grad(one.objective(inputs, targets).sum(), inputs)[0] for one in each]
    assert slopes[0].any() and slopes[0].allclose(slopes[1], atol=1e-4)
    assert (each[1].relaxed_logits(inputs) < -1e20).sum() == len(images)


def test_the_median_is_scipys_upper_middle_value():
    images = torch.rand(2, 3, 6, 7, generator=torch.Generator().manual_seed(0))
    expected = median_filter(images.numpy(), size=(1, 1, 2, 2), mode="reflect")
    assert np.array_equal(squeezing.median(images).numpy(), expected)


@pytest.mark.parametrize("bits", [1, 5])
def test_depth_reduction_is_exact_and_still_has_a_gradient(bits):
    values = (torch.arange(256) / 255).requires_grad_()
    reduced = squeezing.reduce_depth(values, bits)
    assert torch.equal(reduced, squeezing.reduce_depth(values.detach(), bits))
    assert len(reduced.unique()) == 2**bits
    assert (torch.autograd.grad(reduced.sum(), values)[0] > 0).all()


def test_non_local_means_smooths_faint_noise():
    noise = torch.randint(-2, 3, (1, 3, 16, 16), generator=torch.Generator().manual_seed(0))
    images = (128 + noise) / 255
    assert squeezing.non_local_means(images).std() < images.std() / 2
    assert squeezing.non_local_means(images[:0]).shape == images[:0].shape


def test_the_torch_machine_ranks_points_as_scikit_learns_does():
    from sklearn.svm import OneClassSVM

    points, others = torch.randn(2, 200, 5, generator=torch.Generator().manual_seed(0)) * 3 + 1
    machine = nic._OneClass(5)
    machine.fit(points)
    gamma = 1 / points.var(0, correction=0).sum().item()
    expected = OneClassSVM(nu=0.05, gamma=gamma).fit(points).score_samples(others)
    assert machine(others).exp().numpy() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("defense", GUARDED)
def test_a_guard_rejects_its_share_and_loads_as_it_was_trained(baseline, digits, defense):
    path = baseline(defense)
    artifact = Artifact.open(path)
    val = Artifact.open(artifact.input_path("dataset")).tensors()["val.images"]
    rejected = int((advkey.load(path).predict(val) == advkey.REJECTED).sum())
    assert (
        rejected
        == artifact.manifest.details["validation"]["rejected"]
        == int(0.05 * (len(val) + 1)) - 1
    )


@pytest.mark.slow
@pytest.mark.parametrize("defense", GUARDED)
def test_the_audit_beats_an_attack_on_the_network_alone(baseline, defense):
    model = baseline(defense)
    oblivious, rows = error(model, attack="cw-l2", eps="inf", oblivious=True)
    assert set(rows["attack"]) == {"oblivious:cw-l2"}
    assert (rows["nearest"] == rows["target"]).mean() > 0.9  # the network itself is fooled
    adaptive, _ = error(model, eps=1)
    assert oblivious < 0.5 < 0.9 <= adaptive


def test_baselines_share_the_plain_network(baseline):
    networks = [advkey.load(baseline(d)).members[0].network for d in ["plain", "squeezing", "gat"]]
    for network in networks[1:]:
        assert all(map(torch.equal, network.parameters(), networks[0].parameters(), strict=True))


def test_the_generative_rule_ignores_the_classifier(baseline):
    integrated, generative = (
        advkey.load(baseline("gat", rule=rule)).ensemble.rule
        for rule in ("integrated", "generative")
    )
    row = torch.tensor([[[9.0, 0, 0, 50, 60, -50]]])
    assert integrated.decide(row).prediction.tolist() == [0]
    assert generative.decide(row).prediction.tolist() == [1]


def test_the_invalid_class_takes_noise_and_leaves_digits(baseline, held_out):
    model = advkey.load(baseline("invalid-class"))
    noise = np.random.default_rng(0).integers(0, 256, held_out[0].shape, np.uint8)
    assert (model.predict(noise) == advkey.REJECTED).all()
    assert (model.predict(held_out[0]) == held_out[1]).mean() > 0.9


def test_match_gives_another_models_validation_accuracy(baseline):
    other = baseline("plain", reject_rate=0.3)
    matched = baseline("squeezing", match=other)
    correct = [Artifact.open(m).manifest.details["validation"]["correct"] for m in (other, matched)]
    assert correct[0] + 1 == correct[1]  # the image on the threshold counts as accepted


def test_options_that_do_not_fit_are_refused(cli, baseline, digits):
    model = baseline("plain")
    data = advkey.encode_dataset(digits, defense="plain")
    cli("attack", model, "--attack", "cw-l2", "--oblivious").assert_refused("--oblivious aims")
    cli("train", data, "--rule", "generative").assert_refused("does not apply")
    cli("train", data, "--match", model, "--reject-rate", 0.1).assert_refused("Give one of")
    cli("train", data, "--accuracy", 98).assert_refused("a fraction")
    cli("train", data, "--adversarial", 8).assert_refused("--adversarial is on the 0–1 scale")
    cli("train", data, "--steps", 0).assert_refused("at least 1")


def test_a_guard_is_never_paired_with_a_retrained_network(digits, tmp_path, monkeypatch):
    def train(defense, **options):
        encoded = advkey.encode_dataset(digits, defense=defense)
        return Artifact.open(advkey.train(encoded, steps=3, artifacts=tmp_path, **options))

    before = train("nic").tensors()["guard.0.joint.centre"]
    monkeypatch.setattr("advkey.training.loop._WARM_UP_STEPS", 2)  # as other arithmetic would
    train("plain", force=True)
    assert not torch.equal(train("nic", reject_rate=0.1).tensors()["guard.0.joint.centre"], before)
