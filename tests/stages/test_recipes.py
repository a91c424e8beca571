import pytest

RECIPE = """
[encode]
source = '{source}'
members = 2

[train]
epochs = 4

[attack]
knows = ["key"]
eps = 0.3
samples = 12
quick = true

[[models]]

[[models]]
encode = {{ unkeyed = true }}
"""


def test_a_recipe_prints_one_table(cli, digits, tmp_path):
    (tmp_path / "mine.toml").write_text(RECIPE.format(source=digits), "utf-8-sig", newline="\r\n")
    result = cli("run", tmp_path / "mine.toml")
    assert result.status == 0, result.err
    assert result.out.count("Worst-case error") == 1
    assert "unkeyed" in result.out
    assert max(map(len, result.out.splitlines())) <= 80


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("epochs = 4", "epocs = 4", "Did you mean 'epochs'"),
        ("epochs = 4", "epochs = '4'", "wrong type"),
        ("epochs = 4", "output = 'elsewhere'", "Unknown train setting"),
        ("epochs = 4", "arch = 'os:system'", "--trust-code"),
        ("eps = 0.3", "eps = 8", "8/255"),
        ("[train]", "[training]", "Did you mean 'train'"),
        ("[train]", "[train", "not TOML"),
        ("source = '{source}'", "", "names no images"),
    ],
)
def test_a_bad_recipe_is_refused(cli, digits, tmp_path, old, new, words):
    (tmp_path / "bad.toml").write_text(RECIPE.replace(old, new).format(source=digits))
    cli("run", tmp_path / "bad.toml").assert_refused(words)
