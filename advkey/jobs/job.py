"""A piece of work that another process can do, and how it ended."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from advkey.errors import AdvkeyError


class Failure(NamedTuple):
    reason: str
    is_final: bool = False  # a mistake in the request, which another try would repeat


@dataclass(frozen=True)
class Job:
    name: str
    work: Callable[[str | None], object]  # takes a device, and leaves its result in the cache

    def __call__(self, device: str | None) -> Failure | None:
        try:
            self.work(device)
        except AdvkeyError as error:
            return Failure(str(error), is_final=True)
        return None
