import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas
import pytest

from advkey.store.manifest import Manifest
from advkey.store.table_file import write_rows
from advkey.threat import LEVELS

ROWS = 1_000_000
IMAGES = 10_000
TARGET_SECONDS = 3


def write_evaluation(path: Path, rows: int, classes: int) -> Path:
    """Random answers with every column of a real evaluation: a clean pass, then attack runs."""
    rng = np.random.default_rng(list(path.name.encode()))
    run, sample = np.divmod(np.arange(rows), IMAGES)
    run, label, margin = run - 1, sample % classes, rng.normal(1, 1, rows).astype(np.float32)
    nearest = np.where(rng.random(rows) < 0.95, label, rng.integers(classes, size=rows))
    threat = {"norm": "linf", "eps": 76 / 255}
    facts = {"samples": IMAGES, "selection": "all", "queries": None, "probe": None}
    runs = [
        {"attack": f"attack-{n}", "knows": LEVELS[n % 5], "partial": False, **threat, **facts}
        for n in range(run.max() + 1)
    ]
    model = {"dataset": "random", "defense": path.stem, "model": path.stem, "members": 3}
    columns = {
        **model,
        **threat,
        "attack": pandas.Categorical.from_codes(run + 1, ["none", *(r["attack"] for r in runs)]),
        "knows": pandas.Categorical.from_codes(np.where(run < 0, -1, run % 5), list(LEVELS)),
        "outcome": pandas.Categorical.from_codes(
            np.where(margin < 0, 2, nearest != label), ["correct", "wrong", "rejected"]
        ),
        "sample": sample,
        "target": -1,
        "label": label,
        "nearest": nearest,
        "run": run,
        "prediction": np.where(margin < 0, -1, nearest),
        "margin": margin,
        "queries": 0,
        "distance": rng.random(rows),
        "l2": rng.random(rows),
    }
    frame = pandas.DataFrame(columns)
    frame = frame.astype(dict.fromkeys(("dataset", "defense", "model", "norm"), "category"))
    about = {
        **model,
        **dict.fromkeys(("setup", "family", "key_fingerprint"), path.stem),
        "dataset_digest": "d",
        "classes": list(map(str, range(classes))),
        "network": "lenet",
        "unkeyed": False,
        "seed": 0,
        "lowest_margin": -2,
        "runs": runs,
        "findings": [],
    }
    with path.open("wb") as file:
        write_rows(file, frame, Manifest("evaluation", details=about))
    return path


@pytest.mark.parametrize(
    ("files", "classes", "options"),
    [
        (1, 10, []),
        (10, 10, []),
        (1, 100, ["--by", "class"]),
        (1, 10, ["--format", "json"]),
        (10, 10, ["--format", "html"]),
    ],
)
def test_a_million_rows(tmp_path, files, classes, options):
    """The whole command, start-up included. Processor time holds up on a busy machine."""
    paths = [
        write_evaluation(tmp_path / f"model-{n}.parquet", ROWS // files, classes)
        for n in range(files)
    ]
    command = [sys.executable, "-m", "advkey", "report", *paths, *options]
    wall, processor = [], []
    for _ in range(3):
        started, before = time.perf_counter(), os.times()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        wall.append(time.perf_counter() - started)
        processor.append(sum(os.times()[2:4]) - sum(before[2:4]))
    seconds = statistics.median(wall), statistics.median(processor)
    case = " ".join([f"{files} files, {classes} classes", *options])
    print(f"\n{case}: {seconds[0]:.2f} s, of which the processor {seconds[1]:.2f} s")
    # Windows does not count a child's processor time.
    assert min(filter(None, seconds)) < TARGET_SECONDS
