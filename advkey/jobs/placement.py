"""Where a stage's independent jobs run.

A job only fills the cache. The stage then goes through all of its work in order and finds each
piece done, so its result cannot depend on how the work was split.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import cast

from advkey.console import note
from advkey.errors import AdvkeyError
from advkey.jobs.slurm import Slurm
from advkey.jobs.worker import Failure, Job, Worker, WorkerDied

_TRIES = 3


@dataclass(frozen=True)
class Placement:
    devices: Sequence[str | None] = (None,)
    slurm: Slurm | None = None

    @classmethod
    def parse(
        cls, device: str | None, slurm: bool, partition: str | None, time: int | None, gpus: int
    ) -> Placement:
        devices = [name.strip() for name in device.split(",")] if device else [None]
        if not slurm:
            if partition is not None or time is not None or gpus:
                raise AdvkeyError("--partition, --time and --gpus need --slurm.")
            return cls(devices)
        if len(devices) > 1:
            raise AdvkeyError("With --slurm, name one --device, which every job then uses.")
        return cls(devices, Slurm(partition, time, gpus))

    @property
    def home(self) -> str | None:
        """The device of the stage's own process."""
        return "cpu" if self.slurm else self.devices[0]

    @property
    def is_spread(self) -> bool:
        return self.slurm is not None or len(self.devices) > 1

    def run(self, jobs: Sequence[Job], logs: Path) -> None:
        """Run each job to its end, again if it dies. It resumes from what it had saved."""
        for tries_left in reversed(range(_TRIES if jobs else 0)):
            outcomes: list[Failure | None] = (
                self.slurm.run(jobs, self.devices[0], logs)
                if self.slurm
                else _run_side_by_side(jobs, self.devices)
            )
            failed = [(job, why) for job, why in zip(jobs, outcomes, strict=True) if why]
            for job, failure in failed:
                if failure.is_final or not tries_left:
                    raise AdvkeyError(
                        f"{job.name} failed: {failure.reason} "
                        "Finished jobs are kept, so the same command goes on from here."
                    )
                note(f"{job.name} failed, and will run again: {failure.reason}")
            if not (jobs := [job for job, _ in failed]):
                return


def _run_side_by_side(jobs: Sequence[Job], devices: Sequence[str | None]) -> list[Failure | None]:
    """A process for each job, and one at a time on each listed device."""
    free: SimpleQueue[str | None] = SimpleQueue()
    for device in devices:
        free.put(device)
    started: list[Worker] = []

    def run(job: Job) -> Failure | None:
        device = free.get()
        try:
            with closing(Worker()) as worker:
                started.append(worker)
                worker.send(partial(job, device))
                return cast(Failure | None, worker.receive())
        except WorkerDied as error:
            return Failure(str(error))
        finally:
            free.put(device)

    pool = ThreadPoolExecutor(len(devices))
    try:
        return list(pool.map(run, jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in started:
            worker.kill()
