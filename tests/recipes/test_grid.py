"""What recipes come to, with nothing run."""

import pytest

from advkey.audit.surrogates import ATTACKERS_SEED
from advkey.recipes.grid import check_figures, lines_of, published
from advkey.recipes.reading import built_in, read
from advkey.recipes.runner import check_names
from advkey.recipes.schema import SCALES


def lines(name, scale="small", *datasets):
    return {(line.label, line.column): line for line in lines_of(read(name), scale, list(datasets))}


@pytest.mark.parametrize("name", built_in())
def test_a_built_in_recipe_is_sound_at_each_scale(name):
    recipe = read(name)
    check_figures(recipe)
    for scale in SCALES:
        found = lines_of(recipe, scale, recipe.datasets)
        assert found
        check_names(found, trust_code=False)


def test_the_list_is_in_the_tables_order(cli):
    names = [line.split()[0] for line in cli("run", "--list").out.splitlines()[2:]]
    assert [name for name in names if "zhu" in name] == [f"zhu-{n}" for n in range(3, 12)]
    assert {"overview", "quick-start", "taran-1", "taran-2", "taran-4"} < set(names)


def test_the_paper_scale_follows_the_paper():
    line = lines("zhu-9", "paper", "cifar100")["true key ×3", "CW"]
    assert line.subject.model.encode["hash"] == "sha512"
    assert line.subject.model.train == {"schedule": "paper", "ties": "first"}
    assert line.attack.options == {
        "attack": "encoded-cw",
        "knows": "key",
        "samples": 1000,
        "members": 3,
    }
    assert line.audit.options == {"knows": "key", "norm": "l2", "samples": 1000, "members": 3}
    assert published(read("zhu-9"), line) == {"error": 0.0195, "detection": 0.9803}


@pytest.mark.parametrize("name", [name for name in built_in() if name.startswith(("zhu", "taran"))])
def test_a_smaller_scale_is_the_same_defense_on_the_same_network(name):
    def defenses(scale):
        return {
            (line.label.partition(" ×")[0], job.encode.get("hash"), job.train.get("arch"))
            for line in lines(name, scale, "mnist").values()
            if (job := line.subject.model).defense != "gat"
        }

    assert defenses("small") == defenses("medium") == defenses("paper")


def test_the_medium_scale_has_the_papers_schedules():
    zhu, taran = (lines(name, "medium", "mnist") for name in ("zhu-11", "taran-2"))
    assert zhu["pseudorandom ×3", "CW"].subject.model.train == {
        "schedule": "paper",
        "ties": "first",
    }
    assert taran["diversified ×3", "CW L2"].subject.model.train == {"schedule": "paper"}
    assert taran["classical", "CW L2"].subject.model.train["seed"] == ATTACKERS_SEED


def test_tables_share_models_transfers_and_audits():
    white_box, clean = lines("zhu-9", "small", "mnist"), lines("zhu-5", "small", "mnist")
    assert white_box["NIC", "CW"].subject.id == clean["NIC ×3", "clean"].subject.id
    assert white_box["NIC", "CW"].subject.id != clean["NIC ×1", "clean"].subject.id
    algorithm = lines("zhu-11")["pseudorandom ×3", "PGD"]
    assert algorithm.audit.id == white_box["true key ×3", "PGD"].audit.id
    transfers = lines("zhu-7", "small", "mnist").values()
    assert len({line.attack.id for line in transfers}) == 4
    assert all(line.audit.model == line.subject.model for line in transfers)


def test_a_recipe_builds_on_another(grid, tmp_path):
    grid()
    (tmp_path / "more.toml").write_text('include = ["grid.toml"]\n[train]\nseed = 1')
    assert lines(tmp_path / "more.toml")["keyed ×1", "clean"].subject.model.train == {
        "epochs": 4,
        "seed": 1,
    }
    assert "paper" not in read(tmp_path / "more.toml").table


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("small = 4", "smal = 4", "Did you mean 'small'"),
        ("paper = 400", "paper = '400'", "wrong type for train.epochs"),
        ("paper = 400", "paper = true", "wrong type for train.epochs"),
        ("shadow =", "shadows =", "Did you mean 'shadow'"),
        ('shadow = "plain"', 'shadow = "plane"', "Did you mean 'plain'"),
        ('defense = "plain"', 'defense = "plane"', "Did you mean 'plain'"),
        ('"targeted-pgd"', '"targetted-pgd"', "Did you mean 'targeted-pgd'"),
        ('"targeted-pgd"', '"targeted-pgd,noise"', "one attack at one level"),
        ('"detection"', '"detecton"', "Did you mean 'detection'"),
        ('"keyed ×2"', '"keyed x2"', "Did you mean 'keyed ×2'"),
        ("0.25, nan", "0.25", "needs 4 values"),
        ("members = [1, 2]", "attacks.transfers.seed = 1", "Did you mean 'transfer'"),
        ("members = [1, 2]", 'like = "keyed"', "is like itself"),
        ("members = [1, 2]", 'train.match = "keyed"', "must match itself"),
        ("members = [1, 2]", 'train.match = "/a/model.safetensors"', "Unknown model"),
        ('title = "Mine"', 'include = ["grid.toml"]', "includes itself"),
        ("[train]", "[train]\npartition = 'all'", "Unknown train setting"),
        ("[audit]", "[audit]\ntrust_code = true", "Unknown audit setting"),
        ("[define.plain]", "[define.plain]\ntrain.arch.small = 'os:system'", "--trust-code"),
    ],
)
def test_a_mistake_is_refused_before_any_work(cli, grid, tmp_path, old, new, words):
    cli("run", grid((old, new)), "--artifacts", tmp_path / "made").assert_refused(words)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("members = [1, 2]", "members = [1, 2, 3]", "first 3 members"),
        ("encode.members = 2", "train.ties = 'frist'", "Did you mean 'first'"),
        ("encode.members = 2", "train.arch = 'lenett'", "Did you mean 'lenet'"),
    ],
)
def test_a_stages_own_checks_come_before_any_training(cli, grid, tmp_path, old, new, words):
    first = ("[[models]]", '[[models]]\nlike = "plain"\n\n[[models]]')
    cli("run", grid((old, new), first), "--artifacts", tmp_path / "made").assert_refused(words)
    assert not (tmp_path / "made" / "members").exists()


def test_a_dry_run_writes_nothing(cli, tmp_path):
    places = [
        part for name in ("artifacts", "key", "data") for part in (f"--{name}", tmp_path / name)
    ]
    result = cli("run", "zhu-9", "--scale", "paper", "--dataset", "gtsrb", "--dry-run", *places)
    assert result.out.splitlines()[-1].startswith("0 cached")
    assert "gtsrb" in result.out and "mnist" not in result.out
    assert list(tmp_path.iterdir()) == []


def test_cifar_100_needs_the_papers_longer_key(cli):
    cli("run", "zhu-8", "--scale", "paper", "--dry-run").assert_refused("256-bit key")
