"""A real Slurm of one node, on loopback, that lives in one folder."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
_PROGRAMS = {name: shutil.which(name, path=_PATH) for name in ("munged", "slurmctld", "slurmd")}
IS_AVAILABLE = all(_PROGRAMS.values()) and bool(shutil.which("sbatch"))


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _configuration(folder):
    host, user = socket.gethostname().partition(".")[0], getpass.getuser()
    settings = {
        "ClusterName": "advkey",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "CommunicationParameters": "NoInAddrAny,NoCtldInAddrAny",
        "AuthInfo": f"socket={folder}/socket",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "MpiDefault": "none",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        "SlurmdParameters": "config_overrides",
        **dict.fromkeys(("SlurmUser", "SlurmdUser"), user),
        **dict.fromkeys(("StateSaveLocation", "SlurmdSpoolDir"), folder),
    }
    for daemon in ("Slurmctld", "Slurmd"):
        settings |= {f"{daemon}Port": _free_port(), f"{daemon}PidFile": folder / f"{daemon}.pid"}
    settings |= {
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=2",
        "PartitionName": "two Nodes=ALL Hidden=YES",
    }
    return "".join(f"{name}={value}\n" for name, value in settings.items())


def _wait_for(is_ready, folder):
    deadline = time.monotonic() + 60
    while not is_ready():
        assert time.monotonic() < deadline, (folder / "log").read_text()
        time.sleep(0.1)


def _is_idle():
    return b"idle\n" in subprocess.run(["sinfo", "-aho", "%t"], capture_output=True).stdout


@contextmanager
def running(folder, monkeypatch):
    """Its one partition is called "two", and is hidden."""
    (folder / "slurm.conf").write_text(_configuration(folder))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    (folder / "key").touch(0o600)
    (folder / "key").write_bytes(os.urandom(128))
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))

        def start(name, *arguments):
            command, environment = [_PROGRAMS[name], *arguments], dict(os.environ)
            environment.pop("ADVKEY_KEY_HEX", None)
            daemon = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
            stack.callback(stack.enter_context(daemon).kill)

        files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/socket", *files)
        _wait_for((folder / "socket").exists, folder)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        _wait_for(_is_idle, folder)
        yield
