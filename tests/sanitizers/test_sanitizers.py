"""The kernels' tests under AddressSanitizer and UBSan. Run with `pytest tests/sanitizers`."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
FLAGS = "-O1 -g -shared -fPIC -fsanitize=address,undefined -fno-sanitize-recover=all"
PROGRAM = """
import os, sys, pytest, torch
from advkey.kernels import _native
assert _native.__file__.startswith(os.getcwd()), "this is not the sanitized build"
sys.exit(pytest.main(sys.argv[1:]))
"""


def library(name):
    return subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs Linux's gcc")
def test_the_kernels_pass_their_tests_when_sanitized(tmp_path):
    unbuilt = shutil.ignore_patterns("*.so", "__pycache__")
    kernels = shutil.copytree(CHECKOUT / "advkey", tmp_path / "advkey", ignore=unbuilt) / "kernels"
    include, sources = sysconfig.get_path("include"), kernels.glob("csrc/*.c")
    extension = kernels / "_native.abi3.so"
    subprocess.run(["gcc", *FLAGS.split(), "-I", include, *sources, "-o", extension], check=True)
    sanitized = {
        # Python itself is not instrumented, and torch throws C++ exceptions.
        "LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so')}",
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
        "PYTHONMALLOC": "malloc",
    }
    # Without -s, a sanitizer's report would die in pytest's capture.
    arguments = [CHECKOUT / "tests/kernels", "-qs", "-k", "not backend", "-p", "no:cacheprovider"]
    command = [sys.executable, "-c", PROGRAM, *arguments]
    subprocess.run(command, cwd=tmp_path, env=os.environ | sanitized, check=True)
