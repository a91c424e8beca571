"""Work in progress towards one artifact: a member's last epoch, an attack's finished shards."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from advkey.errors import AdvkeyError
from advkey.store.artifact import Artifact, StrPath
from advkey.store.atomic import atomic_file
from advkey.store.folders import ignored_folder
from advkey.store.manifest import Manifest, digest_of
from advkey.store.tensor_file import write_tensors
from advkey.store.workspace import Request, Result, Workspace

if TYPE_CHECKING:
    from torch import Tensor

_DIGITS = 24


@dataclass(frozen=True)
class Scratch:
    root: Path  # the artifacts folder
    owner: str  # the cache key of the artifact that is being made

    def load(self, label: Any) -> dict[str, Tensor] | None:
        try:
            return {
                name: t.clone() for name, t in Artifact.open(self._path(label)).tensors().items()
            }
        except AdvkeyError:  # absent or damaged, so that piece is done again
            return None

    def save(self, label: Any, tensors: Mapping[str, Tensor]) -> None:
        ignored_folder(self._folder)
        with atomic_file(self._path(label), secret=True) as file:
            write_tensors(file, tensors, Manifest("scratch"))

    def clear(self) -> None:
        for path in self._folder.glob(f"{self.owner[:_DIGITS]}-*.safetensors"):
            path.unlink(missing_ok=True)

    @property
    def _folder(self) -> Path:
        return self.root / "scratch"

    def _path(self, label: Any) -> Path:
        return self._folder / f"{self.owner[:_DIGITS]}-{digest_of(label)[:_DIGITS]}.safetensors"


def produce_resumably(
    workspace: Workspace,
    request: Request,
    compute: Callable[[Scratch], Result],
    output: StrPath | None = None,
    force: bool = False,
) -> Artifact:
    """As `Workspace.produce`. A cache hit leaves the scratch alone: a forced run may be at work."""
    scratch, computed = Scratch(workspace.root, request.cache_key), []

    def from_scratch() -> Result:
        if force:
            scratch.clear()
        computed.append(True)
        return compute(scratch)

    artifact = workspace.produce(request, from_scratch, output, force)
    if computed:
        scratch.clear()
    return artifact
