"""`report --max-error --min-accuracy`."""

import pytest

import advkey
from advkey.reporting.gate import rulings
from advkey.reporting.metrics import summarise

CLEAN = "c" * 100
FIVE = {"answers": "w" * 5 + "c" * 95}  # whose interval runs from 2.2% to 11.2%


def failures(*evaluations, max_error=0.12, min_accuracy=None):
    found = rulings(summarise(evaluations), max_error, min_accuracy)
    return " ".join(ruling.reason for ruling in found if not ruling.passed)


def test_it_judges_the_ends_of_the_intervals(evaluation):
    audited = evaluation(CLEAN, FIVE)
    assert not failures(audited, min_accuracy=0.96)
    assert "error of 5.0% on 100 images, so with 95% confidence at most 11.2%" in failures(
        audited, max_error=0.11
    )
    assert "at least 96.3%" in failures(audited, min_accuracy=0.97)


def test_every_threat_of_every_model_must_pass(evaluation, twin):
    wide = {"answers": "w" * 30 + "c" * 70, "norm": "l2", "eps": 3.0}
    assert "At L2 ε = 3" in failures(evaluation(CLEAN, FIVE, wide))
    assert "neither an audit nor a proof" in failures(evaluation(CLEAN, FIVE), twin(CLEAN))


def test_the_strongest_level_counts(evaluation):
    weak = {"answers": CLEAN, "knows": "nothing"}
    assert not failures(evaluation(CLEAN, weak), max_error=0.05)
    assert "level key" in failures(evaluation(CLEAN, weak, FIVE), max_error=0.05)


def test_what_cannot_vouch_for_a_model(evaluation, finding):
    assert "quick or partial" in failures(evaluation(CLEAN, FIVE | {"partial": True}))
    assert "unreliable" in failures(evaluation(CLEAN, FIVE, findings=[finding]))
    assert "rejects 100.0%" in failures(evaluation("r" * 100, {"answers": "r" * 100}))


def test_a_quick_audit_can_still_refute(evaluation):
    more = {"answers": "w" * 15 + "c" * 5, "partial": True}
    assert "attacks found an error of 75.0%" in failures(evaluation(CLEAN, FIVE, more))


def test_a_lucky_small_audit_does_not_outweigh_a_larger_one(evaluation):
    clean, large = "c" * 1000, {"answers": "c" * 910 + "w" * 90}
    assert not failures(evaluation(clean, {"answers": "c" * 200}), max_error=0.1)
    assert "1,000 images" in failures(
        evaluation(clean, large, {"answers": "c" * 200}), max_error=0.1
    )


def test_a_proof_passes_and_the_exit_status_tells(cli, trained):
    model = trained(defense="smoothed", sigma=0.25)
    proof = advkey.certify(model, eps=0.2, samples=60, trials=1000)
    run = cli("report", proof, "--max-error", 0.5, "--min-accuracy", 0.7)
    assert run.status == 0 and "a proof for 1e+12 tries bounds" in run.err
    run = cli("report", proof, "--max-error", 0.01)
    assert run.status == 1 and "FAILS" in run.err and "Proven error" in run.out
    with pytest.raises(advkey.LimitNotMet) as raised:
        advkey.report(proof, max_error=0.01)
    assert raised.value.report == run.out
    few = advkey.certify(model, eps=0.2, samples=60, trials=1000, queries=0, work=1)
    assert "under 10,000 tries" in cli("report", few, "--max-error", 0.5).err
    cli("report", proof, "--max-error", 10).assert_refused("fractions")
