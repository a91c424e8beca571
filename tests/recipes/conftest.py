import pytest

GRID = """
title = "Mine"
datasets = ['{source}']
figures = ["error", "detection"]
shadow = "plain"
notes = ["Always.", {{ paper = "Only in full." }}]

[train]
epochs = {{ small = 4, paper = 400 }}

[attack]
eps = 0.4
samples = 6
quick = true

[audit]
samples = 6
quick = true

[define.plain]
encode.defense = "plain"

[[models]]
name = "keyed"
encode.members = 2
members = [1, 2]

[[attacks]]
name = "clean"
attack = "none"

[[attacks]]
name = "transfer"
attack = "targeted-pgd"

[paper.'{source}']
"keyed ×2" = [0.125, "?", 0.25, nan]
"""


@pytest.fixture
def grid(digits, tmp_path):
    """Write the recipe with these replacements, and return its path."""

    def write(*changes: tuple[str, str]):
        text = GRID.format(source=digits)
        for old, new in changes:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "grid.toml").write_text(text, "utf-8")
        return tmp_path / "grid.toml"

    return write
