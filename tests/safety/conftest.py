import shutil

import pytest

from forging import RELEASED


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A copy of the released artifacts, whose key is the tests' default, beside an empty cache."""
    monkeypatch.setenv("ADVKEY_ARTIFACTS", str(tmp_path / "artifacts"))
    return shutil.copytree(RELEASED, tmp_path / "stored")
