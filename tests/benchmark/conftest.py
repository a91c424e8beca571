"""Benchmarks time our code beside its peers. Run them with `pytest tests/benchmark -s`."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import torch
from rich import box
from rich.console import Console
from rich.table import Table

from advkey.manifests.model import ModelFile
from advkey.threat import ThreatModel

Work = Callable[[], object]

ROUNDS = 3


def pytest_ignore_collect(config: pytest.Config) -> bool | None:
    """Leave the benchmarks out unless the command line names this folder or a file in it."""
    folder = Path(__file__).resolve().parent
    named = ((config.invocation_params.dir / argument).resolve() for argument in config.args)
    return None if any(path.is_relative_to(folder) for path in named) else True


def call_times(work: Work, seconds: float) -> list[float]:
    """Time calls, at least one, until `seconds` have passed."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return times


class Race:
    """A table with a row a case: our median time, the fastest peer's, and their ratio."""

    def __init__(self, title: str) -> None:
        self.table = Table(title=title, box=box.MARKDOWN)
        for heading in ("case", "ours, ms", "ours, rate", "fastest peer", "peer, ms", "speed-up"):
            self.table.add_column(heading, justify="right" if "," in heading else "left")

    def __call__(
        self,
        case: str,
        ours: Work,
        peers: dict[str, Work],
        amount: float,
        unit: str,
        seconds: float = 0.1,
        rounds: int = ROUNDS,
    ) -> None:
        """Give each contender about `seconds`. One call gets through `amount` of `unit`."""
        times: dict[Work, list[float]] = {work: [] for work in (ours, *peers.values())}
        for work in times if rounds > 1 else ():
            work()  # warms up
        for _ in range(rounds):  # taking turns spreads the machine's drift over all of them
            for work, taken in times.items():
                taken += call_times(work, seconds / rounds)
        median = {work: statistics.median(taken) for work, taken in times.items()}
        fastest = min(peers, key=lambda name: median[peers[name]])
        our_time, peer_time = median[ours], median[peers[fastest]]
        self.table.add_row(
            case,
            f"{our_time * 1e3:.3f}",
            f"{amount / our_time:,.1f} {unit}/s",
            fastest,
            f"{peer_time * 1e3:.3f}",
            f"{peer_time / our_time:.1f}×",
        )


@pytest.fixture
def race(request: pytest.FixtureRequest) -> Iterator[Race]:
    """Prints its table, under the test's docstring, when the test ends."""
    race = Race(f"{request.function.__doc__} Threads: {torch.get_num_threads()}.")
    yield race
    Console(width=140, markup=False).print("", race.table)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(scope="session")
def source() -> str:
    """MNIST's name or folder, from ADVKEY_BENCHMARK_DATA. The default is the bundled sample."""
    return os.environ.get("ADVKEY_BENCHMARK_DATA", "mnist-sample")


@pytest.fixture
def imported() -> tuple[str, float]:
    """The model whose path is in ADVKEY_BENCHMARK_MODEL, and its ε in L∞."""
    if not (path := os.environ.get("ADVKEY_BENCHMARK_MODEL")):
        pytest.skip("needs an imported model")
    return path, ThreatModel.parse("linf", ModelFile.open(path).default_eps["linf"]).eps


@pytest.fixture(scope="session")
def command() -> Callable[..., object]:
    """Runs advkey as a user's shell would."""

    def run(*arguments: object) -> object:
        line = [sys.executable, "-m", "advkey", *map(str, arguments)]
        return subprocess.run(line, check=True, capture_output=True)

    return run
