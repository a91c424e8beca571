"""Artifacts as a stranger could make them: with any contents, and a digest that matches."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load_file, save_file

from advkey.store.artifact import Artifact
from advkey.store.manifest import Manifest
from advkey.store.table_file import rows_digest
from advkey.store.tensor_file import TensorFile

RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1"


def forge(path, edit):
    """Replace a copy of a fixture by the original after `edit(manifest, contents)`."""
    original, is_table = RELEASED / path.name, path.suffix == ".parquet"
    fields = json.loads(Artifact.open(original).manifest.to_json())
    contents = pd.read_parquet(original) if is_table else load_file(original)
    edit(fields, contents)
    if not is_table:
        save_file(contents, path)
    covered = ("kind", "settings", "details", "seed", "key_fingerprint")
    signer = Manifest(**{name: fields.get(name) for name in covered})
    digests = rows_digest(contents) if is_table else TensorFile(path).digests()
    metadata = {"advkey": json.dumps(fields | {"digest": signer.digest_with(digests)})}
    if is_table:
        table = pa.Table.from_pandas(contents, preserve_index=False)
        pq.write_table(table.replace_schema_metadata(metadata), path, compression="zstd")
    else:
        save_file(contents, path, metadata)
    return path


def setting(place, value):
    """An edit that sets the manifest's entry at a dotted `place`."""

    def edit(fields, _):
        *parents, last = (int(part) if part.isdigit() else part for part in place.split("."))
        for parent in parents:
            fields = fields[parent]
        fields[last] = value

    return edit


def column(name, change):
    """An edit that passes one array or column through `change`."""

    def edit(_, contents):
        contents[name] = change(contents[name])

    return edit
