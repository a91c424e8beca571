"""Opening an artifact, which checks that it is whole and of the kind expected."""

from __future__ import annotations

import hashlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from safetensors import SafetensorError, safe_open

from advkey.errors import AdvkeyError, refuse_pasted_key
from advkey.store.folders import mark_damaged
from advkey.store.kinds import KINDS, check_contents, check_header
from advkey.store.manifest import METADATA_KEY, Manifest, vetting
from advkey.store.tensor_file import Layout, TensorFile

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch import Tensor

StrPath = str | os.PathLike[str]
_Contents = TypeVar("_Contents")


@dataclass(frozen=True)
class Artifact:
    path: Path
    manifest: Manifest
    is_input: bool = field(default=False, compare=False)  # so anyone may have made it

    @classmethod
    def open(cls, path: StrPath, kind: str | None = None) -> Artifact:
        """With a `kind`, everything that the stages expect of that kind is checked as well."""
        path = Path(path)
        if not os.path.isfile(path):  # noqa: PTH113 (`Path` raises for too long a name)
            # An unquoted, empty "$model" in a script arrives as the working folder.
            hint = f" Pass the path that `advkey {KINDS[kind].made_by}` printed." if kind else ""
            raise AdvkeyError(f"There is no file at '{path}'.{hint}")
        manifest = Manifest.parse(_manifest_text(path), path)
        if kind is None:
            return cls(path, manifest)
        if manifest.kind != kind:
            raise AdvkeyError(
                f"{path} is of kind '{manifest.kind:.40}', but '{kind}' is needed here: "
                f"pass the path that `advkey {KINDS[kind].made_by}` printed."
            )
        artifact = cls(path, manifest, is_input=True)
        with vetting(path):
            check_header(manifest, {} if kind == "evaluation" else artifact.layout())
        return artifact

    @property
    def settings(self) -> dict[str, Any]:
        return self.manifest.settings

    @property
    def details(self) -> dict[str, Any]:
        return self.manifest.details

    @property
    def digest(self) -> str:
        return self.manifest.digest

    def input_digest(self, kind: str) -> str:
        return self.manifest.inputs[kind][0]["digest"]

    def input_path(self, kind: str) -> Path:
        return self.path.resolve().parent / self.manifest.inputs[kind][0]["path"]

    def layout(self) -> Layout:
        """Each array's dtype and shape, from the header alone."""
        with self._reading():
            return TensorFile(self.path).layout

    def arrays(self) -> dict[str, Any]:
        """The contents as numpy arrays, checked against the digest."""
        with self._reading():
            arrays = self._verified_file().arrays()
        return self._vetted(arrays)

    def tensors(self) -> dict[str, Tensor]:
        """The same as torch tensors, which must not be changed in place."""
        import torch

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            return {name: torch.from_numpy(array) for name, array in self.arrays().items()}

    def rows(self) -> DataFrame:
        from pyarrow import ArrowException

        from advkey.store.table_file import read_rows, rows_digest

        with self._reading(ArrowException, OSError):
            rows = read_rows(self.path)
            self._require_digest(rows_digest(rows))
        return self._vetted(rows)

    def verify(self) -> None:
        """Read all of it, and fail unless it still has its digest."""
        with self._reading():
            self.rows() if self.manifest.kind == "evaluation" else self._verified_file()

    def is_whole(self) -> bool:
        try:
            self.verify()
        except AdvkeyError:
            return False
        return True

    def _verified_file(self) -> TensorFile:
        file = TensorFile(self.path)
        self._require_digest(file.digests())
        return file

    def _require_digest(self, contents: Any) -> None:
        if self.manifest.digest_with(contents) != self.digest:
            raise ValueError("the digest differs")

    def _vetted(self, contents: _Contents) -> _Contents:
        if self.is_input:
            with vetting(self.path):
                check_contents(self.manifest, contents)
        return contents

    @contextmanager
    def _reading(self, *damage: type[Exception]) -> Iterator[None]:
        faults: tuple[type[Exception], ...] = (KeyError, TypeError, ValueError, *damage)
        try:
            with vetting(self.path):
                yield
        except faults as error:
            mark_damaged(self.path, self.manifest)
            raise _damaged(self.path) from error


def file_digest(path: Path) -> str:
    refuse_pasted_key(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def section(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, without it."""
    return {n.removeprefix(prefix): tensor for n, tensor in tensors.items() if n.startswith(prefix)}


def _damaged(path: Path) -> AdvkeyError:
    return AdvkeyError(
        f"{path} is truncated, damaged or not an advkey artifact. "
        "Restore it from a copy, or run the stage that made it with --force."
    )


def _manifest_text(path: Path) -> str | bytes | None:
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    faults: tuple[type[Exception], ...] = (SafetensorError, ValueError, OSError)
    try:
        if is_parquet:
            from pyarrow import ArrowException
            from pyarrow.parquet import read_metadata

            faults += (ArrowException,)
            return dict(read_metadata(path).metadata or {}).get(METADATA_KEY.encode())
        with safe_open(path, "numpy") as tensors:
            return dict(tensors.metadata() or {}).get(METADATA_KEY)
    except faults as error:
        raise _damaged(path) from error
