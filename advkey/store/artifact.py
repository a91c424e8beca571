"""Opening an artifact, which checks that it is whole and of the kind expected."""

import hashlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from safetensors import SafetensorError, safe_open

from advkey.errors import AdvkeyError, refuse_pasted_key
from advkey.schema import parse, require
from advkey.store.folders import damage_mark, mark_damaged
from advkey.store.manifest import METADATA_KEY, Manifest, vetting
from advkey.store.tensor_file import Layout, TensorFile

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch import Tensor

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Artifact:
    """A file of any kind. A subclass for each kind adds typed `settings` and `details`.

    It also checks all that the stages expect of that kind. A digest proves nothing there, since
    anyone can compute one.
    """

    KIND: ClassVar[str | None] = None
    MADE_BY: ClassVar[str] = ""
    INPUTS: ClassVar[tuple[str, ...]] = ()

    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: StrPath) -> Self:
        path, hint = Path(path), f"the path that `advkey {cls.MADE_BY}` printed."
        if not os.path.isfile(path):  # noqa: PTH113 (`Path` raises for too long a name)
            # An unquoted, empty "$model" in a script arrives as the working folder.
            raise AdvkeyError(f"There is no file at '{path}'." + f" Pass {hint}" * bool(cls.KIND))
        manifest = Manifest.parse(_manifest_text(path), path)
        if cls.KIND not in (None, manifest.kind):
            raise AdvkeyError(
                f"{path} is of kind '{manifest.kind:.40}', but '{cls.KIND}' is needed here: "
                f"pass {hint}"
            )
        with vetting(path):
            for name in cls.INPUTS:
                require(name in manifest.inputs, f"it does not name its {name}")
            artifact = cls._typed(path, manifest)
            artifact._check_header()
        return artifact

    @classmethod
    def try_open(cls, path: StrPath) -> Self | None:
        try:
            return cls.open(path)
        except AdvkeyError:
            return None

    @classmethod
    def _typed(cls, path: Path, manifest: Manifest) -> Self:
        """Parse those parts of the manifest for which the class has a field."""
        parts = {
            each.name: parse(getattr(manifest, each.name), each.type, each.name)
            for each in fields(cls)[2:]
        }
        return cls(path, manifest, **parts)

    def _check_header(self) -> None:
        """Whatever can be known without reading the contents."""

    def _check_contents(self, contents: Any) -> None:
        """Numbers that will be used as indices."""

    @property
    def digest(self) -> str:
        return self.manifest.digest

    def input_digest(self, kind: str) -> str:
        return self.manifest.inputs[kind][0].digest

    def input_path(self, kind: str) -> Path:
        return self.path.resolve().parent / self.manifest.inputs[kind][0].path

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

    def is_sound(self, thorough: bool = False) -> bool:
        """Unless `thorough`, take it as whole until a reader has marked it as damaged."""
        return not (thorough or damage_mark(self.path).exists()) or self.is_whole()

    def _verified_file(self) -> TensorFile:
        file = TensorFile(self.path)
        self._require_digest(file.digests())
        return file

    def _require_digest(self, contents: Any) -> None:
        if self.manifest.digest_with(contents) != self.digest:
            raise ValueError("the digest differs")

    def _vetted[Contents](self, contents: Contents) -> Contents:
        with vetting(self.path):
            self._check_contents(contents)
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


def require_array(layout: Layout, name: str, dtype: str, *wanted: int | None) -> tuple[int, ...]:
    """Return the array's shape. None in `wanted` allows any length."""
    found, shape = layout.get(name, ("", ()))
    fits = len(shape) == len(wanted) and all(
        length in (None, actual) for length, actual in zip(wanted, shape, strict=True)
    )
    require(found == dtype and fits, f"its array '{name}' is missing or of the wrong shape")
    return shape


def require_within(columns: Any, name: str, start: int, stop: int) -> None:
    values = columns[name]
    is_whole = values.dtype.kind == "i"
    require(is_whole and ((start <= values) & (values < stop)).all(), f"a {name} is out of range")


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
