"""The gallery of a real model, read as someone who wants its exploits would read it."""

import base64
import io
import re
import shutil
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas
import pytest
from PIL import Image

import advkey
from advkey.reporting import gallery
from advkey.reporting.evaluation import Evaluation
from advkey.reporting.examples import choose_examples
from advkey.reporting.formats import render
from advkey.reporting.pictures import CELLS, pictures, rebuilt
from advkey.store.artifact import Artifact

EPS = 76


@pytest.fixture(scope="module")
def attack(model):
    return advkey.attack(model, attack="byte-search", knows="key", eps=EPS / 255, samples=24)


@pytest.fixture(scope="module")
def result(model, attack):
    return advkey.evaluate(model, attack)


@pytest.fixture(scope="module")
def page(result):
    return advkey.report(result, format="html")


def jpegs(page):
    found = re.findall(r'src="data:image/jpeg;base64,([^"]*)"', page)
    return [Image.open(io.BytesIO(base64.b64decode(text))) for text in found]


def shrunk(picture, side=14):
    """Several ways to undo the enlargement, none of them the one that `evaluate` tries."""
    zoom = picture.width // side
    blocks = np.asarray(picture, float).reshape(side, zoom, side, zoom)
    filtered = np.asarray(picture.resize((side, side), Image.Resampling.LANCZOS), float)
    return [np.median(blocks, (1, 3)), blocks[:, 2:-2, :, 2:-2].mean((1, 3)), filtered]


def as_bytes(images):
    return np.clip(np.round(images), 0, 255).astype(np.uint8)[:, None]


def test_the_pictures_are_not_exploits(model, attack, result, page, held_out):
    victim, true_images = advkey.load(model), Artifact.open(attack).arrays()["images"]
    examples, shown = Artifact.open(result).details["gallery"]["examples"], jpegs(page)
    assert len(shown) == 3 * len(examples) >= 9
    for place, example in enumerate(examples):
        _, perturbation, adversarial = shown[3 * place : 3 * place + 3]
        original, label = held_out[0][example["sample"], 0], held_out[1][example["sample"]]
        true = true_images[example["row"]]
        assert victim.predict(true[None]) == example["prediction"] != label
        assert adversarial.width >= 2 * 14

        guesses = shrunk(adversarial)
        for grey in shrunk(perturbation):
            guesses += [original + (grey - 127.5) / 127.5 * size for size in (EPS / 2, EPS)]
        guesses = as_bytes(guesses)
        changed = true != original
        assert (guesses == true)[:, changed].mean(1).max() < 0.25
        assert set(victim.predict(guesses)) <= {label, advkey.REJECTED}


def test_each_picture_has_its_decision(result, page):
    about = Artifact.open(result).details
    decisions = [
        (about["classes"][example[field]], outcome)
        for example in about["gallery"]["examples"]
        for field, outcome in (("label", "right"), ("prediction", "wrong"))
    ]
    assert re.findall(r"<b>(\w+)</b>, (right|wrong)", page) == decisions


@pytest.mark.parametrize("shape", [(1, 24, 24), (3, 24, 48)])
@pytest.mark.parametrize("cell", CELLS)
def test_pictures_hold_nothing_finer_than_a_cell(shape, cell):
    original = np.full(shape, 128, np.uint8)
    one = np.random.default_rng(0).integers(100, 157, shape, np.uint8)
    within_cells = one.reshape(*shape[:2], -1, cell)[..., ::-1].reshape(shape)
    assert pictures(original, one, cell) == pictures(original, within_cells, cell)
    assert pictures(original, one, cell) != pictures(original, one[:, ::-1], cell)


def test_a_copy_that_still_wins_is_made_coarser_or_left_out():
    originals = np.zeros((3, 1, 24, 24), np.uint8)
    adversarial = originals.copy()
    adversarial[0, 0, 0, 0] = adversarial[1, 0, :3, :3] = adversarial[2] = 200
    wins = pandas.DataFrame({"sample": [0, 1, 2], "label": [0, 1, 2], "prediction": 3, "run": 0})
    wins = wins.assign(norm="linf", eps=np.inf, knows="key")

    def fools(images, label):
        corner, beside = images[:, 0, 1, 1].astype(int), images[:, 0, 1, 3]
        return label == 2 or (label == 1 and (corner - beside).max() > 150)

    assert choose_examples(wins[:0], adversarial, originals, fools) == []
    chosen = choose_examples(wins, adversarial, originals, fools)
    assert [(example["sample"], example["cell"] > 3) for example in chosen] == [
        (0, False),
        (1, True),
    ]


def test_a_published_evaluation_has_no_gallery_and_says_so(cli, result, tmp_path):
    page = cli("report", shutil.copy(result, tmp_path), "--format", "html").out
    assert gallery.ABSENT in page
    assert "Verdict" in page
    assert not jpegs(page)
    assert str(tmp_path) not in page


def test_only_what_was_checked_is_shown(model, attack, tmp_path):
    own = shutil.copy(attack, tmp_path)
    file = Artifact.open(advkey.evaluate(model, own, output=tmp_path / "result.parquet"))
    evaluation = Evaluation(file.rows(), file.details, file)
    rows = [{"model": file.details["model"], "members": 2, "name": "it"}]
    assert gallery.galleries([evaluation], rows)[0].examples
    for lie in ({"cell": 1}, {"row": 10**6}):
        forged = deepcopy(file)
        forged.details["gallery"]["examples"][0].update(lie)
        assert not gallery.galleries([replace(evaluation, file=forged)], rows)[0].examples
    shutil.copy(advkey.attack(model, attack="byte-search", knows="key", samples=2), own)
    assert gallery.galleries([evaluation], rows) == [gallery.Gallery("it", [], gallery.ABSENT)]


@pytest.mark.parametrize(
    ("listed", "reason"),
    [
        (None, gallery.UNCHECKED),
        ({"wins": 0, "examples": []}, gallery.NO_WIN),
        ({"wins": 2, "examples": []}, gallery.NONE_SAFE),
    ],
)
def test_why_there_is_no_gallery(evaluation, listed, reason):
    one = evaluation("cc", {"answers": "ww"})
    rows = [one.about | {"name": "it"}]
    (found,) = gallery.galleries([replace(one, about=one.about | {"gallery": listed})], rows)
    assert found.reason == reason


def test_the_gallery_can_be_left_out(cli, result):
    assert "Gallery" not in cli("report", result, "--format", "html", "--no-gallery").out


def test_no_report_holds_a_secret(model, result, page, secrets_in):
    file = Artifact.open(result)
    evaluation = Evaluation(file.rows(), file.details)
    reports = [render([evaluation], format) for format in ("table", "json", "csv")]
    for text in (file.manifest.to_json(), page, *reports):
        assert not secrets_in(text.encode())
    table = advkey.load(model).members[0].table
    assert secrets_in(f"<p>{table[7].tolist()}</p>".encode())  # the search does find one


@pytest.mark.parametrize("shape", [(3, 10, 17), (1, 1, 1), (3, 200, 5)])
def test_a_change_that_survives_averaging_is_among_the_guesses(shape):
    original = np.full(shape, 100, np.uint8)
    adversarial = original + np.array([8, 248, 8], np.uint8)[: shape[0], None, None]
    assert (next(rebuilt(original, adversarial, 3)) == adversarial).all((1, 2, 3)).any()
