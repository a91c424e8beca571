"""Each way of installing, in a new environment. Run with `pytest tests/install`.

The environments borrow this one's libraries, so nothing is downloaded.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import advkey
from forging import RELEASED

CHECKOUT = Path(__file__).parents[2]
RECIPE = """
encode = { source = "dataset.safetensors", members = 1 }
train = { arch = "lenet", epochs = 1 }
attack = { knows = "key", samples = 2, quick = true }
"""


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The working tree as a repository of its own, with nothing that git ignores."""
    project = tmp_path_factory.mktemp("project")
    listed = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=CHECKOUT)
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, project / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        run("git", *command, cwd=project)
    return project


def built(project, kind, folder):
    """From a clone, so that no build sees what another has left."""
    run("git", "clone", project, "clone", cwd=folder)
    code = f"import sys, setuptools.build_meta as b; b.build_{kind}(sys.argv[1])"
    run(sys.executable, "-c", code, folder / "dist", cwd=folder / "clone")
    shutil.rmtree(folder / "clone")
    (file,) = (folder / "dist").iterdir()
    return file


@pytest.mark.parametrize(
    ("way", "backend"), [("wheel", "c"), ("sdist", "c"), ("git", "c"), ("sdist", "torch")]
)
def test_it_installs_and_runs(project, tmp_path, way, backend):
    venv.create(home := tmp_path / "environment", symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    packages, scripts = Path(paths["purelib"]), Path(paths["scripts"])
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    source = f"git+{project.as_uri()}" if way == "git" else built(project, way, tmp_path)
    compiler = {} if backend == "c" else {"CC": str(tmp_path / "no-compiler")}
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
    install = ("-m", "pip", "install", "--ignore-installed", *offline, source)
    run(scripts / "python", *install, cwd=tmp_path, **compiler)

    files = (file for file in (project / "advkey").rglob("*") if file.is_file())
    wanted = {file.relative_to(project) for file in files if file.parent.name != "csrc"}
    assert Path("advkey/py.typed") in wanted
    assert [file for file in wanted if not (packages / file).exists()] == []
    (licence,) = packages.glob("advkey-*.dist-info/licenses/LICENSE")
    assert licence.read_bytes() == (project / "LICENSE").read_bytes()

    code = "from advkey import kernels; print(kernels.backend(), kernels.__file__)"
    assert run(scripts / "python", "-c", code, cwd=tmp_path).startswith(f"{backend} {packages}")
    program = scripts / "advkey"
    assert run(program, "--version", cwd=tmp_path) == f"advkey {advkey.__version__}\n"
    typed = {"_ADVKEY_COMPLETE": "complete_bash", "COMP_WORDS": "advkey tr", "COMP_CWORD": "1"}
    assert run(program, cwd=tmp_path, **typed).split() == ["train"]

    if way != "sdist":
        assert "hardened" in run(program, "run", "--artifacts", "artifacts", cwd=tmp_path)
        return
    shutil.copy(RELEASED / "dataset.safetensors", tmp_path)
    (tmp_path / "tiny.toml").write_text(RECIPE)
    table = run(program, "run", "tiny.toml", "--artifacts", "artifacts", cwd=tmp_path)
    assert "pseudorandom" in table
