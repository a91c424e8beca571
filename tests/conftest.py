"""A few hundred real digits, and small models trained on them once for the whole run."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

import advkey
from advkey.cli import main
from advkey.data.importer import read
from advkey.data.sources import locate

KEY = bytes(range(16))


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # under `pytest -n`, the workers already fill the cores
        os.environ["OMP_NUM_THREADS"] = "1"
        torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """Keeps every test away from the real key and artifacts."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("ADVKEY_KEY", raising=False)
        patch.setenv("ADVKEY_KEY_HEX", KEY.hex())
        patch.setenv("ADVKEY_ARTIFACTS", str(home / "artifacts"))
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        yield home


@pytest.fixture(scope="session")
def digits(home) -> Path:
    """The digits 0, 1 and 2 at 14×14: 900 to train on and 150 to test."""
    splits = read(locate("mnist-sample", None), (14, 14)).splits
    arrays = {}
    for name, count in (("train", 900), ("test", 150)):
        chosen = np.flatnonzero(splits[name].labels < 3)[:count]
        arrays[f"x_{name}"] = np.concatenate(list(splits[name].chunks()))[chosen]
        arrays[f"y_{name}"] = splits[name].labels[chosen]
    np.savez(home / "digits.npz", **arrays)
    return home / "digits.npz"


@pytest.fixture(scope="session")
def held_out(digits) -> tuple[np.ndarray, np.ndarray]:
    with np.load(digits) as arrays:
        return arrays["x_test"], arrays["y_test"]


@pytest.fixture(scope="session")
def trained(digits):
    """Train on the digits with these `encode_dataset` options. Repeats come from the cache."""

    def trained(training=None, **encoding) -> Path:
        encoded = advkey.encode_dataset(digits, **encoding)
        return advkey.train(encoded, **{"epochs": 4, **(training or {})})

    return trained


@pytest.fixture(scope="session")
def model(trained) -> Path:
    return trained(members=2)


@dataclass(frozen=True)
class Finished:
    status: int
    out: str
    err: str

    @property
    def path(self) -> Path:
        assert self.status == 0, self.err
        (line,) = self.out.splitlines()
        return Path(line)

    def assert_refused(self, words: str) -> None:
        assert (self.status, self.out) == (2, "")
        assert words in self.err.splitlines()[-1]


@pytest.fixture
def cli(capsys):
    def run(*arguments) -> Finished:
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Finished(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    """Write a module of the user's own into the working folder, and return its name."""
    name = f"own_{os.urandom(4).hex()}"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(source: str) -> str:
        header = "import torch\nfrom torch import nn\nimport advkey\n"
        (tmp_path / f"{name}.py").write_text(header + source)
        sys.modules.pop(name, None)
        return name

    return write


@pytest.fixture
def short_square(monkeypatch):
    monkeypatch.setattr("advkey.attacks.square.Square.defaults", lambda *_: {"steps": 50})
