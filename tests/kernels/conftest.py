import pytest
import torch

from advkey import kernels
from advkey.kernels import dispatch


def c_settings():
    """Every instruction set that this CPU has, then each way of threading on the widest."""
    if kernels.backend() != "c":
        return [pytest.param(None, id="c", marks=pytest.mark.skip("the extension is not built"))]
    levels = dispatch.native._native.levels()
    return [
        *(pytest.param((level, 1, False), id=name) for level, name in enumerate(levels)),
        pytest.param((len(levels) - 1, 2, True), id="openmp"),
        pytest.param((len(levels) - 1, 3, False), id="own-threads"),
    ]


@pytest.fixture(params=c_settings())
def each_c_setting(request, monkeypatch):
    monkeypatch.setattr(dispatch.native, "resources", lambda: request.param)


@pytest.fixture(params=["c", "torch", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request, monkeypatch):
    """Runs a test on each path, and gives the device to put its tensors on."""
    if request.param == "cuda":
        return "cuda"
    if request.param == "torch":
        monkeypatch.setattr(dispatch, "_BUILT", False)
    elif kernels.backend() != "c":
        pytest.skip("the extension is not built")
    return "cpu"


@pytest.fixture
def random_bytes():
    """Makes uint8 tensors, and seeds torch's other random numbers for the test."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield lambda *shape: torch.randint(256, shape, dtype=torch.uint8)
