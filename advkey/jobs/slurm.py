"""Jobs on a cluster: one Slurm job array, through submitit."""

import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from advkey.console import note
from advkey.errors import AdvkeyError
from advkey.jobs.worker import Failure, Job
from advkey.registry import import_extra

_MINUTES = 240
_LONGEST_PAUSE = 30.0
_QUEUE_TRIES = 20
_WITHHELD = ("ADVKEY_KEY_HEX", "SLURM_", "SLURMD_", "SUBMITIT_")
_RESULT_SECONDS = 15  # that a shared file system may take to show the result of a job


@dataclass(frozen=True)
class Slurm:
    partition: str | None
    minutes: int | None
    gpus: int

    def __post_init__(self) -> None:
        if self.gpus < 0 or (self.minutes is not None and self.minutes < 1):
            raise AdvkeyError("--time is at least 1 minute, and --gpus at least 0.")
        if self.partition is not None and not self.partition.isprintable():
            raise AdvkeyError("--partition is not the name of a partition.")

    def run(self, jobs: Sequence[Job], device: str | None, logs: Path) -> list[Failure | None]:
        submitted = self._submit(jobs, device, logs)
        array = submitted[0].job_id.partition("_")[0]
        note(f"Waiting for {len(jobs)} jobs in Slurm's array {array}.")
        try:
            pause = 0.5
            while _is_queued(array):
                time.sleep(pause := min(1.2 * pause, _LONGEST_PAUSE))
        except KeyboardInterrupt:
            subprocess.run(["scancel", array], check=False)
            raise
        deadline = time.monotonic() + _RESULT_SECONDS
        return [_outcome(job, deadline) for job in submitted]

    def _submit(self, jobs: Sequence[Job], device: str | None, logs: Path) -> list[Any]:
        from unittest.mock import patch

        submitit = import_extra("submitit", "slurm", "--slurm")
        if not (shutil.which("sbatch") and shutil.which("srun")):
            raise AdvkeyError("--slurm needs Slurm's sbatch and srun on PATH.")
        executor = submitit.SlurmExecutor(logs / "%j")
        executor.update_parameters(
            job_name="advkey",
            time=self.minutes or _MINUTES,
            partition=self.partition,
            gres=f"gpu:{self.gpus}" if self.gpus else None,
            signal_delay_s=10,
        )
        # Slurm keeps a copy of the environment, and srun takes an outer job's variables as options.
        passed_on = {
            name: value
            for name, value in os.environ.items()
            if name.startswith("SLURM_CONF") or not name.startswith(_WITHHELD)
        }
        with patch.dict(os.environ, passed_on, clear=True):
            try:
                return list(executor.map_array(Job.__call__, jobs, [device] * len(jobs)))
            except submitit.core.utils.FailedJobError as error:
                raise AdvkeyError(f"Slurm refused the jobs: {str(error).strip()}") from None


def _is_queued(array: str) -> bool:
    """From the queue itself: submitit asks `sacct`, which needs an accounting database."""
    for _ in range(_QUEUE_TRIES):  # a busy controller may not answer for a while
        queue = subprocess.run(
            ["squeue", "--all", "--me", "-ho", "%F"], capture_output=True, text=True
        )
        if not queue.returncode:
            return array in queue.stdout.split()
        time.sleep(_LONGEST_PAUSE)
    raise AdvkeyError(
        f"squeue keeps failing ({queue.stderr.strip()}). Array {array} may still be running. "
        "Finished jobs are kept, so the same command goes on from here."
    )


def _outcome(job: Any, deadline: float) -> Failure | None:
    from submitit.core.utils import UncompletedJobError

    died = Failure(f"it died or ran out of time; see {job.paths.stderr}.")
    result = job.paths.result_pickle
    while result not in [*result.parent.glob("*")]:  # a listing refreshes NFS's cache
        if time.monotonic() > deadline:
            return died
        time.sleep(0.5)
    try:
        failure: Failure | None = job.result()
    except UncompletedJobError:
        return died
    return failure
