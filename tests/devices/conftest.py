from contextlib import nullcontext

import pytest

from simulated_cuda import simulated_cuda


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.cuda)])
def gpu(request, tmp_path_factory):
    """The options that send a stage to a GPU, with a cache that holds only that GPU's work."""
    with simulated_cuda() if request.param == "simulated" else nullcontext():
        yield {"device": "cuda", "artifacts": tmp_path_factory.getbasetemp() / request.param}
