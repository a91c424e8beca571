"""The manual's commands and examples, as they are written."""

import os
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import advkey
from advkey.data import sources
from advkey.data.sources import NAMES
from advkey.defenses import DEFENSES
from advkey.recipes.stages import SMOKE_ATTACK
from advkey.stages.attack import run_attack
from advkey.stages.train import run_train
from manual import blocks_of, run_blocks

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
MODEL = [("sh", 'model=$(advkey train "$(advkey encode-dataset photos/ --defense plain)")\n')]
# What a page takes the reader to have already.
GIVEN = {
    "README.md": blocks_of((DOCS / "auditing.md").read_text("utf-8"))[:1],
    "attacks.md": [*MODEL, ("sh", 'attack=$(advkey attack "$model" --attack pgd)\n')],
    "reports.md": MODEL,
    "python.md": MODEL,
}
SLOW = ("README.md", "recipes.md", "shipping.md", "results.md", "auditing.md", "python.md")


@pytest.fixture
def desk(tmp_path, monkeypatch, digits):
    """A new user's folder, with some photos. MNIST is a few digits, and timm downloads nothing."""
    monkeypatch.chdir(tmp_path)
    for name in ("ADVKEY_KEY_HEX", "ADVKEY_ARTIFACTS"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: None)
    for number, pixels in enumerate(np.random.default_rng(0).integers(100, size=(20, 8, 8, 3))):
        (folder := Path("photos", ("cat", "dog")[number % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray((pixels + number % 2 * 150).astype(np.uint8)).save(folder / f"{number}.png")
    rows = (f"{file},{file.parent.name}\n" for file in Path("photos").glob("*/*"))
    Path("labels.csv").write_text("scan,finding\n" + "".join(rows))
    Image.open("photos/cat/0.png").save("new.jpg")
    shutil.copytree(ROOT / "artifacts/results", "artifacts/results")

    few = {name: array[:60] for name, array in np.load(digits).items()}
    np.savez("few.npz", **few)
    locate = sources.locate
    monkeypatch.setattr(
        "advkey.stages.dataset.locate",
        lambda name, *rest, **more: locate("few.npz" if name in NAMES else name, *rest, **more),
    )
    monkeypatch.setattr("advkey.recipes.stages._would_download", lambda *_: False)
    monkeypatch.setattr("advkey.recipes.stages.run_train", _cut(run_train, steps=2))
    monkeypatch.setattr("advkey.recipes.stages.run_attack", _cut(run_attack, **SMOKE_ATTACK))
    yield
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


def _cut(stage, **settings):
    return lambda config, context: stage(replace(config, **settings), context)


def pages_with_code():
    for page in PAGES:
        if blocks_of(page.read_text("utf-8")):
            yield pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in SLOW))


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("page", [*pages_with_code()])
def test_every_block_runs(cli, desk, page):
    blocks = [block for block in blocks_of(page.read_text("utf-8")) if "-m venv" not in block[1]]
    run_blocks(GIVEN.get(page.name, []) + blocks, cli)


def test_the_readmes_two_commands_are_those_of_ci_and_the_install_tests():
    first, tests = (text for _, text in blocks_of(PAGES[0].read_text("utf-8")) if "-m venv" in text)
    python = f"python{(ROOT / '.python-version').read_text().strip()} -m venv .venv && "
    assert first == python + ".venv/bin/pip install . && .venv/bin/advkey run\n"
    ci = (ROOT / ".ci/run").read_text().replace('"$venv', ".venv").replace('" ', " ")
    assert tests.removeprefix(python).replace(" && ", "\n") in ci


def test_the_example_defense_learns(trained, held_out, user_module, monkeypatch):
    blocks = blocks_of((DOCS / "python.md").read_text("utf-8"))
    name = user_module(next(text for _, text in blocks if text.startswith("# shuffled.py")))
    monkeypatch.setitem(DEFENSES, "shuffled", f"{name}:design")
    monkeypatch.syspath_prepend(".")
    model = trained(defense="shuffled", members=1)
    assert (advkey.load(model).predict(held_out[0]) == held_out[1]).mean() > 0.8


def test_every_link_leads_somewhere():
    for page in [*PAGES, ROOT / "artifacts/README.md"]:
        for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, (page.name, target, anchor)
