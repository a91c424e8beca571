"""A table as parquet, with its manifest."""

import hashlib
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from advkey.schema import require
from advkey.store.manifest import METADATA_KEY, Manifest

# Real evaluations grow about tenfold as they are read. Runs of one value could grow without end.
_MOST_GROWTH = 1000
_ALWAYS_ALLOWED = 256 << 20  # bytes
_CELL_BYTES = 8


def rows_digest(rows: pd.DataFrame) -> dict[str, str]:
    """Digest the values themselves, so that it does not depend on a library's version."""
    digests = {}
    for name, column in rows.items():
        labels = ""
        if not pd.api.types.is_numeric_dtype(column):
            codes, names = pd.factorize(column)
            column, labels = pd.Series(codes), "\0".join(map(str, names))
        values = column.fillna(-1).to_numpy("<f8")
        digests[str(name)] = hashlib.sha256(labels.encode() + values.tobytes()).hexdigest()
    return digests


def write_rows(file: BinaryIO, rows: pd.DataFrame, manifest: Manifest) -> None:
    manifest.digest = manifest.digest_with(rows_digest(rows))
    table = pa.Table.from_pandas(rows, preserve_index=False)
    table = table.replace_schema_metadata({METADATA_KEY: manifest.to_json()})
    pq.write_table(table, file, compression="zstd")


def read_rows(path: Path) -> pd.DataFrame:
    """Read a flat table, once its footer shows that it is in proportion to the file."""
    footer = pq.read_metadata(path)
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    claims = (
        _CELL_BYTES * footer.num_columns * abs(footer.num_rows),
        _CELL_BYTES * footer.num_columns * sum(abs(group.num_rows) for group in groups),
        _CELL_BYTES * sum(abs(chunk.num_values) for chunk in chunks),
        sum(abs(chunk.total_uncompressed_size) for chunk in chunks),
    )
    allowed = max(_ALWAYS_ALLOWED, _MOST_GROWTH * path.stat().st_size)
    require(max(claims) <= allowed, "it claims too much memory")
    schema = footer.schema.to_arrow_schema()
    require(len(set(schema.names)) == len(schema), "two columns have one name")
    texts = [column.name for column in schema if not _is_number(column.type)]
    require(all(_is_text(schema.field(name).type) for name in texts), "a column is not plain")
    # As dictionaries, or one long string could be repeated in memory for every row.
    with pq.ParquetFile(path, read_dictionary=texts) as file:
        rows: pd.DataFrame = file.read().replace_schema_metadata().to_pandas()
    return rows


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_())


def _is_text(kind: pa.DataType) -> bool:
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    return values in (pa.string(), pa.large_string(), pa.null())  # null: no row has any text
