"""Running a page's code blocks in order, as a reader would, with every stage cut short."""

import os
import re
import runpy
import subprocess
from pathlib import Path
from unittest.mock import patch

from safetensors.torch import save_file

# Commands are handed to this process, which has already imported torch.
PRELUDE = r"""
set -euo pipefail
exec 3>&1 4<&0 >stdout
ask() {
  printf '%s\0' "$@" >.arguments; env -0 >.environment
  echo >&3; read -r <&4
  cat .answer
}
advkey() { ask advkey "$@"; }
pass() { if [ "$1" = show ]; then cat .store; else cat >.store; fi; }
"""
SMALLER = {
    "encode-dataset": {"--size": 8},
    "train": {"--steps": 2},
    "attack": {"--samples": 2, "--queries": 20, "--quick": None},
    "certify": {"--samples": 2, "--trials": 50},
}
PRETRAINED = "timm:resnet18.a1_in1k"


def blocks_of(page):
    """Each block's language and text."""
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def smaller(arguments):
    arguments = ["timm:test_resnet" if word == PRETRAINED else word for word in arguments]
    for option, value in SMALLER.get(arguments[0], {}).items():
        if option in arguments and value is not None:
            arguments[arguments.index(option) + 1] = value
        elif option not in arguments:
            arguments += [option, value][: 1 if value is None else 2]
    return arguments


def run_blocks(blocks, cli, shrink=smaller):
    """A block that begins with a file's name is saved as that file."""
    names, script = {}, PRELUDE
    for number, (language, text) in enumerate(blocks):
        script += text if language == "sh" else f"ask block {number}\n"

    def block(number):
        language, text = blocks[int(number)]
        if named := re.match(r"# (\w+\.\w+)\n", text):
            (file := Path(named[1])).write_text(text, "utf-8")
            if language == "python" and (build := runpy.run_path(file).get("build")):
                save_file(build().state_dict(), file.with_suffix(".safetensors"))
        elif language == "python":
            exec(text, names)
        return ""

    def advkey(*arguments):
        finished = cli(*shrink([*arguments]))
        # So short a run passes no gate.
        assert finished.status == ("--max-error" in arguments), (arguments, finished.err)
        return finished.out

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["bash", "-c", script], **pipes) as shell:
        for _ in shell.stdout:
            kind, *arguments = _entries(".arguments")
            variables = dict(entry.split("=", 1) for entry in _entries(".environment"))
            with patch.dict(os.environ, variables, clear=True):
                answer = {"block": block, "advkey": advkey}[kind](*arguments)
            Path(".answer").write_text(answer, "utf-8")
            shell.stdin.write(b"\n")
    assert shell.returncode == 0


def _entries(name):
    return Path(name).read_text().split("\0")[:-1]
