import base64
import csv
import json
import re
import shutil
import subprocess

import pytest

from advkey.errors import AdvkeyError
from advkey.reporting.formats import render
from advkey.reporting.wording import percent
from advkey.threat import LEVELS

DOCUMENTS = ("table", "markdown", "latex", "html")


def cells(report):
    lines = (line for line in report.splitlines() if line.startswith("| "))
    return [line[2:-2].replace("\\", "").split(" | ") for line in lines]


def test_the_leading_table_has_only_the_levels_that_were_audited(evaluation):
    runs = [{"answers": "cwcr", "knows": "scheme", "partial": True}, {"answers": "w.wc"}]
    report = render([evaluation("cccr", *runs, members=1)], "markdown", details=False)
    assert report.startswith("### Worst-case error: pets, L∞ ε = 76/255, 4 images")
    assert dict(zip(*cells(report), strict=True)) == {
        "model": "pseudorandom",
        "clean accuracy": "75.0%",
        "clean rejected": "25.0%",
        "transfer error (scheme)": "25.0%* (4.5–70)",
        "white-box error (key)": "75.0% (30–96)",
        "robust accuracy": "0.0%",
    }
    assert "Partial audit" in report


def test_robust_accuracy_needs_a_right_answer_when_clean_and_no_win(evaluation, summary):
    (row,) = (
        r for r in summary([evaluation("cccrw", {"answers": "crwcc"})]) if r["attack"] == "worst"
    )
    assert (row["robust_accuracy"], row["error"]) == (0.4, 0.4)


def test_a_keyless_model_has_no_column_for_the_key(evaluation):
    header, _ = cells(
        render([evaluation("cc", {"answers": "wc"}, keyless=True)], "markdown", details=False)
    )
    assert [name for name in header if "error" in name] == ["white-box error"]
    keyless = evaluation("cc", {"answers": "wc"}, keyless=True, model="m2", setup="s2")
    header, *_ = cells(render([evaluation("cc", {"answers": "wc"}), keyless], "markdown"))
    assert [name for name in header if "error" in name] == ["white-box error (key)"]


def test_a_broken_model_is_not_marked_as_if_the_full_audit_could_differ(evaluation):
    assert "*" not in render([evaluation("cc", {"answers": "ww", "partial": True})], "table")


def test_a_note_stands_once(evaluation, twin):
    run = {"answers": "wccc", "partial": True}
    report = render([evaluation("cccc", run), twin("cccc", run, dataset_digest="d2")], "table")
    assert report.count("Worst-case error") == 2
    assert report.count("Partial audit") == report.count("Error is the share") == 1


def test_five_wide_levels_fit_in_80_columns(evaluation, twin):
    runs = [{"answers": "w" * 7 + "c" * 193, "knows": level, "partial": True} for level in LEVELS]
    pair = [evaluation("c" * 200, *runs, jpeg="cr"), twin("c" * 200, *runs)]
    report = render(pair, "table", by_class=True)
    assert max(map(len, report.splitlines())) <= 80
    assert report.count("(1.7–7.1)") >= 10  # no figure is cut short
    assert "By class" in report
    assert "\x1b" not in report
    assert "\x1b[1m" in render(pair, "table", colour=True)


@pytest.mark.parametrize("format", DOCUMENTS)
def test_documents_carry_the_figures_and_their_marks(evaluation, finding, format):
    report = render([evaluation("c" * 8, {"answers": "wwwccccr"}, findings=[finding])], format)
    assert re.search(r"37\.5\\?%!", report)
    assert "They vanish." in report


@pytest.mark.parametrize("format", DOCUMENTS)
def test_a_model_with_no_attack_is_not_audited(evaluation, format):
    report = render([evaluation("ccrr")], format, by_class=True)
    assert "No attack was evaluated" in report and "robust" not in report
    assert "50.0" in report


def test_csv_holds_what_json_holds(evaluation, twin, finding):
    pair = [
        evaluation("ccr", {"answers": "wwc"}, findings=[finding]),
        twin("ccc", {"answers": "wcc"}),
    ]
    table = csv.DictReader(render(pair, "csv").splitlines())
    for cells, row in zip(table, json.loads(render(pair, "json")), strict=True):
        assert list(cells) == list(row)
        for field, value in row.items():
            cell = cells[field] if isinstance(value, str) else json.loads(cells[field] or "null")
            assert cell == (None if value == [] else value)


def test_seeds_are_shown_as_mean_and_deviation(evaluation):
    first = evaluation("cccc", {"answers": "wccc"})
    second = evaluation("cccc", {"answers": "wwwc"}, model="m2", seed=1)
    report = render([first, second], "markdown", details=False)
    assert "| pseudorandom ×3 (2 runs) | 100.0% ± 0.0 |" in report
    assert "| 50.0% ± 35.4 |" in report


def test_models_with_one_description_are_told_apart(evaluation):
    other = evaluation("cc", model="m2", setup="s2", network="resnet")
    report = render([evaluation("cc"), other], "markdown", details=False)
    assert re.findall(r"pseudorandom ×3 (\w+)", report) == ["lenet", "resnet"]


def test_all_threats_share_a_table(evaluation):
    runs = [{"answers": "wc", "eps": eps} for eps in (None, 76 / 255, 8 / 255)]
    runs.append({"answers": "wc", "norm": "l2", "eps": 2.0})
    report = render([evaluation("cc", *runs)], "markdown", details=False)
    assert re.findall(r"Worst-case error: (.*)", report) == ["pets, 2 images"]
    assert re.findall(r"×3 \((.*?)\)", report) == ["L∞ ε = 8/255", "L∞ ε = 76/255", "L2 ε = 2"]
    assert "Not comparable" not in report
    report = render([evaluation("cc", runs[1], {"answers": "w"})], "markdown", details=False)
    assert "×3 (2 images)" in report and "Not comparable" in report


@pytest.mark.parametrize(
    ("format", "name", "shown"),
    [
        ("table", "\x1b[2J", r"\x1b[2J"),
        ("markdown", "a|[b](http://c)<i>", r"a\|\[b\](http\://c)\<i\>"),
        ("latex", r"\input{x}_5%&", r"\textbackslash{}input\{x\}\_5\%\&"),
        ("html", "<script>$\\x$猫\x1b", r"&lt;script&gt;$\x$猫\x1b"),
    ],
)
def test_names_stay_text(evaluation, format, name, shown):
    run = {"answers": "wc", "attack": name}
    odd = evaluation("cc", run, defense=name, dataset=name, classes=[name, "dog"])
    report = render([odd], format, by_class=True)
    assert shown in report
    assert name not in report


def test_latex_needs_no_unicode(evaluation, twin):
    pair = [evaluation("cr", {"answers": "wx"}), twin("cc", {"answers": "wc"})]
    report = render(pair, "latex")
    assert report.isascii()
    assert r"\toprule" in report


def test_the_page_is_self_contained_and_plots_what_varies(evaluation):
    sweep = evaluation("cc", {"answers": "ww"}, {"answers": "wc", "eps": 8 / 255}, lowest_margin=0)
    page = render([sweep, evaluation("cc", {"answers": "ww"}, members=1)], "html")
    assert page.index("Verdict") < page.index("<table>")
    assert set(re.findall(r'alt="([^:]*):', page)) == {
        "Error by the attacker&#39;s knowledge",
        "Error against ε",
        "Error against members",
        "Accuracy against error",
    }
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(source.startswith("data:image/svg+xml;base64,") for source in sources)
    assert b"white-box" in base64.b64decode(sources[0].partition(",")[2])
    assert "against ε" not in render([evaluation("cc", {"answers": "ww"})], "html")


@pytest.mark.parametrize(
    ("rate", "shown"),
    [(0, "0.0%"), (0.001, "0.10%"), (0.00003, "0.003%"), (0.9998, "99.98%"), (1, "100.0%")],
)
def test_a_rare_event_does_not_round_to_never(rate, shown):
    assert percent(rate) == shown


def test_an_unknown_format_names_the_nearest():
    with pytest.raises(AdvkeyError, match="Did you mean 'latex'"):
        render([], "latx")


def test_minimum_norm_attacks_are_compared_by_their_best_on_each_image(evaluation):
    unbounded = {"answers": "www", "knows": "queries", "norm": "l2", "eps": None}
    files = [
        evaluation("ccc", {"answers": "wcc"}, unbounded | {"attack": "one", "l2": [1, 5, 6]}),
        evaluation("ccc", unbounded | {"attack": "other", "l2": [7, 2, 4]}),
    ]
    medians = {"one": "5.00", "other": "4.00", "best of all": "2.00"}
    report = render(files, "markdown", details=False)
    assert dict(re.findall(r"\| ([\w ]+) \| queries \| \S+ \| ([\d.]+) \|", report)) == medians
    rows = json.loads(render(files, "json"))
    assert [r["median_l2"] for r in rows if (r["attack"], r["norm"]) == ("worst", "l2")] == [2]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_and_fits_the_page(evaluation, twin, tmp_path):
    runs = [{"answers": "w" * 7 + "c" * 193, "knows": level, "partial": True} for level in LEVELS]
    pair = [evaluation("c" * 200, *runs, jpeg="cr"), twin("c" * 200, *runs)]
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "report.tex").write_text(start + render(pair, "latex", True) + r"\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "report.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log
