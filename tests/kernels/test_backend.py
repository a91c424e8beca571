import os
import subprocess
import sys

import pytest

from advkey import kernels

WITHOUT_EXTENSION = """
import sys
sys.modules["advkey.kernels._native"] = None
import torch
from advkey import kernels
for _ in range(2):
    out = kernels.expand(torch.tensor([3], dtype=torch.uint8), torch.arange(256)[:, None])
print(kernels.backend(), out.item())
"""


@pytest.mark.skipif(not os.environ.get("CI"), reason="only CI is sure to have a compiler")
def test_ci_uses_the_c_path():
    assert kernels.backend() == "c"


def test_falls_back_to_torch_with_one_notice():
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTENSION], capture_output=True, text=True, check=True
    )
    assert result.stdout.split() == ["torch", "3"]
    assert result.stderr.count("C extension is not built") == 1
