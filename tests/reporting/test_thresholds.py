import pytest

from advkey.reporting.formats import render
from advkey.reporting.metrics import summarise

CLEAN = {"margins": [3, 1, -0.5, -1.5]}
ATTACK = {"answers": "wxxr", "margins": [1, -0.25, -1, -0.1]}


def worst(*evaluations):
    return [row.as_json() for row in summarise(evaluations) if row.attack == "worst"]


def test_the_less_accurate_keyed_model_is_lowered(evaluation, twin):
    pair = evaluation("ccrr", ATTACK, **CLEAN), twin("cccr", {"answers": "wwwr"})
    keyed, unkeyed = worst(*pair)
    assert (keyed["lowered"], keyed["keyed_accuracy"]) == ("keyed", 0.75)
    assert (keyed["error"], keyed["keyed_error"], keyed["key_gain"]) == (0.25, 0.5, 0.25)
    assert unkeyed["twin"] is None
    assert "| ≥50.0%? | 75.0%? | ≤+25.0? |" in render(pair, "markdown")


def test_the_more_accurate_keyed_model_is_never_raised(evaluation, twin):
    keyed, _ = worst(evaluation("cccr", {"answers": "wwwr"}), twin("ccrr", ATTACK, **CLEAN))
    assert (keyed["lowered"], keyed["keyed_error"], keyed["twin_error"]) == ("twin", 0.75, 0.5)


def test_no_threshold_goes_below_the_lowest_margin(evaluation, twin):
    pair = evaluation("ccrr", ATTACK, **CLEAN, lowest_margin=-0.4), twin("cccr", ATTACK)
    keyed, _ = worst(*pair)
    assert (keyed["twin_matched"], keyed["key_gain"]) == (False, None)
    assert (keyed["keyed_accuracy"], keyed["twin_accuracy"]) == (0.5, 0.75)
    assert "unmatched" in render(pair, "table")


@pytest.mark.parametrize(
    ("run", "about"),
    [
        ({}, {"family": "other"}),
        ({}, {"members": 1}),
        ({"eps": 0.1}, {}),
        ({"knows": "scheme"}, {}),
    ],
)
def test_only_a_twin_under_the_same_audit_is_compared(evaluation, twin, run, about):
    keyed, _ = worst(evaluation("cccc", ATTACK), twin("cccc", ATTACK | run, **about))
    assert keyed["twin"] is None


def test_a_twins_failed_check_marks_the_comparison(evaluation, twin, finding):
    pair = evaluation("cccc", ATTACK), twin("cccc", ATTACK, findings=[finding])
    assert "+0.0!" in render(pair, "table")


def test_the_curve_is_exact_only_at_the_deployed_threshold(evaluation):
    (row,) = worst(evaluation("ccrr", ATTACK, **CLEAN))
    assert [tuple(point.values()) for point in row["curve"]] == [
        (-2, 1, 0.75, True),
        (-0.5, 0.75, 0.5, True),
        (0, 0.5, 0.25, False),
        (1, 0.5, 0.25, True),
        (3, 0.25, 0, True),
    ]
