"""The gallery of a real model."""

import base64
import io
import os
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import advkey
from advkey.reporting import gallery
from advkey.reporting.metrics import summarise
from advkey.store.artifact import Artifact


@pytest.fixture(scope="module")
def attack(model):
    return advkey.attack(model, attack="byte-search", knows="key", eps=0.3, samples=24)


@pytest.fixture(scope="module")
def result(model, attack):
    return advkey.evaluate(
        model, advkey.attack(model, attack="noise", eps="1/255", samples=2), attack
    )


@pytest.fixture(scope="module")
def page(result):
    return advkey.report(result, format="html", gallery=True)


def pictures(page):
    found = re.findall(r'src="data:image/(?:png|jpeg);base64,([^"]*)"', page)
    return np.array([Image.open(io.BytesIO(base64.b64decode(text))) for text in found])


def test_it_shows_the_true_images_with_the_models_decisions(model, page, held_out):
    shown, victim = pictures(page)[:, None], advkey.load(model)
    originals, adversarial = shown[0::3], shown[2::3]
    assert len({image.tobytes() for image in originals}) == 6
    assert all((held_out[0] == image).all((1, 2, 3)).any() for image in originals)
    assert np.abs(adversarial.astype(int) - originals).max() <= 76
    for outcome, images in (("right", originals), ("wrong", adversarial)):
        said = re.findall(rf"<b>(\w+)</b>, {outcome}", page)
        assert said == [victim.classes[answer] for answer in victim.predict(images)]
    assert set(victim.predict(originals)) == {0, 1, 2}


@pytest.mark.parametrize("options", [(), ("--no-gallery",)])
def test_a_page_has_no_images_unless_asked(cli, result, options):
    page = cli("report", result, "--format", "html", *options).out
    assert "Verdict" in page and "Gallery" not in page and not len(pictures(page))
    assert page == advkey.report(result, format="html")


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_page_with_a_gallery_is_private(cli, result, tmp_path):
    file = cli("report", result, "--format", "html", "--gallery", "-o", tmp_path / "page.html").path
    assert file.stat().st_mode & 0o777 == 0o600 and len(pictures(file.read_text("utf-8")))
    cli("report", result, "--gallery").assert_refused("needs --format html")


def test_a_published_evaluation_has_no_gallery_and_says_so(result, tmp_path):
    page = advkey.report(shutil.copy(result, tmp_path), format="html", gallery=True)
    assert gallery.ABSENT in page and not len(pictures(page)) and str(tmp_path) not in page


def test_another_attacks_images_are_not_shown(model, attack, tmp_path):
    own = shutil.copy(attack, tmp_path)
    result = advkey.evaluate(model, own, output=tmp_path / "result.parquet")
    shutil.copy(advkey.attack(model, attack="byte-search", knows="key", samples=2), own)
    assert gallery.ABSENT in advkey.report(result, format="html", gallery=True)


def test_with_no_win_it_says_so(evaluation):
    one = evaluation("cw", {"answers": "cw"})
    assert gallery.galleries([one], summarise([one]))[0].reason == gallery.NO_WIN


def test_no_report_holds_a_secret(model, result, page, secrets_in):
    reports = [advkey.report(result, format=format) for format in ("table", "json", "csv")]
    for text in (Artifact.open(result).manifest.to_json(), page, *reports):
        assert not secrets_in(text.encode())
    table = advkey.load(model).members[0].table
    assert secrets_in(f"<p>{table[7].tolist()}</p>".encode())  # the search does find one
