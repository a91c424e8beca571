"""Workspaces for hundreds of stages: one that is silent on a cache hit, and one that only looks."""

from collections.abc import Callable

from advkey.store.artifact import Artifact, StrPath
from advkey.store.workspace import Request, Result, Workspace


class NotCached(Exception):
    """A dry run has reached a stage that would do some work."""


class QuietWorkspace(Workspace):
    def produce(
        self,
        request: Request,
        compute: Callable[[], Result],
        output: StrPath | None = None,
        force: bool = False,
    ) -> Artifact:
        if output is None and not force and (found := self.cached(request)):
            return found
        self._miss()
        return super().produce(request, compute, output, force)

    def _miss(self) -> None:
        pass


class DryWorkspace(QuietWorkspace):
    def _miss(self) -> None:
        raise NotCached
