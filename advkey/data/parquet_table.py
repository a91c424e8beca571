"""A parquet file, streamed a few rows at a time."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from advkey.data.files import reading
from advkey.data.limits import CHUNK_BYTES, check_count
from advkey.data.tables import Rows, Table, label_text

_ROWS_PER_READ = 32


class ParquetTable(Table):
    def __init__(self, file: Path) -> None:
        self.file = file
        with self._opened() as table:
            check_count(file, table.metadata.num_rows)
            self.header = table.schema_arrow.names
            about = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            self._features = about.get("info", {}).get("features", {})

    def names_in(self, column: str) -> list[str]:
        feature = self._features.get(column)
        return list(map(label_text, feature.get("names", ()))) if isinstance(feature, dict) else []

    def rows(self, columns: Sequence[str]) -> Rows:
        with self._opened() as table:
            batches = table.iter_batches(_ROWS_PER_READ, columns=columns, use_threads=False)
            records = (record for batch in batches for record in batch.to_pylist())
            for row, record in enumerate(records):
                yield f"{self.file}, row {row}", [record[name] for name in columns]

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with (
            reading(self.file, pa.ArrowException, ValueError),
            # Without a buffer, pyarrow reads a whole row group at once.
            pq.ParquetFile(self.file, buffer_size=CHUNK_BYTES, pre_buffer=False) as table,
        ):
            yield table
