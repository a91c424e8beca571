import json
import re

import pytest

RECIPE = """
summary = true
encode.source = '{source}'
train.epochs = 4
attack = {{ samples = 6, knows = "nothing", quick = true }}
attacks = [{{ name = "noise", attack = "noise" }}, {{ name = "audit" }}]

[[models]]
name = "bare"
encode.defense = "plain"
attack.eps = 0.4

[[models]]
name = "voting"
encode = {{ defense = "smoothed", draws = 16 }}
attacks.noise.attack = "none"
certify = {{ samples = 6, trials = 200 }}
"""


def columns(table):
    header, *rows = (line[2:-2].split(" | ") for line in table.splitlines() if line[:2] == "| ")
    return {row[0].split()[0]: dict(zip(header, row, strict=True)) for row in rows}


def figure(cell):
    return float(re.match(r"[\d.]+", cell)[0]) / 100


@pytest.fixture
def recipe(digits, tmp_path):
    (tmp_path / "short.toml").write_text(RECIPE.format(source=digits))
    return tmp_path / "short.toml"


def test_a_summary_has_each_attack_and_the_proof(cli, recipe, tmp_path):
    printed = cli("run", recipe, "--format", "markdown", "--keep", tmp_path / "kept").out
    bare, voting = columns(printed).values()
    assert figure(bare["error noise"]) < figure(bare["error audit"])
    assert bare["error proven at most"] == voting["error noise"] == ""
    rows = json.loads(cli("run", recipe, "--format", "json").out)
    (bound,) = (r["error"] for r in rows if (r["attack"], r["knows"]) == ("proven", "nothing"))
    assert 0 <= figure(voting["error proven at most"]) - bound <= 0.001
    kept = tmp_path.glob("kept/*")
    assert cli("report", "--recipe", recipe, *kept, "--format", "markdown").out == printed


def test_only_a_model_with_a_proof_is_certified(cli, recipe, tmp_path):
    recipe.write_text(recipe.read_text().replace('"smoothed", draws = 16', '"plain"'))
    cli("run", recipe, "--artifacts", tmp_path).assert_refused("has no proof")
    assert not (tmp_path / "members").exists()


@pytest.mark.slow
def test_the_first_run_tells_the_story_in_about_a_screen(cli, tmp_path):
    first = cli("run", "--artifacts", tmp_path)
    lines = (first.err + first.out).splitlines()
    assert first.status == 0 and len(lines) <= 40 and max(map(len, lines)) <= 100
    models = columns(cli("run", "--artifacts", tmp_path, "--format", "markdown").out)
    for name in ("pseudorandom", "diversified"):
        own = models[name]
        assert figure(own["error paper's attack"]) < 0.4 < 0.7 < figure(own["error our audit"])
    for name in ("hardened", "smoothed"):
        assert figure(models[name]["robust accuracy"]) > 0.7
    assert figure(models["smoothed"]["error proven at most"]) < 0.4
