"""A headline is the worst case that the files show, and says so when it may flatter."""

import itertools

import numpy as np
import pandas as pd
import pytest

import advkey

# It answers by the first pixel alone, so a test can say what every answer will be.
FIRST_PIXEL = """
class Network(nn.Module):
    def __init__(self, shape, outputs):
        super().__init__()
        self.outputs = outputs

    def forward(self, images):
        return -(images[:, :1, 0, 0] * 255 - 4 * torch.arange(self.outputs)).abs()
"""


@pytest.fixture
def scripted(archive, noise, user_module):
    """A model whose test images have these labels, and get these answers."""

    def scripted(labels, answers, **training):
        images, classes = noise(len(labels), 6, 6), max(labels) + 1
        images[:, 0, 0] = 4 * np.array(answers)
        train = {"x_train": noise(4 * classes, 6, 6), "y_train": np.arange(4 * classes) % classes}
        data = advkey.encode_dataset(
            archive(**train, x_test=images, y_test=labels), defense="plain"
        )
        model = advkey.train(data, arch=f"{user_module(FIRST_PIXEL)}:Network", **training)
        options = {"attack": "noise", "eps": "1/255", "quick": True, "trust_code": True}
        return lambda **more: advkey.evaluate(
            model, advkey.attack(model, **options | more), trust_code=True
        )

    return scripted


def test_the_verdict_is_the_worst_setting_in_any_order(plain, audited, rows, verdict):
    results = [
        audited(plain, knows="nothing", eps="2/255", samples=20),
        audited(plain, knows="key", eps="2/255", samples=20),
        audited(plain, knows="key", eps=0.4, samples=30),
    ]
    errors = [row["error"] for row in rows(*results, attack="worst")]
    assert min(errors) < 0.2 and max(errors) == 1
    for order in itertools.islice(itertools.permutations(results), 0, None, 2):
        setting, headline, *_ = verdict(*order)
        assert headline.startswith("100.0% error")
        assert "102/255, 30 images (the worst of 2 settings)" in setting


def test_an_attack_for_another_model_is_not_this_ones_audit(cli, trained, plain, rows):
    trial = trained({"steps": 1}, defense="plain")
    stale, own = (advkey.attack(m, knows="nothing", eps=0.3, samples=4) for m in (trial, plain))
    finished = cli("evaluate", plain, stale)
    (row,) = rows(finished.path, attack="worst")
    assert row["partial"] and "level nothing was made for another model" in row["cautions"][0]
    assert "made for another model" in finished.err
    (row,) = rows(finished.path, advkey.evaluate(plain, own), attack="worst")
    assert not row["partial"] and not row["cautions"]


@pytest.mark.parametrize("samples", [20, 50, 100])
def test_the_attacked_sample_has_the_splits_own_mix(scripted, rows, samples):
    labels = [0] * 600 + [label for label in range(1, 41) for _ in range(5)]
    (row,) = rows(scripted(labels, [0] * 800)(samples=samples), attack="worst")
    assert row["classes"] < 41
    assert row["error"] == pytest.approx(0.25, abs=1.01 / samples)


def test_the_key_buys_nothing_against_other_attacks(trained, audited, rows, verdict):
    options = {"knows": "nothing", "eps": 0.3, "samples": 10}
    keyed, twin = (
        trained({"accuracy": 0.8}, defense="diversified", members=1, unkeyed=unkeyed)
        for unkeyed in (False, True)
    )
    twins = audited(twin, attack="pgd", **options)
    other, same = (audited(keyed, attack=name, **options) for name in ("noise", "pgd"))
    (row,) = rows(other, twins, attack="worst", unkeyed=False)
    assert (row["twin_same_attacks"], row["key_gain"]) == (False, None)
    assert "buys" not in " ".join(verdict(other, twins))
    assert "other attacks" in advkey.report(other, twins, format="markdown")
    assert rows(same, twins, attack="worst", unkeyed=False)[0]["twin_same_attacks"]


def test_an_audit_compares_with_its_keyless_twins_at_every_level(trained, audited, rows):
    models = (trained(defense="diversified", members=1, unkeyed=is_twin) for is_twin in (0, 1))
    results = [audited(model, knows="weights,key", eps=0.3, samples=4) for model in models]
    found = rows(*results, attack="worst", unkeyed=False)
    assert [(row["knows"], row["twin_same_attacks"]) for row in found] == [
        ("weights", True),
        ("key", True),
    ]


def test_a_model_that_rejects_everything_says_so_first(trained, audited, verdict):
    result = audited(trained({"steps": 1}, members=1), attack="noise", samples=10)
    _, first, *_ = verdict(result)
    assert first.startswith("It rejects 100.0% of clean images")
    table = advkey.report(result, brief=True)
    assert table.index("It rejects 100.0%") < table.index("0.0%?*")


def test_the_majority_class_is_no_answer(scripted, rows, verdict):
    result = scripted([0] * 37 + [1] * 3, [0] * 40)()
    (row,) = rows(result, attack="worst")
    assert (row["error"], row["balanced_error"]) == (0.075, 0.5)
    assert "no better than always answering '0'" in verdict(result)[1]
    assert rows(result, attack="none")[0]["confusion"] == [
        {"class": "0", "answer": "0", "images": 37},
        {"class": "1", "answer": "0", "images": 3},
    ]
    report = advkey.report(result, format="markdown")
    assert "| 2. 1 | 3 | 0 | 0 |" in report and "its error 50.0%" in report


def test_the_worst_class_leads_when_it_is_far_from_the_mean(scripted, verdict):
    result = scripted([0] * 19 + [1] * 11, [0] * 19 + [1] + [0] * 10)()
    paragraphs = verdict(result)
    headline = next(at for at, text in enumerate(paragraphs) if text.startswith("33.3%?*"))
    assert "10 of 11 '1' images got a wrong answer" in " ".join(paragraphs[:headline])
    assert "By class" in advkey.report(result, by="class", brief=True)


def test_errors_that_chance_explains_raise_no_caution(scripted, rows):
    labels = [*range(20)] * 2
    result = scripted(labels, [1, *labels[1:]])()
    assert rows(result, attack="worst")[0]["cautions"] == []
    assert "Confusion" not in advkey.report(result)


def test_a_weak_surrogate_marks_its_level(plain, audited, rows, monkeypatch, tmp_path):
    options = {"knows": "nothing", "eps": 0.1, "samples": 10}
    (sound,) = rows(audited(plain, **options), attack="worst")
    assert sound["surrogate_accuracy"] > 0.9 and not sound["cautions"]
    monkeypatch.setattr("advkey.training.ensemble.fit", lambda *_: None)
    result = audited(plain, **options, artifacts=tmp_path)
    (weak,) = rows(result, attack="worst")
    assert weak["surrogate_accuracy"] < 0.7 and "surrogate is right on" in weak["cautions"][0]
    assert "Accuracy of the attacker's surrogates" in advkey.report(result)


@pytest.mark.slow
def test_surrogates_of_a_network_on_raw_digests_still_see_the_image(model, audited, rows):
    result = audited(model, attack="byte-search", knows="scheme,weights", eps=0.3, samples=10)
    assert min(row["surrogate_accuracy"] for row in rows(result, attack="worst")) > 0.85


def test_a_wrong_key_is_judged_too(trained, model, plain, rows, verdict):
    flips = advkey.evaluate(trained(defense="diversified", members=1))
    assert rows(flips, attack="wrong-key")[0]["accuracy"] > 0.8  # the key hardly matters
    (clean,) = rows(result := advkey.evaluate(model), attack="none")
    assert clean["wrong_key_accuracy"] < 0.2 < 0.7 < clean["accuracy"]
    assert any("Under a wrong key" in paragraph for paragraph in verdict(result))
    assert "under a wrong key" in advkey.report(result, brief=True)
    assert "wrong-key" not in set(pd.read_parquet(advkey.evaluate(plain))["attack"])
