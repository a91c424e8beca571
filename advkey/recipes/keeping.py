"""Small copies of a recipe's evaluations, from which its table can be printed with no models."""

import io
import re
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from advkey.errors import AdvkeyError
from advkey.recipes.records import LABEL, Label, Record, spans
from advkey.reporting.subjects import CLEAN, WRONG_KEY
from advkey.store.artifact import Artifact
from advkey.store.atomic import atomic_file
from advkey.store.table_file import write_rows

_KEPT_BITS = 7  # of a measurement that no figure reads exactly


def keep(subject: str, record: Record, folder: Path) -> Path:
    """One file a model serves every recipe, since its clean rows are most of the size."""
    about = record.artifact.details
    name = re.sub(r"[^\w-]+", "-", f"{about['dataset']}-{about['defense']}", flags=re.ASCII)
    path = folder / f"{name.strip('-')[:60]}-{subject[:8]}.parquet"
    if path.exists():
        earlier = Record.of_kept(Artifact.open(path, "evaluation"))
        if earlier.artifact.details["model"] != about["model"]:
            raise AdvkeyError(
                f"{path} holds another run of this model, from other data, code or key. "
                "Remove it, or keep these in another folder."
            )
        if all(_same(earlier, record, job) for job in record.parts):
            return path
        record = replace(record, parts=earlier.parts | record.parts)

    label = Label(subject, spans({job: vars(part) for job, part in record.parts.items()}))
    whole = record.evaluation(record.parts)
    details = whole.about | {LABEL: asdict(label)}
    # With no cache key or inputs, nothing takes it for the stage's own result.
    manifest = replace(record.artifact.manifest, details=details, cache_key="", inputs={})
    written = io.BytesIO()
    write_rows(written, _thinned(whole.rows), manifest)
    table = pq.read_table(written)
    with atomic_file(path, secret=False) as file:
        pq.write_table(
            table,
            file,
            compression="zstd",
            compression_level=15,
            use_dictionary=[name for name in table.column_names if name != "sample"],
            column_encoding={"sample": "DELTA_BINARY_PACKED"},
            write_statistics=False,
        )
    return path


def _same(old: Record, new: Record, job: str) -> bool:
    def answers(record: Record) -> list[int]:
        return record.parts[job].rows["prediction"].tolist()

    return job in old.parts and answers(old) == answers(new)


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the harmless changes, and round measurements towards 0, except a win's L2."""
    rows = rows[(rows["run"] >= 0) | rows["attack"].isin([CLEAN, WRONG_KEY])].reset_index(drop=True)
    is_win = rows["outcome"] == "wrong"
    for name in ("margin", "distance", "l2"):
        fraction, exponent = np.frexp(rows[name].to_numpy())
        rounded = np.ldexp(np.trunc(np.ldexp(fraction, _KEPT_BITS)), exponent - _KEPT_BITS)
        rows[name] = np.where(is_win & (name == "l2"), rows[name], rounded)
    return rows
