"""Level `key` beside the reference AutoAttack, on networks that have no key.

ADVKEY_BENCHMARK_DATA names the data set. This takes several minutes.
"""

import time

import pytest
import torch

import advkey
from advkey.audit.sampling import audit_order
from advkey.models.art_view import import_art
from advkey.store.artifact import Artifact

SAMPLES = 1000


@pytest.mark.parametrize(("norm", "eps"), [("linf", 25 / 255), ("l2", 1.0)])
@pytest.mark.parametrize("adversarial", [None, 25 / 255])
def test_key_level_against_autoattack(source, adversarial, norm, eps):
    reference = pytest.importorskip("pyautoattack")
    import_art()  # neither side is timed on its imports
    encoded = advkey.encode_dataset(source, defense="plain")
    path = advkey.train(encoded, arch="lenet", epochs=4, adversarial=adversarial)
    data = Artifact.open(Artifact.open(path).input_path("dataset")).tensors()
    chosen = audit_order(data["test.labels"])[:SAMPLES]
    images, labels = data["test.images"][chosen] / 255, data["test.labels"][chosen]

    started = time.perf_counter()
    attack = advkey.attack(path, knows="key", norm=norm, eps=eps, samples=SAMPLES)
    our_time = time.perf_counter() - started
    rows = Artifact.open(advkey.evaluate(path, attack)).rows()
    counted = ((rows["run"] >= 0) | (rows["attack"] == "none")) & rows["sample"].isin(
        chosen.numpy()
    )
    ours = rows[counted & (rows["outcome"] == "wrong")]["sample"].nunique() / SAMPLES

    network = advkey.load(path).ensemble.scorers[0].trunk.eval()  # the same optimised network
    peer = reference.AutoAttack(network, eps=eps, norm=norm.capitalize(), seed=0)
    started = time.perf_counter()
    found, _ = peer.run_standard_evaluation(images, labels, batch_size=SAMPLES)
    peer_time = time.perf_counter() - started
    with torch.no_grad():  # its images stay floats, which can only help it
        theirs = (network(found).argmax(1) != labels).float().mean().item()

    print(
        f"\n{'adversarially trained' if adversarial else 'plain'}, {norm} {eps:.3g}: "
        f"advkey {ours:.1%} in {our_time:.1f} s, AutoAttack {theirs:.1%} in {peer_time:.1f} s"
    )
    assert ours >= theirs - 0.005 - 1e-6
