import json

import pytest

from advkey.intervals import wilson


def column(rows, attack, field):
    return [row[field] for row in rows if row["attack"] == attack]


def only(rows, attack):
    (row,) = (row for row in rows if row["attack"] == attack)
    return row


@pytest.mark.parametrize(
    ("hits", "trials", "interval"),
    [(0, 10, (0, 0.2775)), (10, 10, (0.7225, 1)), (81, 263, (0.2553, 0.3662))],
)
def test_wilson_interval(hits, trials, interval):
    assert wilson(hits, trials) == pytest.approx(interval, abs=1e-4)


def test_clean_and_harmless_rows(summary, evaluation):
    rows = summary([evaluation("ccwr" + "c" * 4, jpeg="crcc")])
    clean, jpeg = rows
    assert (clean["accuracy"], clean["rejected"], clean["error"]) == (0.75, 0.125, 0.125)
    assert (jpeg["samples"], jpeg["accuracy"], jpeg["rejected"]) == (4, 0.75, 0.25)
    assert jpeg["still_accepted"] == pytest.approx(2 / 3)


def test_worst_case_takes_in_lower_levels_and_clean_errors(summary, evaluation):
    runs = [{"answers": "..w.", "knows": "key"}, {"answers": "cwcr", "knows": "nothing"}]
    rows = summary([evaluation("wcccwr", *runs)])
    assert column(rows, "worst", "knows") == ["nothing", "key"]
    assert column(rows, "worst", "error") == [0.5, 0.75]
    assert column(rows, "worst", "rejected") == [0.25, 0.25]
    assert column(rows, "worst", "samples") == [4, 4]
    assert column(rows, "worst", "tries") == [1, 2]
    assert column(rows, "worst", "clean_rejected") == [1 / 6, 1 / 6]


def test_a_run_in_a_cascade_is_scored_on_its_probe(summary, evaluation):
    first = {"answers": "wccc", "attack": "cheap", "probe": [0, 1]}
    second = {"answers": "ccww", "attack": "costly", "probe": [0, 1]}
    rows = summary([evaluation("cccc", first, second)])
    assert (only(rows, "costly")["samples"], only(rows, "costly")["error"]) == (2, 0)
    assert only(rows, "worst")["error"] == 0.75


def test_several_tries_an_image(summary, evaluation):
    run = {"answers": "wwr wrc", "l2": [5, 2, 0.1, 1, 0.1, 0.1]}
    row = only(summary([evaluation("ccc", run)]), "pgd")
    assert (row["error"], row["mean_error"], row["detection"]) == (2 / 3, 0.5, 0.4)
    assert (row["tries"], row["median_l2"]) == (2, 2)


def test_a_model_that_rejects_everything_gives_strict_json(summary, evaluation):
    run = {"answers": "rx", "margins": [-float("inf")] * 2, "eps": None, "norm": "l2"}
    rows = summary([evaluation("rr", run, margins=run["margins"], jpeg="rr")], by_class=True)
    worst = json.loads(json.dumps(rows, allow_nan=False))[2]
    assert (worst["error"], worst["rejected"], worst["detection"]) == (0, 1, 1)
    assert worst["median_l2"] is worst["eps"] is rows[1]["still_accepted"] is None


def test_files_merge_without_counting_anything_twice(summary, evaluation):
    one, other = {"answers": "wccc"}, {"answers": "cwcc"}
    apart = [evaluation("cccr", one), evaluation("cccr", one), evaluation("cccr", other, one)]
    rows = summary(apart)
    assert rows == summary([evaluation("cccr", one, other)])
    assert (only(rows, "worst")["error"], only(rows, "worst")["tries"]) == (0.5, 2)


def test_other_members_and_budgets_stay_apart(summary, evaluation):
    both = evaluation("cc", {"answers": "wc"}, {"answers": "cc", "eps": 8 / 255})
    rows = summary([both, evaluation("cc", {"answers": "ww"}, members=1)])
    assert column(rows, "worst", "error") == [0.5, 0, 1]
    assert column(rows, "worst", "differs_in") == [[], ["ε"], []]


def test_other_data_and_images_are_not_comparable(summary, evaluation):
    elsewhere = evaluation("ccc", {"answers": "ccc"}, model="m2", setup="s2", dataset_digest="d2")
    rows = summary([evaluation("cc", {"answers": "wc"}), elsewhere])
    assert column(rows, "worst", "differs_in") == [[], ["data", "images"]]
    assert column(rows, "none", "comparable") == [True, False]


def test_a_failed_check_marks_only_its_own_figures(summary, evaluation, finding):
    runs = [{"answers": "c", "knows": "scheme"}, {"answers": "c"}, {"answers": "c", "eps": 0.1}]
    findings = [finding, finding | {"passed": True, "knows": ["scheme"]}]
    rows = summary([evaluation("c", *runs, findings=findings)])
    assert column(rows, "worst", "reliable") == [True, False, True]
    assert column(rows, "pgd", "reliable") == [True, False, True]


def test_a_full_audit_makes_a_level_whole(summary, evaluation):
    quick = evaluation("cc", {"answers": "wc", "partial": True})
    assert only(summary([quick]), "worst")["partial"]
    assert not only(summary([quick, evaluation("cc", {"answers": "wc"})]), "worst")["partial"]


def test_by_class_shows_what_the_average_hides(summary, evaluation):
    rows = summary([evaluation("cccc", {"answers": "cwcw"})], by_class=True)
    assert column(rows, "worst", "class") == [None, "cat", "dog"]
    assert column(rows, "worst", "error") == [0.5, 0, 1]


def test_a_win_under_a_smaller_budget_counts_under_a_larger_one(summary, evaluation):
    small = {"answers": "wccc", "eps": 8 / 255, "knows": "scheme"}
    large = [{"answers": "cwcc", "knows": level} for level in ("nothing", "key")]
    rows = summary([evaluation("cccc", small, *large)])
    assert column(rows, "worst", "error") == [0.25, 0.25, 0.5]
