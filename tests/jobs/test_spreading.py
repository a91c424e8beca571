"""However the work is split, the result is the same."""

import os
import sys
from functools import partial

import pytest
import torch

import advkey
import slurm_cluster
from advkey.audit.runner import Runner
from advkey.audit.suite import PROBE_SIZE
from advkey.errors import AdvkeyError
from advkey.jobs.placement import Placement
from advkey.jobs.worker import Job
from advkey.store.artifact import Artifact
from advkey.store.keyfile import find_key, write_key

ATTACK = {"attack": "byte-search", "samples": PROBE_SIZE + 5, "quick": True}
RECIPE = "encode.defense = 'plain'\ntrain.steps = 1\n[[attacks]]\nattack = 'none'\n"
DIES_ONCE = """
import os, pathlib
def network(shape, outputs):
    if "SLURM_JOB_ID" in os.environ and not os.path.exists("died"):
        pathlib.Path("died").touch()
        os.kill(os.getpid(), 9)
    return nn.Sequential(nn.Flatten(), nn.Linear(shape[0] * shape[1] * shape[2], outputs))
"""


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """Here and in the jobs alike, since sums are rounded by how threads split them."""
    threads = torch.get_num_threads()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def digest(path):
    return Artifact.open(path).digest


@pytest.mark.slow
def test_two_devices_give_the_model_of_one(digits, tmp_path, monkeypatch):
    train = partial(advkey.train, advkey.encode_dataset(digits, members=2), epochs=1)
    alone = train(artifacts=tmp_path / "alone")
    monkeypatch.setattr("advkey.training.ensemble.fit", None)  # so only other processes can train
    assert digest(train(device="cpu,cpu", artifacts=tmp_path / "shared")) == digest(alone)


@pytest.mark.slow
def test_an_audit_in_shards_is_the_same_audit(model, tmp_path, monkeypatch):
    attack = partial(advkey.attack, model, knows="key", samples=ATTACK["samples"], quick=True)
    alone = attack(artifacts=tmp_path / "alone")
    monkeypatch.setattr(Runner, "_attack", lambda *_: pytest.fail("attacked here"))
    assert digest(attack(device="cpu,cpu", artifacts=tmp_path / "shared")) == digest(alone)


def test_a_job_that_dies_is_retried_and_then_reported(tmp_path, monkeypatch):
    (tmp_path / "jobs_of_a_test.py").write_text(
        "import os\n"
        "def count(path, deaths, device):\n"
        "    with open(path, 'a') as file: file.write('x')\n"
        "    if os.path.getsize(path) <= deaths: os._exit(9)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    count = __import__("jobs_of_a_test").count
    deaths = {"steady": 0, "shaky": 1, "doomed": 99}
    jobs = [Job(name, partial(count, tmp_path / name, n)) for name, n in deaths.items()]
    with pytest.raises(AdvkeyError, match="doomed failed: it ended with status 9"):
        Placement(["cpu", "cpu"]).run(jobs, tmp_path)
    assert [(tmp_path / name).read_text() for name in deaths] == ["x", "xx", "xxx"]


def test_cluster_options_that_do_not_fit(cli, model):
    cli("attack", model, "--gpus", 1).assert_refused("need --slurm")
    cli("attack", model, "--slurm", "--device", "cpu,cpu").assert_refused("name one --device")
    cli("attack", model, "--slurm", "--time", 0).assert_refused("at least 1 minute")
    cli("attack", model, "--slurm").assert_refused("never its bytes")


@pytest.mark.skipif(
    not (slurm_cluster.IS_AVAILABLE or os.environ.get("ADVKEY_NEED_SLURM")), reason="needs Slurm"
)
def test_a_real_slurm(cli, digits, user_module, tmp_path, tmp_path_factory, monkeypatch):
    write_key(key := tmp_path / "key.safetensors", master := find_key(None))
    encoded = advkey.encode_dataset(digits, members=2)
    train = partial(advkey.train, encoded, arch=f"{user_module(DIES_ONCE)}:network", epochs=1)
    attack = partial(advkey.attack, **ATTACK, key=key, trust_code=True)
    alone = train(artifacts="alone")
    expected = digest(alone), digest(attack(alone, artifacts="alone"))

    monkeypatch.setattr("advkey.training.ensemble.fit", None)
    monkeypatch.setattr(Runner, "_attack", lambda *_: pytest.fail("attacked here"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    cluster = {"slurm": True, "partition": "two", "time": 5, "artifacts": "spread"}
    with slurm_cluster.running(state := tmp_path_factory.mktemp("slurm"), monkeypatch):
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", "64")  # as if submitted from within a job
        model = train(**cluster)
        assert (digest(model), digest(attack(model, **cluster))) == expected
        with pytest.raises(AdvkeyError, match="Slurm refused"):
            train(**cluster | {"partition": "absent"}, seed=1)
        monkeypatch.setattr("advkey.audit.evaluation.Judging", None)
        (tmp_path / "one.toml").write_text(f"datasets = ['{digits}']\n[[models]]\n" + RECIPE)
        spread = "--slurm", "--partition", "two", "--artifacts", "spread", "--key", key
        assert cli("run", "one.toml", *spread).status == 0
    assert (tmp_path / "died").exists()

    job_files = [*(tmp_path / "spread" / "jobs").rglob("*"), *state.rglob("*")]
    written = b"".join(file.read_bytes() for file in job_files if file.is_file())
    assert b"#SBATCH --array=0-1" in written
    held = Artifact.open(encoded).arrays()
    for secret in (master.secret, held["subkey.0"].tobytes(), held["table.0"][7].tobytes()):
        assert secret not in written and secret.hex().encode() not in written


SLOW = """
import os
class Network(nn.Sequential):
    steps = 0
    def forward(self, images):
        Network.steps += self.training
        if Network.steps > 24 and os.getpid() != {parent}:  # time runs out in the second epoch
            os.kill(os.getpid(), 9)
        return super().forward(images)
def network(shape, outputs):
    os.write(1, b"from C")
    return Network(nn.Flatten(), nn.Linear(shape[0] * shape[1] * shape[2], outputs))
"""


def test_a_forced_job_goes_on_from_its_checkpoint(digits, user_module, tmp_path):
    arch = f"{user_module(SLOW.format(parent=os.getpid()))}:network"
    encoded = advkey.encode_dataset(digits, defense="plain")
    train = partial(advkey.train, encoded, arch=arch, epochs=2, artifacts=tmp_path)
    before = digest(train())
    (member,) = (tmp_path / "members").glob("*.safetensors")
    made = member.stat().st_mtime_ns
    assert digest(train(device="cpu,cpu", force=True)) == before
    assert member.stat().st_mtime_ns > made


def test_no_shard_trains_the_shadow(model, tmp_path, monkeypatch):
    names = []

    def run(_, jobs, logs):
        names.extend(job.name for job in jobs)
        assert not any(job("cpu") for job in jobs)

    monkeypatch.setattr(Placement, "run", run)
    advkey.attack(
        model, knows="nothing", samples=4, quick=True, device="cpu,cpu", artifacts=tmp_path
    )
    assert names == ["The attacker's surrogate 1", "Shard 1"]


def test_an_input_on_another_drive_is_found(digits, tmp_path, monkeypatch):
    def across_drives(*_):
        raise ValueError("path is on mount 'C:', start on mount 'D:'")

    with monkeypatch.context() as patch:
        patch.setattr("advkey.store.workspace.os.path.relpath", across_drives)
        encoded = advkey.encode_dataset(digits, defense="plain", output=tmp_path / "e.safetensors")
    assert advkey.train(encoded, steps=1).exists()
