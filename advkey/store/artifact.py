"""Opening an artifact, which checks that it is whole and of the kind expected."""

from __future__ import annotations

import hashlib
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from advkey.errors import AdvkeyError
from advkey.store.manifest import METADATA_KEY, Manifest
from advkey.store.tensor_file import map_arrays

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch import Tensor

StrPath = str | os.PathLike[str]

_MADE_BY = {
    "key": "keygen",
    "dataset": "encode-dataset",
    "encoded": "encode-dataset",
    "model": "train",
    "attack": "attack",
    "evaluation": "evaluate",
}


@dataclass(frozen=True)
class Artifact:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: StrPath, kind: str | None = None) -> Artifact:
        path = Path(path)
        if not path.is_file():
            # An unquoted, empty "$model" in a script arrives as the working folder.
            hint = f" Pass the path that `advkey {_MADE_BY[kind]}` printed." if kind else ""
            raise AdvkeyError(f"There is no file at '{path}'.{hint}")
        manifest = Manifest.parse(_manifest_text(path), path)
        if kind is not None and manifest.kind != kind:
            raise AdvkeyError(
                f"{path} is of kind '{manifest.kind}', but '{kind}' is needed here: "
                f"pass the path that `advkey {_MADE_BY[kind]}` printed."
            )
        return cls(path, manifest)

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

    def arrays(self) -> dict[str, Any]:
        """The contents as numpy arrays, checked against the digest."""
        try:
            arrays = map_arrays(self.path)
        except KeyError as error:  # a dtype that no artifact has
            raise _damaged(self.path) from error
        contents = {n: [a.shape, hashlib.sha256(a.ravel()).hexdigest()] for n, a in arrays.items()}
        self._require_digest(contents)
        return arrays

    def tensors(self) -> dict[str, Tensor]:
        """The same as torch tensors, which must not be changed in place."""
        import torch

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            return {name: torch.from_numpy(array) for name, array in self.arrays().items()}

    def rows(self) -> DataFrame:
        import pandas as pd
        from pyarrow import ArrowException

        from advkey.store.table_file import rows_digest

        try:
            rows = pd.read_parquet(self.path)
        except (ArrowException, OSError) as error:
            raise _damaged(self.path) from error
        self._require_digest(rows_digest(rows))
        return rows

    def _require_digest(self, contents: Any) -> None:
        if self.manifest.digest_with(contents) != self.digest:
            raise _damaged(self.path)


def file_digest(path: Path) -> str:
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
    try:
        if is_parquet:
            from pyarrow.parquet import read_metadata

            return dict(read_metadata(path).metadata or {}).get(METADATA_KEY.encode())
        with safe_open(path, "numpy") as tensors:
            return dict(tensors.metadata() or {}).get(METADATA_KEY)
    except (SafetensorError, ValueError, OSError) as error:
        raise _damaged(path) from error
