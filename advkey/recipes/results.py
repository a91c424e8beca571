"""An evaluation's runs told apart by the recipe's jobs, and small copies of it to keep."""

import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from advkey.errors import AdvkeyError
from advkey.manifests.records import AttackDetails, RecipeJobs, Spans
from advkey.manifests.results import CLEAN, PROVEN, WRONG_KEY, AttackFile, EvaluationFile
from advkey.reporting.results import Evaluation
from advkey.schema import to_json
from advkey.store.atomic import atomic_file
from advkey.store.table_file import write_rows

_KEPT_BITS = 7  # of a measurement that no figure reads exactly
_BITS_OF_A_LOSS = 1  # the failed tries of an attack are most of a file


@dataclass(frozen=True, eq=False)
class JobResults:
    """An evaluation, and its attacks' shares by their jobs' ids. A share's `run` counts from 0."""

    file: EvaluationFile
    unattacked: pd.DataFrame
    parts: dict[str, Evaluation]

    @classmethod
    def of_run(cls, evaluation: Path, attacks: Mapping[str, Path]) -> JobResults:
        """`attacks` are those that `evaluate` was given, in order, by their jobs' ids."""
        distinct = list(dict.fromkeys(attacks.values()))
        found = _spans([AttackFile.open(path).details for path in distinct])
        by_job = {job: found[distinct.index(path)] for job, path in attacks.items()}
        return cls._split(EvaluationFile.open(evaluation), by_job)

    @classmethod
    def of_kept(cls, file: EvaluationFile) -> JobResults:
        if file.details.recipe is None:
            raise AdvkeyError(f"{file.path} was not written by `advkey run --keep`.")
        return cls._split(file, file.details.recipe.attacks)

    @classmethod
    def _split(cls, file: EvaluationFile, attacks: Mapping[str, Spans]) -> JobResults:
        rows, about, parts = file.rows(), file.details, {}
        for job, spans in attacks.items():
            first, end = spans.runs
            own = rows[rows["run"].between(first, end - 1)]
            facts = replace(
                about, runs=about.runs[first:end], findings=about.findings[slice(*spans.findings)]
            )
            parts[job] = Evaluation(own.assign(run=own["run"] - first), facts)
        return cls(file, rows[rows["run"] < 0], parts)

    def evaluation(self, jobs: Iterable[str]) -> Evaluation:
        """As if only these attacks had been judged."""
        frames, about = [self.unattacked], replace(self.file.details, runs=[], findings=[])
        for part in (self.parts[job] for job in jobs):
            frames.append(part.rows.assign(run=part.rows["run"] + len(about.runs)))
            about.runs.extend(part.about.runs)
            about.findings.extend(part.about.findings)
        return Evaluation(pd.concat(frames, ignore_index=True), about)


def _spans(attacks: Iterable[AttackDetails]) -> list[Spans]:
    """Where each attack's runs and findings lie, once they are all put end to end."""
    found, runs, findings = [], 0, 0
    for each in attacks:
        found.append(
            Spans(
                (runs, runs := runs + len(each.runs)),
                (findings, findings := findings + len(each.findings)),
            )
        )
    return found


def keep_copy(subject: str, results: JobResults, folder: Path) -> Path:
    """One file a model serves every recipe, since its clean rows are most of the size."""
    about = results.file.details
    name = re.sub(r"[^\w-]+", "-", f"{about.dataset}-{about.defense}", flags=re.ASCII)
    path = folder / f"{name.strip('-')[:60]}-{subject[:8]}.parquet"
    if path.exists():
        earlier = JobResults.of_kept(EvaluationFile.open(path))
        if earlier.file.details.model != about.model:
            raise AdvkeyError(
                f"{path} holds another run of this model, from other data, code or key. "
                "Remove it, or keep these in another folder."
            )
        if all(_same(earlier, results, job) for job in results.parts):
            return path
        results = replace(results, parts=earlier.parts | results.parts)

    spans = _spans(part.about for part in results.parts.values())
    whole = results.evaluation(results.parts)
    details = replace(
        whole.about, recipe=RecipeJobs(subject, dict(zip(results.parts, spans, strict=True)))
    )
    # With no cache key or inputs, nothing takes it for the stage's own result.
    manifest = replace(results.file.manifest, details=to_json(details), cache_key="", inputs={})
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


def _same(old: JobResults, new: JobResults, job: str) -> bool:
    def answers(results: JobResults) -> list[int]:
        return results.parts[job].rows["prediction"].tolist()

    return job in old.parts and answers(old) == answers(new)


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the harmless changes, and round measurements towards 0, except a win's L2."""
    rows = rows[(rows["run"] >= 0) | rows["attack"].isin([CLEAN, WRONG_KEY, PROVEN])].reset_index(
        drop=True
    )
    is_win = rows["outcome"] == "wrong"
    bits = np.where(is_win | (rows["run"] < 0), _KEPT_BITS, _BITS_OF_A_LOSS)
    for name in ("margin", "distance", "l2"):
        fraction, exponent = np.frexp(rows[name].to_numpy())
        rounded = np.ldexp(np.trunc(np.ldexp(fraction, bits)), exponent - bits)
        rows[name] = np.where(is_win & (name == "l2"), rows[name], rounded)
    return rows
