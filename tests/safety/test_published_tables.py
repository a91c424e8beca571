"""The manual's tables are what `advkey report` prints. ADVKEY_UPDATE_DOCS=1 rewrites them."""

import json
import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TABLE = re.compile(r"(<!-- advkey (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)


def test_they_come_from_the_kept_evaluations(cli):
    page = "docs/tables.md"

    def printed(match):
        words = [sorted(ROOT.glob(word)) if "/" in word else [word] for word in match[2].split()]
        finished = cli(*(word for group in words for word in group), "--format", "markdown")
        assert finished.status == 0, finished.err
        return match[1] + finished.out + match[3]

    fresh, tables = TABLE.subn(printed, (ROOT / page).read_text("utf-8"))
    if os.environ.get("ADVKEY_UPDATE_DOCS"):
        (ROOT / page).write_text(fresh, "utf-8")
    assert tables and (ROOT / page).read_text("utf-8") == fresh


@pytest.mark.parametrize("data", ["mnist", "fashion-mnist"])
def test_so_do_the_figures_of_hardened(cli, data):
    kept = ROOT / f"artifacts/results/{data}-hardened.parquet"
    rows = json.loads(cli("report", kept, "--format", "json").out)
    (row,) = (r for r in rows if (r["attack"], r["knows"], r["samples"]) == ("worst", "key", 1000))
    figures = "| {clean_accuracy:.1%} | {clean_rejected:.1%} | {error:.1%} (".format(**row)
    assert row["reliable"] and figures in (ROOT / "docs/results.md").read_text("utf-8")


def test_those_are_small():
    assert sum(file.stat().st_size for file in ROOT.glob("artifacts/results/**/*.parquet")) < 5e6
