from collections import Counter
from hashlib import sha256

import numpy as np

from advkey.data.holdout import hold_out
from advkey.data.importer import read
from advkey.data.sources import locate


def test_the_order_is_a_fixed_hash():
    def lot(rank):
        return sha256(f"advkey split 1\0a\0{rank}".encode()).digest()

    assert hold_out(range(50), "a" * 50, None, 5) == sorted(sorted(range(50), key=lot)[:5])


def test_shares_follow_class_sizes_and_empty_no_class():
    labels = "a" * 66 + "b" * 33 + "c"
    held = hold_out(range(100), labels, None, 10)
    assert Counter(labels[row] for row in held) == {"a": 7, "b": 3}
    assert len(hold_out(range(3), "aab", None, 3)) == 1


def test_hold_outs_are_capped(tmp_path, write_idx):
    write_idx(tmp_path, "train", np.zeros((70_000, 1, 1), np.uint8), [0, 1] * 35_000)
    splits = read(locate(str(tmp_path), None), None).splits
    sizes = {name: len(split.labels) for name, split in splits.items()}
    assert sizes == {"train": 55_000, "val": 5_000, "test": 10_000}
