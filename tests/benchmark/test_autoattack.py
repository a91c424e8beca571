"""Level `key` beside the reference AutoAttack, on a network that was trained elsewhere.

ADVKEY_BENCHMARK_MODEL is the path that `import-model` printed. This takes several minutes.
"""

import os
import time

import pytest
import torch

import advkey
from advkey.audit.sampling import audit_order
from advkey.store.artifact import Artifact

SAMPLES = int(os.environ.get("ADVKEY_BENCHMARK_SAMPLES", 1000))


def test_key_level_against_autoattack(imported):
    reference, (path, eps) = pytest.importorskip("pyautoattack"), imported
    data = Artifact.open(Artifact.open(path).input_path("dataset")).tensors()
    chosen = audit_order(data["test.labels"])[:SAMPLES]
    images, labels = data["test.images"][chosen] / 255, data["test.labels"][chosen]

    started = time.perf_counter()
    attack = advkey.attack(path, knows="key", samples=SAMPLES, trust_code=True)
    our_time = time.perf_counter() - started
    rows = Artifact.open(advkey.evaluate(path, attack, trust_code=True)).rows()
    counted = ((rows["run"] >= 0) | (rows["attack"] == "none")) & rows["sample"].isin(
        chosen.numpy()
    )
    ours = rows[counted & (rows["outcome"] == "wrong")]["sample"].nunique() / SAMPLES

    network = advkey.load(path, trust_code=True).ensemble.scorers[0].trunk.eval()
    peer = reference.AutoAttack(network, eps=eps, norm="Linf", seed=0)
    started = time.perf_counter()
    found, _ = peer.run_standard_evaluation(images, labels, batch_size=250)
    peer_time = time.perf_counter() - started
    with torch.no_grad():  # its images stay floats, which can only help it
        theirs = (network(found).argmax(1) != labels).float().mean().item()

    print(f"\nadvkey {ours:.1%} in {our_time:.1f} s, AutoAttack {theirs:.1%} in {peer_time:.1f} s")
    assert ours >= theirs - 1e-6
