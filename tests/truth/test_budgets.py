"""The budget is the one that the user meant."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import advkey
from advkey.models.art_view import import_art


@pytest.fixture
def levels(cli):
    """The L∞ budget, in byte levels, that `attack` takes, and must print."""

    def levels(model, *options):
        finished = cli("attack", model, "--attack", "noise", "--samples", 1, "--force", *options)
        (run,) = json.loads(cli("inspect", finished.path, "--json").out)["details"]["runs"]
        assert f"L∞ ε = {round(run['eps'] * 255)}/255" in finished.err
        return run["eps"] * 255

    return levels


@pytest.mark.parametrize("defense", ["plain", "hardened", "gat"])
def test_a_model_is_attacked_at_the_budget_that_it_trained_for(cli, digits, levels, defense):
    data = advkey.encode_dataset(digits, defense=defense)
    finished = cli("train", data, "--adversarial", "4/255", "--steps", 1)
    assert "1 step, against L∞ ε = 4/255" in finished.err
    assert levels(finished.path) == pytest.approx(4)
    assert "4/255" in cli("inspect", finished.path).out


def test_the_default_budget_does_not_hang_on_the_size(tmp_path, noise, levels):
    for number in range(10):
        (folder := tmp_path / "scans" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(70, 70)).save(folder / f"{number}.png")
    for size in (None, 16):
        data = advkey.encode_dataset(tmp_path / "scans", defense="hardened", size=size)
        assert levels(advkey.train(data, steps=1)) == pytest.approx(4)


@pytest.mark.parametrize(
    ("eps", "wanted"), [("0.031", 8), ("0.0314", 8), ("0.03", 7), ("0.3", 76), ("0.0039", 1)]
)
def test_a_tenth_of_a_level_is_that_level(plain, levels, eps, wanted):
    assert levels(plain, "--eps", eps) == pytest.approx(wanted)


@pytest.mark.parametrize("option", ["--norm", "--samples", "--seed"])
def test_a_repeated_option_is_refused(cli, plain, option):
    cli("attack", plain, option, 1, f"{option}=2").assert_refused(f"{option} is given 2 times")


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.3), ("linf", 0.1), ("l2", 2.0)])
def test_arts_own_pgd_is_judged_at_the_same_budget(plain, held_out, tmp_path, norm, eps):
    model, clean = advkey.load(plain), (held_out[0][:30] / 255).astype(np.float32)
    pgd = import_art().attacks.evasion.ProjectedGradientDescent(
        model.as_art(), {"linf": np.inf, "l2": 2}[norm], eps, eps / 4, max_iter=8, verbose=False
    )
    found = pgd.generate(clean, np.eye(4)[held_out[1][:30]])
    found[found == 0] = -3e-8
    np.save(tmp_path / "theirs.npy", found)
    rows = pd.read_parquet(advkey.evaluate(plain, tmp_path / "theirs.npy", norm=norm, eps=eps))
    rows = rows[rows["run"] == 0]
    assert 0.95 * eps < rows["distance"].max() <= eps
    reach = int(255 * eps) / 255  # in L∞, half a level more is not a byte's to take
    judged = found.clip(clean - reach, clean + reach)
    assert (rows["prediction"] == model.as_art().predict(judged).argmax(1)).mean() > 0.9
    with pytest.raises(advkey.AdvkeyError, match="over the budget"):
        advkey.evaluate(plain, tmp_path / "theirs.npy", norm=norm, eps=eps - 0.01)


def test_floats_at_the_trained_budget_need_no_eps(trained, held_out, tmp_path):
    model = trained({"adversarial": 0.3, "steps": 1}, defense="plain")
    np.save(tmp_path / "theirs.npy", (held_out[0][:3] / 255 + 0.3).clip(0, 1))
    rows = pd.read_parquet(advkey.evaluate(model, tmp_path / "theirs.npy"))
    assert rows["distance"][rows["run"] == 0].tolist() == [76 / 255] * 3


def test_as_art_answers_as_predict_does_and_has_a_gradient(model, held_out):
    loaded, images = advkey.load(model), np.concatenate([held_out[0], held_out[0][:5] // 2 + 9])
    expected = loaded.predict(images)
    assert advkey.REJECTED in expected
    floats = (images / 255).astype(np.float32)
    answers = loaded.as_art().predict(floats).argmax(1)
    assert answers.tolist() == np.where(expected == advkey.REJECTED, 3, expected).tolist()
    assert np.abs(loaded.as_art().loss_gradient(floats[:5], np.eye(4)[[3] * 5])).max() > 0


@pytest.mark.parametrize("scaled", [lambda x: x, lambda x: x / 255 - 0.5, lambda x: x * np.nan])
def test_as_art_refuses_another_scale(plain, held_out, scaled):
    with pytest.raises(advkey.AdvkeyError, match="floats from 0 to 1"):
        advkey.load(plain).as_art().predict(scaled(held_out[0][:2].astype(np.float32)))
