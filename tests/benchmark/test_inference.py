"""Keyed ensembles beside the same networks on gathered input, and beside their unkeyed twins."""

import copy
import subprocess
import sys
from functools import partial

import pytest
import torch
from PIL import Image
from torch.nn import functional

import advkey
from advkey.models.ensemble import Ensemble
from advkey.models.member import Member
from advkey.models.rules import SumRule
from advkey.models.scorer import Scorer
from advkey.networks.network import NetworkConfig
from advkey.networks.surgery import fuse_batch_norms
from advkey.transforms.base import build_transform

INJECTION = {"name": "injection", "hash": "hmac-sha256"}
FLIPS = {"name": "subspace", "basis": "dct", "operator": "flip", "region": "d"}
MNIST = (1, 28, 28)
CASES = [  # transform, network, decoder, shape, classes, batches
    (INJECTION, "lenet", None, MNIST, 10, (1, 64, 1000)),
    (INJECTION, "fast-small", "learnt", MNIST, 10, (1, 64)),
    (INJECTION, "fast-residual", "fitted", (3, 32, 32), 100, (1, 32)),
    (INJECTION, "resnet18", None, (3, 224, 224), 10, (1,)),
    (FLIPS, "fast-small", None, MNIST, 10, (1, 1000)),
    (FLIPS, "resnet18", None, (3, 224, 224), 10, (1,)),
]


def members_of(spec, arch, decoder, shape, classes, device):
    transforms = (build_transform(spec, bytes([index]), shape) for index in range(3))
    build = partial(Member, config=NetworkConfig(arch, decoder), codebook=torch.eye(classes))
    return [build(transform).eval().to(device) for transform in transforms]


def ours(members):
    """Under the sum rule, so that no member is spared an image that another has rejected."""
    rule = SumRule(members[0].codebook.new_zeros(len(members), len(members[0].codebook)))
    return Ensemble(list(map(Scorer.of, members)), rule).predict


def gathering(members):
    networks = [copy.deepcopy(member.network) for member in members]
    for network in networks:
        fuse_batch_norms(network)
    tables = [member.rows().detach() for member in members]  # per-pixel layers run on 256 rows

    def scores(network, table, images):
        digests = functional.embedding(images.permute(0, 2, 3, 1).int(), table)
        return network.body(digests.flatten(3).permute(0, 3, 1, 2)).softmax(1)

    @torch.inference_mode()
    def predict(images, batch):
        pairs = list(zip(networks, tables, strict=True))
        parts = [sum(scores(*pair, part) for pair in pairs) for part in images.split(batch)]
        return torch.cat(parts).argmax(1)

    return predict


@pytest.mark.parametrize("peer", ["gathered", "twin"])
def test_inference(race, device, peer):
    """Three members in float32."""
    for spec, *network, batches in CASES:
        if peer == "gathered" and spec is not INJECTION:
            continue
        members = members_of(spec, *network, device)
        keyed, twin = ours(members), ours(members_of({"name": "none"}, *network, device))
        for batch in batches:
            images = torch.randint(256, (batch, *network[2]), dtype=torch.uint8, device=device)
            peers = {"unkeyed twin": partial(twin, images)}
            if peer == "gathered":
                sizes = {min(batch, size) for size in (32, 1000)}
                peers = {f"gathered by {n}": partial(gathering(members), images, n) for n in sizes}
            case = f"{spec['name']}, {network[0]}, {'×'.join(map(str, images.shape))}"
            race(case, partial(keyed, images), peers, batch, "images", seconds=0.3)


def test_predict(race, source, command, tmp_path):
    """`advkey predict` on one image, beside importing torch alone."""
    model = advkey.train(advkey.encode_dataset(source), steps=2)
    Image.new("L", (28, 28)).save(image := tmp_path / "image.png")
    bare = partial(subprocess.run, [sys.executable, "-c", "import torch"], check=True)
    race("one image", partial(command, "predict", model, image), {"torch": bare}, 1, "images")
