import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import advkey
from advkey.models.ensemble import Ensemble
from advkey.models.rules import SumRule
from advkey.models.scorer import Scorer
from advkey.reporting.figures import saliency, table, transforms
from advkey.reporting.figures.source import Source
from advkey.stages.inspect import draw_figure, verified
from advkey.stages.options import Context


def source(path):
    return Source(verified(path), None, None, None, False)


def panels(drawn):
    return {axes.get_title(): axes.images[0].get_array() for axes in drawn.axes}


@pytest.mark.parametrize(
    ("name", "format"), [("saliency", "png"), ("table", "pdf"), ("transforms", "svg")]
)
def test_each_figure_is_written_and_holds_no_secret(cli, model, tmp_path, secrets_in, name, format):
    path = cli("inspect", model, "--figure", name, "-o", tmp_path / f"it.{format}").path
    content = path.read_bytes()
    assert content.startswith({"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml"}[format])
    assert not secrets_in(content)
    assert cli("inspect", model, "--figure", "table", "-o", path, "--force").path == path


def test_the_table_drawn_is_not_the_models(model, monkeypatch):
    real = advkey.load(model).members[0].table.numpy()
    monkeypatch.delenv("ADVKEY_KEY_HEX")
    drawn = table.draw(source(model)).axes[0].lines[0].get_ydata()
    assert len(set(drawn)) > 128
    assert (drawn[:, None] == real).mean(0).max() < 0.05


def test_the_transforms_drawn_do_not_depend_on_the_key(digits):
    options = {"defense": "diversified", "transform": "projection/flip"}
    one, other = (
        panels(transforms.draw(source(advkey.encode_dataset(digits, key=key, **options))))
        for key in (bytes(16), bytes([1] * 16))
    )
    assert all(np.array_equal(one[name], other[name]) for name in one)
    assert not np.allclose(one["projection/flip/all"], one["original"], atol=0.1)
    assert one["dct/flip/all"].mean() > 0.1
    assert sorted(one["pixel/permute/all"].flat) == sorted(one["original"].flat)


def test_slopes_of_a_known_polynomial():
    x = np.arange(6.0)
    assert table.polynomial_slopes(x**3 - x) == pytest.approx(3 * x**2 - 1)


def test_saliency_finds_the_only_pixel_that_counts():
    reader = nn.Conv2d(4, 2, 5).requires_grad_(False)
    reader.weight[:, :, torch.arange(25).view(5, 5) != 8] = 0
    rows = torch.linspace(0, 1, 1024).view(256, 4)
    scorer = Scorer(rows, nn.Identity(), nn.Sequential(reader, nn.Flatten()), has_table=True)
    ensemble = Ensemble([scorer], SumRule(torch.zeros(1, 2)))
    shades = saliency.saliency(ensemble, torch.zeros(1, 5, 5, dtype=torch.uint8), 0)
    assert shades.flatten().nonzero().tolist() == [[8]]


def test_saliency_without_captum_names_the_extra(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "captum.attr", None)
    with pytest.raises(advkey.AdvkeyError, match=r"advkey\[figures\]"):
        draw_figure(model, "saliency", "png", Context())


def test_output_replaces_no_artifact_and_anything_else_only_with_force(cli, model, tmp_path):
    photo, artifact, folder, own = (tmp_path / f"{name}.png" for name in "abcd")
    Image.new("L", (4, 4)).save(photo)
    artifact.write_bytes(model.read_bytes())
    folder.mkdir()
    asked = ("inspect", model, "--figure", "table", "-o")
    cli(*asked, photo).assert_refused("--force")
    for path in (artifact, folder):
        cli(*asked, path, "--force").assert_refused("never replaced")
    assert artifact.read_bytes() == model.read_bytes()
    assert cli(*asked, own).path == cli(*asked, own).path
    own.write_bytes(own.read_bytes() + b"edited")
    cli(*asked, own).assert_refused("--force")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--figure", "table"], "go together"),
        (["-o", "a.png"], "go together"),
        (["--figure", "tabel", "-o", "a.png"], "Did you mean 'table'"),
        (["--figure", "table", "-o", "a.txt"], ".png, .svg or .pdf"),
        (["--figure", "table", "-o", "a.png", "--json"], "one at a time"),
        (["--figure", "table", "-o", "a.png"], "uses the injection"),
        (["--figure", "saliency", "-o", "a.png"], "'model' is needed"),
    ],
)
def test_mistakes(cli, digits, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    cli("inspect", advkey.encode_dataset(digits, defense="plain"), *arguments).assert_refused(words)
    assert not list(tmp_path.iterdir())
