"""Images that are cells of a parquet column, streamed a few rows at a time."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from advkey.data.files import reading
from advkey.data.images import Pixels, prepare
from advkey.data.limits import CHUNK_BYTES, check_count, images_per_chunk
from advkey.data.pictures import native_shape
from advkey.data.tables import IMAGE_COLUMNS, LABEL_COLUMNS, choose_column, label_text
from advkey.errors import AdvkeyError
from advkey.shape import Crop, Shape

_Result = TypeVar("_Result")
_IMAGE_COLUMNS = ("image", *IMAGE_COLUMNS)
_ROWS_PER_READ = 32


class Shard:
    def __init__(self, file: Path) -> None:
        self.file = file
        with self._opened() as table:
            check_count(file, table.metadata.num_rows)
            schema = table.schema_arrow
            self._header = schema.names
            self.image_column = choose_column(file, schema.names, _IMAGE_COLUMNS)
            self.label_column = choose_column(file, schema.names, LABEL_COLUMNS)
            about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            feature = about.get("info", {}).get("features", {}).get(self.label_column, {})
            self.class_names = [label_text(name) for name in feature.get("names", ())]

    def labels(self) -> Iterator[str]:
        for row, value in enumerate(self._cells(self.label_column)):
            if self.class_names and isinstance(value, int):
                value = self.class_names[value] if 0 <= value < len(self.class_names) else None
            # Hugging Face writes -1 for a label that is withheld.
            if not isinstance(value, int | float | str) or label_text(value) in ("", "-1", "nan"):
                raise AdvkeyError(
                    f"{self.file}, row {row}: '{self.label_column}' is not one class. "
                    "Label every image, or leave this file out."
                )
            yield label_text(value)

    def column(self, name: str) -> Iterator[str]:
        for row, value in enumerate(self._cells(choose_column(self.file, self._header, [name]))):
            if value is None:
                raise AdvkeyError(f"{self.file}, row {row}: no {name}. Fill it in.")
            yield label_text(value)

    def images(self) -> Iterator[tuple[str, bytes]]:
        """Each image's place, for messages, and its encoded bytes."""
        for row, cell in enumerate(self._cells(self.image_column)):
            place = f"{self.file}, row {row}"
            data = cell.get("bytes") if isinstance(cell, dict) else cell
            if not isinstance(data, bytes):
                raise AdvkeyError(
                    f"{place}: '{self.image_column}' does not hold an image file's bytes. "
                    "Embed the images, or list their paths in a CSV file."
                )
            yield place, data

    def _cells(self, column: str) -> Iterator[Any]:
        with self._opened() as table:
            for batch in table.iter_batches(_ROWS_PER_READ, columns=[column], use_threads=False):
                yield from batch.column(0).to_pylist()

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with (
            reading(self.file, pa.ArrowException, ValueError),
            # Without a buffer, pyarrow reads a whole row group at once.
            pq.ParquetFile(self.file, buffer_size=CHUNK_BYTES, pre_buffer=False) as table,
        ):
            yield table


@dataclass(frozen=True)
class ImageColumn:
    shards: Sequence[Shard]

    def native_shapes(self) -> Iterator[Shape]:
        return (_decoded(native_shape, *image) for image in self._images())

    def chunks(
        self, rows: Sequence[int], shape: Shape, crop: Crop | None = None
    ) -> Iterator[Pixels]:
        wanted = set(rows)
        to_shape = partial(prepare, shape=shape, crop=crop)
        chosen = (image for row, image in enumerate(self._images()) if row in wanted)
        prepared = (_decoded(to_shape, *image) for image in islice(chosen, len(rows)))
        while chunk := list(islice(prepared, images_per_chunk(prod(shape)))):
            yield np.stack(chunk)

    def labels(self) -> list[str]:
        return [label for shard in self.shards for label in shard.labels()]

    def column(self, name: str) -> list[str]:
        return [cell for shard in self.shards for cell in shard.column(name)]

    def _images(self) -> Iterator[tuple[str, bytes]]:
        return (image for shard in self.shards for image in shard.images())


def _decoded(decode: Callable[[bytes], _Result], place: str, data: bytes) -> _Result:
    try:
        return decode(data)
    except AdvkeyError as error:
        raise AdvkeyError(f"{place}: {error}") from error
