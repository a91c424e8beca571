"""The artifacts folder, and the cache that makes a stage run once for the same request."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from advkey.console import note
from advkey.errors import AdvkeyError
from advkey.store.artifact import Artifact, StrPath
from advkey.store.atomic import atomic_file
from advkey.store.manifest import Manifest, digest_of
from advkey.store.tensor_file import write_tensors
from advkey.version import VERSION

if TYPE_CHECKING:
    from pandas import DataFrame

_FOLDERS = {
    "dataset": "datasets",
    "encoded": "encoded",
    "member": "members",
    "model": "models",
    "attack": "attacks",
    "evaluation": "evaluations",
}
_PUBLIC_KINDS = ("dataset", "evaluation")
_LIBRARIES = ("torch", "torchvision", "numpy", "art", "PIL")


@dataclass(frozen=True)
class Request:
    """Everything that decides a stage's result."""

    kind: str
    name: str
    algorithm: int  # raise it whenever the same request would give another result
    settings: dict[str, Any]
    inputs: Sequence[Artifact] = ()
    seed: int | None = None
    key_fingerprint: str | None = None
    outside: Any = None  # digests of what is not an artifact: source files, a user's code
    files: Sequence[tuple[str, str, Path]] = ()  # other inputs to record: kind, digest and path

    @property
    def cache_key(self) -> str:
        inputs = [artifact.digest for artifact in self.inputs]
        asked = [self.kind, self.algorithm, self.settings, self.seed, self.key_fingerprint]
        return digest_of([asked, inputs, self.outside])


@dataclass(frozen=True)
class Result:
    contents: Mapping[str, Any] | DataFrame
    details: dict[str, Any] = field(default_factory=dict)
    device: str | None = None


class Workspace:
    def __init__(self, root: StrPath | None = None) -> None:
        self.root = Path(root or os.environ.get("ADVKEY_ARTIFACTS") or "artifacts")

    @classmethod
    def at(cls, place: StrPath | Workspace | None) -> Workspace:
        return place if isinstance(place, Workspace) else cls(place)

    def produce(
        self,
        request: Request,
        compute: Callable[[], Result],
        output: StrPath | None = None,
        force: bool = False,
    ) -> Artifact:
        """Return the artifact that answers `request`, calling `compute` only if there is none."""
        path = self._default_path(request) if output is None else Path(output)
        if output is not None:
            _require_replaceable(path, request, force)
        if not force and (found := _cached(path, request)):
            return found

        from filelock import FileLock  # slow to import, and a cache hit has no use for it

        self._prepare(path)
        with FileLock(self.root / ".locks" / request.cache_key[:32]):
            # Another process may have finished the same work while this one waited.
            if not force and (found := _cached(path, request)):
                return found
            started = time.perf_counter()
            elsewhere = None if force else _cached(self._default_path(request), request)
            # Dense encodings cannot be read back, and are as quick to make again.
            can_copy = not request.settings.get("dense")
            result = _contents_of(elsewhere) if elsewhere and can_copy else compute()
            _write(path, request, result, time.perf_counter() - started)
        return Artifact.open(path)

    def dataset_of(self, artifact: Artifact, given: StrPath | None = None) -> Artifact:
        """Find the dataset that an artifact was made from, even if either has moved."""
        digest = artifact.input_digest("dataset")
        if given is not None:
            candidates = [Artifact.open(given, "dataset").path]
        else:
            beside = artifact.input_path("dataset")
            candidates = [beside, *sorted((self.root / _FOLDERS["dataset"]).glob("*"))]
        for path in candidates:
            if (found := _open_if_whole(path)) and found.digest == digest:
                return found
        raise AdvkeyError(
            f"{candidates[0]} is not the dataset that {artifact.path} was made from, or is gone. "
            "Pass that dataset file with --data, or run `advkey encode-dataset` again."
        )

    def _default_path(self, request: Request) -> Path:
        suffix = "parquet" if request.kind == "evaluation" else "safetensors"
        name = re.sub(r"[^\w.-]+", "-", request.name, flags=re.ASCII).strip("-.")[:60]
        stem = "-".join(filter(None, [name, request.cache_key[:12]]))
        return self.root / _FOLDERS[request.kind] / f"{stem}.{suffix}"

    def _prepare(self, path: Path) -> None:
        """Fail before the work if `path` cannot be written, and keep our folders out of git."""
        folders = [self.root / ".locks"]
        if path.parent.parent == self.root and path.parent.name in _FOLDERS.values():
            folders.append(path.parent)
        for folder in folders:
            if not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
                (folder / ".gitignore").write_text("*\n")
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise AdvkeyError(f"Cannot write to {path.parent}. Choose another folder.")


def _open_if_whole(path: Path) -> Artifact | None:
    try:
        return Artifact.open(path)
    except AdvkeyError:
        return None


def _cached(path: Path, request: Request) -> Artifact | None:
    found = _open_if_whole(path)
    if found is None or found.manifest.cache_key != request.cache_key:
        return None
    if request.kind not in ("dataset", "member"):
        note(f"Using the cached {request.kind}.")
    return found


def _contents_of(artifact: Artifact) -> Result:
    contents = artifact.rows() if artifact.manifest.kind == "evaluation" else artifact.arrays()
    return Result(contents, artifact.details, artifact.manifest.device)


def _require_replaceable(path: Path, request: Request, force: bool) -> None:
    if not path.exists():
        return
    existing = _open_if_whole(path)
    if existing is None or existing.manifest.kind != request.kind:
        raise AdvkeyError(
            f"{path} exists and is not a whole advkey {request.kind}, so it is never replaced. "
            "Choose another --output, or remove it yourself."
        )
    if existing.manifest.cache_key != request.cache_key and not force:
        raise AdvkeyError(f"{path} holds a different result. Add --force to replace it.")


def _write(path: Path, request: Request, result: Result, seconds: float) -> None:
    inputs: dict[str, list[dict[str, str]]] = {}
    artifacts = [(made.manifest.kind, made.digest, made.path) for made in request.inputs]
    for kind, digest, source in [*artifacts, *request.files]:
        relative = Path(os.path.relpath(source.resolve(), path.resolve().parent))
        inputs.setdefault(kind, []).append({"digest": digest, "path": relative.as_posix()})
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    manifest = Manifest(
        request.kind,
        cache_key=request.cache_key,
        settings=request.settings,
        details=result.details,
        seed=request.seed,
        inputs=inputs,
        key_fingerprint=request.key_fingerprint,
        versions={"advkey": VERSION, **loaded},
        device=result.device,
        seconds=round(seconds, 2),
    )
    with atomic_file(path, secret=request.kind not in _PUBLIC_KINDS) as file:
        if isinstance(result.contents, Mapping):
            write_tensors(file, result.contents, manifest)
        else:
            from advkey.store.table_file import write_rows

            write_rows(file, result.contents, manifest)
