"""The manual's figures are those of the kept evaluations. ADVKEY_UPDATE_DOCS=1 rewrites a table."""

import json
import os
import re
from pathlib import Path

import pytest

from advkey.reporting.tally import percent
from advkey.threat import describe_level

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/results.md"
TABLE = re.compile(r"(?<=<!-- the papers' tables -->\n).*?(?=<!-- end -->)", re.DOTALL)
NUMERALS = {4: "IV", 7: "VII", 8: "VIII", 9: "IX", 10: "X", 11: "XI"}
TITLES = {f"zhu-{number}": f"Zhu {numeral}" for number, numeral in NUMERALS.items()}
TITLES["taran-2"] = "Taran 2"
DATA = {"mnist": "", "fashion-mnist": ", Fashion-MNIST"}


def threat(row):
    return row["recipe"][:3], row["dataset"], row["knows"], row["norm"]


def test_the_summary_of_the_papers_tables(cli):
    kept = sorted(ROOT.glob("artifacts/results/recipes/*.parquet"))
    rows = [
        row
        for name in TITLES
        for row in json.loads(cli("report", "--recipe", name, *kept, "--format", "json").out)
        if row["figure"] == "error" and row["attack"] and row["model"].endswith("×3")
    ]
    lines = ["| table | attack | attacker | paper | ours | audit |", "|---|---|---|--:|--:|--:|"]
    for row in rows:
        if row["paper"] is not None:
            audit = max(other["audit_error"] for other in rows if threat(other) == threat(row))
            title = TITLES[row["recipe"]] + DATA[row["dataset"]]
            figures = map(percent, (row["paper"], row["ours"], audit))
            cells = (title, row["column"], describe_level(row["knows"]), *figures)
            lines.append(f"| {' | '.join(cells)} |")
    fresh, found = TABLE.subn("\n".join([*lines, ""]), PAGE.read_text("utf-8"))
    if os.environ.get("ADVKEY_UPDATE_DOCS"):
        PAGE.write_text(fresh, "utf-8")
    assert found and PAGE.read_text("utf-8") == fresh


@pytest.mark.parametrize(
    ("data", "images"),
    [("mnist", 1000), ("fashion-mnist", 1000), ("cifar10", 1000), ("imagenette", 200)],
)
def test_so_do_the_figures_of_hardened(cli, data, images):
    kept = ROOT / f"artifacts/results/{data}-hardened.parquet"
    rows = json.loads(cli("report", kept, "--format", "json").out)
    (row,) = (
        r for r in rows if (r["attack"], r["knows"], r["samples"]) == ("worst", "key", images)
    )
    figures = "| {clean_accuracy:.1%} | {clean_rejected:.1%} | {error:.1%} (".format(**row)
    assert row["reliable"] and figures in PAGE.read_text("utf-8")


def test_those_are_small():
    assert sum(file.stat().st_size for file in ROOT.glob("artifacts/results/**/*.parquet")) < 5e6
