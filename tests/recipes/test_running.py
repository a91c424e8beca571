import json
import subprocess
import sys

import pytest

import advkey
from advkey.recipes.tables import report_recipe
from advkey.stages.options import Context
from advkey.store.artifact import Artifact


def figures(result):
    assert result.status == 0, result.err
    return {(row["model"], row["column"], row["figure"]): row for row in json.loads(result.out)}


def test_three_figures_stand_side_by_side(cli, grid, model, trained):
    rows = figures(cli("run", grid(), "--format", "json"))
    asked = {"eps": 0.4, "samples": 6, "quick": True}
    shadow = trained(defense="plain")
    transfer = advkey.attack(shadow, attack="targeted-pgd", **asked)
    result = advkey.evaluate(model, transfer, advkey.attack(model, knows="nothing", **asked))
    judged = Artifact.open(result).rows()
    wrong = judged.assign(wrong=judged["outcome"] == "wrong")
    row = rows["keyed ×2", "transfer", "error"]
    assert row["paper"] == 0.25
    assert row["ours"] == wrong[wrong["run"] == 0]["wrong"].mean()
    assert row["audit_error"] == wrong[wrong["run"] >= 0].groupby("sample")["wrong"].any().mean()
    assert 0 < row["ours"] < row["audit_error"]
    assert rows["keyed ×2", "clean", "error"]["samples"] == 150
    assert rows["keyed ×1", "transfer", "error"]["paper"] is None

    table = cli("run", grid()).out
    assert "Mine: digits, small scale" in table
    assert "Always." in table and "Only in full." not in table
    assert max(map(len, table.splitlines())) <= 80


@pytest.mark.parametrize("format", ["markdown", "csv", "latex", "html"])
def test_every_format_has_the_papers_figure(cli, grid, format):
    assert ("0.125" if format == "csv" else "12.5") in cli("run", grid(), "--format", format).out


def test_a_second_run_is_brief_and_needs_no_torch(cli, grid):
    first = cli("run", grid())
    code = "import sys; sys.modules['torch'] = None; from advkey.cli import main; main()"
    again = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", code, "run", grid()],
        capture_output=True,
        encoding="utf-8",
    )
    assert again.stdout == first.out
    assert (
        again.stderr.partition(": ")[2] == "The classes are 0, 1, 2.\n9 of 9 stages are cached.\n"
    )


def test_a_changed_setting_reruns_only_what_depends_on_it(cli, grid, home):
    cli("run", grid())
    before = {file: file.stat().st_mtime_ns for file in home.rglob("*.*")}
    changed = grid(('attack = "targeted-pgd"', 'attack = "targeted-pgd"\nseed = 7'))
    foreseen = cli("run", changed, "--dry-run").out.splitlines()[:-1]
    assert [line.split()[0] for line in foreseen if "would run" in line] == [
        "attack",
        "evaluate",
        "evaluate",
    ]
    assert cli("run", changed).status == 0
    made = [file for file in home.rglob("*.*") if before.get(file) != file.stat().st_mtime_ns]
    folders = sorted(file.parent.name for file in made if file.is_file())
    assert folders == ["attacks", "evaluations", "evaluations"]


def test_kept_files_give_the_same_table_and_serve_several_recipes(cli, grid, tmp_path):
    variants = [(), (('"targeted-pgd"', '"noise"'),)]
    printed = []
    for changes in variants:
        with pytest.raises(advkey.AdvkeyError, match="no whole table"):
            report_recipe(grid(*changes), tmp_path.glob("kept/*"), "table", Context())
        printed.append(cli("run", grid(*changes), "--keep", tmp_path / "kept", "--format", "csv"))
    files = sorted(tmp_path.glob("kept/*"))
    assert len(files) == 2
    for changes, result in zip(variants, printed, strict=True):
        assert cli("report", "--recipe", grid(*changes), *files, "--format=csv").out == result.out
    assert "targeted-pgd" in advkey.report(*files) and "noise" in advkey.report(*files)

    files[0].write_text("mine")
    cli("run", grid(), "--keep", tmp_path / "kept").assert_refused("not an advkey artifact")
    assert files[0].read_text() == "mine"


def test_a_model_matches_another(cli, grid):
    matched = 'like = "plain"\ntrain.match = "keyed"\nmatch_members = [2]'
    recipe = grid(
        ("[[attacks]]", f"[[models]]\n{matched}\n\n[[attacks]]"),
        ('"error", "detection"', '"accuracy", "rejected"'),
    )
    rows = figures(cli("run", recipe, "--format", "json"))
    assert rows["plain ×2", "clean", "rejected"]["ours"] > 0  # unmatched, it rejects nothing


def test_a_smoke_test_is_marked_as_no_result(cli, grid, tmp_path):
    rows = figures(cli("run", grid(), "--scale", "paper", "--smoke", "--format", "json"))
    assert all("NO RESULT" in row["dataset"] for row in rows.values())
    assert rows["keyed ×1", "transfer", "error"]["samples"] == 2
    cli("run", grid(), "--smoke", "--keep", tmp_path).assert_refused("no result")


def test_kept_files_with_no_attack_open(cli, grid, tmp_path):
    recipe = grid(('"targeted-pgd"', '"none"'))
    printed = cli("run", recipe, "--keep", tmp_path / "kept").out
    assert "paper" in printed
    assert cli("report", "--recipe", recipe, *tmp_path.glob("kept/*")).out == printed
