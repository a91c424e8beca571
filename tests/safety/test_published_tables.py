"""The manual's tables are what `advkey report` prints. ADVKEY_UPDATE_DOCS=1 rewrites them."""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TABLE = re.compile(r"(<!-- advkey (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)


@pytest.mark.parametrize("page", ["docs/tables.md", "docs/results.md"])
def test_they_come_from_the_kept_evaluations(cli, page):
    def printed(match):
        words = [sorted(ROOT.glob(word)) if "/" in word else [word] for word in match[2].split()]
        finished = cli(*(word for group in words for word in group), "--format", "markdown")
        assert finished.status == 0, finished.err
        return match[1] + finished.out + match[3]

    fresh, tables = TABLE.subn(printed, (ROOT / page).read_text("utf-8"))
    if os.environ.get("ADVKEY_UPDATE_DOCS"):
        (ROOT / page).write_text(fresh, "utf-8")
    assert tables and (ROOT / page).read_text("utf-8") == fresh


def test_those_are_small():
    assert sum(file.stat().st_size for file in ROOT.glob("artifacts/results/**/*.parquet")) < 5e6
