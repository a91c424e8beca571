"""Writing a table as parquet, with its manifest."""

import hashlib
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from advkey.store.manifest import METADATA_KEY, Manifest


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
