"""The manual's commands and examples, as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from PIL import Image

import advkey
from advkey.defenses import DEFENSES

DOCS = Path(__file__).parents[2] / "docs"
# `advkey` hands its arguments and environment to this process, which has already imported torch.
PRELUDE = r"""
set -euo pipefail
exec 3>&1 4<&0 >stdout
advkey() {
  printf '%s\0' "$@" >.arguments; env -0 >.environment
  echo >&3; read -r <&4
  cat .answer
}
pass() { if [ "$1" = show ]; then cat .store; else cat >.store; fi; }
"""


def entries(name):
    return Path(name).read_text().split("\0")[:-1]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("page", ["tutorial.md", "keys.md"])
def test_the_commands_run(cli, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    for name in ("ADVKEY_KEY_HEX", "ADVKEY_ARTIFACTS"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for number in range(10):
        (folder := Path("photos", ("cat", "dog")[number % 2])).mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), number % 2 * 200 + number).save(folder / f"{number}.png")
    shutil.copytree("photos/cat", "new-photos")

    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    command = ["bash", "-c", PRELUDE + "".join(blocks)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as shell:
        for _ in shell.stdout:
            variables = dict(entry.split("=", 1) for entry in entries(".environment"))
            with patch.dict(os.environ, variables, clear=True):
                finished = cli(*entries(".arguments"))
            assert finished.status == 0, finished.err
            Path(".answer").write_text(finished.out, "utf-8")
            shell.stdin.write(b"\n")
    assert shell.returncode == 0
    assert "new-photos/0.png" in Path("stdout").read_text("utf-8")


def test_the_examples_of_extending_it_work(trained, digits, held_out, user_module, monkeypatch):
    page = (DOCS / "extending.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(# \w+\.py\n.*?)```", page, re.DOTALL)
    name = user_module("".join(blocks) + "def ask_the_service(image): return 1")
    monkeypatch.setitem(DEFENSES, "shuffled", f"{name}:design")
    monkeypatch.syspath_prepend(".")
    model = trained(defense="shuffled", members=1)
    assert (advkey.load(model).predict(held_out[0]) == held_out[1]).mean() > 0.8
    advkey.attack(model, attack=f"{name}:Fgsm", set="steps=10", samples=2)
    service = advkey.load(advkey.import_model(f"{name}:Service", digits), trust_code=True)
    assert set(service.predict(held_out[0])) == {1}


def test_every_link_leads_somewhere():
    for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"]:
        for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, (page.name, target, anchor)
