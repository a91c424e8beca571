"""Safetensors files larger than memory, which the library can neither write nor map."""

import hashlib
import json
import math
import mmap
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from advkey.errors import AdvkeyError
from advkey.store.manifest import METADATA_KEY, Manifest, digest_of

# safetensors' name and the item size of each dtype that artifacts hold.
_DTYPES = {
    "float64": ("F64", 8),
    "int64": ("I64", 8),
    "float32": ("F32", 4),
    "int32": ("I32", 4),
    "uint8": ("U8", 1),
    "bool": ("BOOL", 1),
}
_LARGEST_COPIED = 32 << 20
# A user's network may hold others. Each goes in a type that has all of its values.
_WIDENED = {
    **dict.fromkeys(("int8", "int16", "uint16"), "int32"),
    **dict.fromkeys(("float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"), "float32"),
    "uint32": "int64",
}
# Dense encodings follow from the rest, so digests skip them.
DENSE = re.compile(r"(train|val|test)\.encoded\.(\d+)")

Layout = dict[str, tuple[str, tuple[int, ...]]]  # each array's dtype and shape


@dataclass(frozen=True)
class Chunks:
    """An array that arrives in order as contiguous buffers."""

    dtype: str
    shape: tuple[int, ...]
    buffers: Iterable[Any]

    @classmethod
    def of(cls, name: str, array: Any) -> Chunks:
        """Wrap a numpy array or a torch tensor."""
        dtype = str(getattr(array, "dtype", type(array).__name__)).removeprefix("torch.")
        if _WIDENED.get(dtype, dtype) not in _DTYPES:
            raise AdvkeyError(f"Cannot store '{name}', which is {dtype}. Keep it as real numbers.")
        if hasattr(array, "detach"):
            wanted = getattr(sys.modules["torch"], _WIDENED.get(dtype, dtype))
            array = array.detach().to("cpu", wanted).numpy()
        return cls(str(array.dtype), tuple(array.shape), [array.ravel()])


def write_tensors(file: BinaryIO, arrays: Mapping[str, Any], manifest: Manifest) -> None:
    """Write `arrays` (numpy, torch or Chunks) and set the manifest's digest from them."""
    pieces = {n: a if isinstance(a, Chunks) else Chunks.of(n, a) for n, a in arrays.items()}
    # Widest items first keeps every array aligned, so that readers can map it in place.
    names = sorted(pieces, key=lambda name: (-_DTYPES[pieces[name].dtype][1], name))
    layout: dict[str, Any] = {}
    end = 0
    for name in names:
        dtype, item_size = _DTYPES[pieces[name].dtype]
        start, end = end, end + item_size * math.prod(pieces[name].shape)
        layout[name] = {"dtype": dtype, "shape": pieces[name].shape, "data_offsets": [start, end]}

    file.write(_header(layout, manifest))
    data_start = file.tell()
    contents = {}
    for name in names:
        digest = hashlib.sha256()
        for buffer in pieces[name].buffers:
            file.write(buffer)
            if not DENSE.fullmatch(name):
                digest.update(buffer)
        if file.tell() != data_start + layout[name]["data_offsets"][1]:
            raise ValueError(f"{name} does not have its declared shape {pieces[name].shape}")
        if not DENSE.fullmatch(name):
            contents[name] = [pieces[name].shape, digest.hexdigest()]
    manifest.digest = manifest.digest_with(contents)
    file.seek(0)
    file.write(_header(layout, manifest))  # as long as before: only the digest has changed


def contents_digest(arrays: Mapping[str, Any]) -> str:
    """Of arrays that are in memory."""
    pieces = {name: Chunks.of(name, array) for name, array in arrays.items()}
    return digest_of(
        {
            n: [p.shape, *(hashlib.sha256(b).hexdigest() for b in p.buffers)]
            for n, p in pieces.items()
        }
    )


class TensorFile:
    """A mapped file whose layout the library has checked. Only `arrays` needs numpy."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            # A writable mapping, even a private one, is refused once it is larger than memory.
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        data_start = 8 + int.from_bytes(mapped[:8], "little")
        dtypes = {code: dtype for dtype, (code, _) in _DTYPES.items()}
        self.layout: Layout = {}
        self.dense: dict[str, memoryview] = {}
        self._bytes: dict[str, memoryview] = {}
        for name, entry in json.loads(bytes(mapped[8:data_start])).items():
            if DENSE.fullmatch(name):
                self.dense[name] = mapped[data_start:][slice(*entry["data_offsets"])]
            elif name != "__metadata__":
                self.layout[name] = dtypes[entry["dtype"]], tuple(entry["shape"])
                self._bytes[name] = mapped[data_start:][slice(*entry["data_offsets"])]

    def digests(self) -> dict[str, Any]:
        return {
            name: [shape, hashlib.sha256(self._bytes[name]).hexdigest()]
            for name, (_, shape) in self.layout.items()
        }

    def arrays(self) -> dict[str, Any]:
        """Large ones are read-only."""
        import numpy as np

        arrays = {}
        for name, (dtype, shape) in self.layout.items():
            array: Any = np.ndarray(shape, dtype, self._bytes[name])
            arrays[name] = array if array.nbytes > _LARGEST_COPIED else array.copy()
        return arrays


def _header(layout: Mapping[str, Any], manifest: Manifest) -> bytes:
    text = json.dumps({"__metadata__": {METADATA_KEY: manifest.to_json()}, **layout}).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text
