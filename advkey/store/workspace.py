"""The artifacts folder, and the cache that makes a stage run once for the same request."""

import os
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from advkey.console import note, status
from advkey.errors import AdvkeyError, refuse_pasted_key
from advkey.schema import to_json
from advkey.store.artifact import Artifact, StrPath
from advkey.store.atomic import atomic_file, remove_abandoned, writing
from advkey.store.folders import (
    KEY_DIGITS,
    SURROGATES,
    alias_of,
    damage_mark,
    folder_name,
    ignored_folder,
)
from advkey.store.manifest import Link, Manifest, digest_of
from advkey.store.tensor_file import write_tensors
from advkey.version import VERSION

if TYPE_CHECKING:
    from pandas import DataFrame

_PUBLIC_KINDS = ("evaluation",)
_LIBRARIES = ("torch", "torchvision", "numpy", "art", "PIL")
_QUICK_TO_CHECK = 32 << 20  # bytes


@dataclass(frozen=True)
class Request:
    """Everything that decides a stage's result."""

    kind: str
    name: str
    algorithm: int  # raise it whenever the same request would give another result
    settings: object  # the dataclass that its kind has for them
    inputs: Sequence[Artifact] = ()
    seed: int | None = None
    key_fingerprint: str | None = None
    outside: Any = None  # digests of what is not in the manifest: source files, a user's code
    files: Sequence[tuple[str, str, Path]] = ()  # other inputs to record: kind, digest and path
    may_be_stored: bool = False  # under another request: then the same file serves both
    folder: str | None = None  # if not that of its kind

    @property
    def cache_key(self) -> str:
        inputs = [artifact.digest for artifact in self.inputs]
        asked = [self.kind, self.algorithm, to_json(self.settings), self.seed, self.key_fingerprint]
        return digest_of([asked, inputs, to_json(self.outside)])

    @property
    def links(self) -> list[tuple[str, str, Path]]:
        """Every input's kind, digest and path."""
        return [
            *((made.manifest.kind, made.digest, made.path) for made in self.inputs),
            *self.files,
        ]


@dataclass(frozen=True)
class Result:
    contents: Mapping[str, Any] | DataFrame
    details: object = None
    device: str | None = None


class Workspace:
    def __init__(self, root: StrPath | None = None) -> None:
        self.root = Path(root or os.environ.get("ADVKEY_ARTIFACTS") or "artifacts")
        refuse_pasted_key(self.root)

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
        default = self._default_path(request)
        path = default if output is None else Path(output)

        def require_replaceable() -> None:
            if output is not None:
                _require_replaceable(path, request, force)

        require_replaceable()
        if not force and (found := _cached(path, request, thorough=path != default)):
            return _announced(found)
        with self._turn_to_write(path, request):
            # Another process may have finished the same work while this one waited.
            if not force and (found := _cached(path, request, thorough=True)):
                return _announced(found)
            started = time.perf_counter()
            # Dense encodings cannot be read back, and are as quick to make again.
            can_copy = path != default and not force and not getattr(request.settings, "dense", 0)
            elsewhere = _cached(default, request, thorough=True) if can_copy else None
            result = _contents_of(_announced(elsewhere)) if elsewhere else compute()
            manifest = _manifest(path, request, result, time.perf_counter() - started)
            try:
                with atomic_file(path, secret=request.kind not in _PUBLIC_KINDS) as file:
                    _write(file, result, manifest)
                    require_replaceable()  # hours may have passed
                    if request.may_be_stored:
                        _refuse_second_copy(path, manifest)
            except _AlreadyStored as stored:
                return _aliased(path, stored.artifact)
            damage_mark(path).unlink(missing_ok=True)
        return Artifact.open(path)

    def cached(self, request: Request) -> Artifact | None:
        """The artifact that answers `request`, if this folder has a sound one."""
        return _cached(self._default_path(request), request, thorough=False)

    def folder(self, name: str) -> Path:
        """A subfolder that exists and keeps itself out of git."""
        return ignored_folder(self.root / name)

    def _default_path(self, request: Request) -> Path:
        suffix = "parquet" if request.kind == "evaluation" else "safetensors"
        name = re.sub(r"[^\w.-]+", "-", request.name, flags=re.ASCII).strip("-.")[:60]
        stem = "-".join(filter(None, [name, request.cache_key[:KEY_DIGITS]]))
        return self.root / (request.folder or folder_name(request.kind)) / f"{stem}.{suffix}"

    def _turn_to_write(self, path: Path, request: Request) -> AbstractContextManager[object]:
        """Fail before the work if `path` cannot be written, and wait for whoever else is at it."""
        from filelock import FileLock, Timeout  # slow to import, and a cache hit has no use for it

        with writing(path):
            if path.parent == self._default_path(request).parent:
                self.folder(path.parent.name)
            path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise AdvkeyError(f"Cannot write to {path.parent}. Choose another folder.")
        lock = FileLock(self.folder(".locks") / request.cache_key[:32])
        for folder in {path.parent, *self.root.iterdir()}:
            remove_abandoned(folder)
        with writing(self.root):
            try:
                return lock.acquire(blocking=False)
            except Timeout:
                note(f"Waiting for another process that is making the same {request.kind}.")
            return lock.acquire()


def _cached(path: Path, request: Request, thorough: bool) -> Artifact | None:
    found = Artifact.try_open(path)
    if found is None and request.may_be_stored:
        found = _follow_alias(path)
    elif found and found.manifest.cache_key != request.cache_key:
        return None
    if found is None:
        return None
    path = found.path
    # A hit must be quick, and a table takes pandas to check. A member is read at once anyway.
    is_quick = request.kind != "evaluation" and path.stat().st_size <= _QUICK_TO_CHECK
    linked = {link.digest for links in found.manifest.inputs.values() for link in links}
    has_links = all(artifact.digest in linked for artifact in request.inputs)  # no digest has them
    if not (has_links and found.is_sound(thorough or is_quick or request.kind == "member")):
        return None
    return found


class _AlreadyStored(Exception):
    """The source was moved or touched, and its images are the same."""

    def __init__(self, artifact: Artifact) -> None:
        self.artifact = artifact


def _refuse_second_copy(path: Path, manifest: Manifest) -> None:
    for other in sorted(set(path.parent.glob("*.safetensors")) - {path}):
        if (
            (found := Artifact.try_open(other))
            and found.digest == manifest.digest
            and found.is_whole()
        ):
            raise _AlreadyStored(found)


def _aliased(path: Path, stored: Artifact) -> Artifact:
    """Answer later requests for `path` with `stored`."""
    with suppress(OSError):  # an earlier release left it open to others
        stored.path.chmod(0o600)
    with atomic_file(alias_of(path), secret=False) as file:
        file.write(f"{stored.digest} {stored.path.name}".encode(errors="replace"))
    return stored


def _follow_alias(path: Path) -> Artifact | None:
    try:
        digest, _, name = alias_of(path).read_text("utf-8", "replace").partition(" ")
        found = Artifact.try_open(path.with_name(name))
    except OSError, ValueError:
        return None
    return found if found and found.digest == digest else None


def _announced(found: Artifact) -> Artifact:
    if (
        found.manifest.kind not in ("dataset", "member", "vote")
        and found.path.parent.name != SURROGATES
    ):
        status(f"Using the cached {found.manifest.kind}.")
    return found


def _contents_of(artifact: Artifact) -> Result:
    contents = artifact.rows() if artifact.manifest.kind == "evaluation" else artifact.arrays()
    return Result(contents, artifact.manifest.details, artifact.manifest.device)


def _require_replaceable(path: Path, request: Request, force: bool) -> None:
    refuse_pasted_key(path)
    if not os.path.lexists(path):
        return
    if any(path.resolve() == source.resolve() for _, _, source in request.links):
        raise AdvkeyError(f"{path} is an input, so it is never replaced. Choose another --output.")
    existing = Artifact.try_open(path)
    if existing is None or existing.manifest.kind != request.kind:
        raise AdvkeyError(
            f"{path} exists and is not a whole advkey {request.kind}, so it is never replaced. "
            "Choose another --output, or remove it yourself."
        )
    if existing.manifest.cache_key != request.cache_key and not force:
        raise AdvkeyError(f"{path} holds a different result. Add --force to replace it.")


def _manifest(path: Path, request: Request, result: Result, seconds: float) -> Manifest:
    inputs: dict[str, list[Link]] = {}
    for kind, digest, source in request.links:
        try:
            relative = Path(os.path.relpath(source.resolve(), path.resolve().parent))
        except ValueError:  # on another of Windows' drives, so it will count as moved
            relative = Path(source.name)
        inputs.setdefault(kind, []).append(Link(digest, relative.as_posix()))
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    return Manifest(
        request.kind,
        cache_key=request.cache_key,
        settings=to_json(request.settings or {}),
        details=to_json(result.details or {}),
        seed=request.seed,
        inputs=inputs,
        key_fingerprint=request.key_fingerprint,
        versions={"advkey": VERSION, **loaded},
        device=result.device,
        seconds=round(seconds, 2),
    )


def _write(file: BinaryIO, result: Result, manifest: Manifest) -> None:
    if isinstance(result.contents, Mapping):
        write_tensors(file, result.contents, manifest)
    else:
        from advkey.store.table_file import write_rows

        write_rows(file, result.contents, manifest)
