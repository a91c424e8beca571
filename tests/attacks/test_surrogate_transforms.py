"""Block-wise and other discrete transforms, and what an attacker with the weights makes of them."""

import json

import pytest
import torch

import advkey
from advkey.audit.bpda import as_tables
from advkey.audit.key_search import search_key
from advkey.keys import KeyStream
from advkey.models.scorer import Scorer
from advkey.transforms.base import build_transform

SHAPE = (3, 4, 6)


def block(name, secret=b"key"):
    return build_transform({"name": f"block-{name}", "block": 2}, secret, SHAPE)


def vectors(images):
    return torch.nn.functional.unfold(images, 2, stride=2)


class FromUniforms(advkey.Transform):
    def __init__(self, stream):
        super().__init__(stream, SHAPE)
        order = torch.from_numpy(stream.uniform(6).argsort())
        self.register_buffer("matrix", torch.eye(6)[order])

    def forward(self, images):
        return images @ self.matrix


class OwnGenerator(advkey.Transform):
    def __init__(self, stream):
        super().__init__(stream, SHAPE)
        generator = torch.Generator().manual_seed(int.from_bytes(stream.bytes(4)))
        self.register_buffer("order", torch.randperm(6, generator=generator))

    def forward(self, images):
        return images[..., self.order]


@pytest.fixture
def images():
    return torch.randint(256, (20, *SHAPE)) / 255


def test_every_block_is_changed_alike(images):
    order, flipped = KeyStream(b"key").permutation(12), KeyStream(b"key").signs(12) < 0
    before = vectors(images)
    assert torch.equal(vectors(block("shuffle")(images)), before[:, order])
    after = vectors(block("flip")(images))
    assert torch.equal(after[:, flipped], 1 - before[:, flipped])
    assert torch.equal(after[:, ~flipped], before[:, ~flipped])
    values, enciphered = (
        (before * 255).round(),
        (vectors(block("substitute")(images)) * 999).round(),
    )
    assert torch.equal(enciphered[:, ~flipped], values[:, ~flipped])
    pairs = torch.stack([values[:, flipped], enciphered[:, flipped]]).flatten(1).unique(dim=1)
    assert (
        len(pairs[0].unique()) == len(pairs[1].unique()) == pairs.shape[1] and pairs[1].max() > 900
    )


@pytest.mark.parametrize(
    "draw",
    [lambda s: block("shuffle", s), lambda s: block("flip", s), FromUniforms, OwnGenerator],
    ids=["shuffle", "flip", "uniforms", "buffers"],
)
def test_the_search_recovers_a_small_secret(images, draw):
    wanted = draw(KeyStream(b"the victim's"))(images)
    found = search_key(draw, images, lambda output: (output - wanted).square().mean())
    assert torch.equal(found(images), wanted)


def test_a_substitution_becomes_tables_and_a_shuffle_does_not(images):
    def scorer(name):
        return Scorer.on_values(torch.nn.Identity(), torch.device("cpu"), block(name))

    tables = as_tables(scorer("substitute"), None, SHAPE)
    assert tables.rows.shape == (256, 2)
    assert torch.equal(tables((images * 255).round().byte()), block("substitute")(images))
    assert (
        as_tables(scorer("substitute"), lambda s: block("substitute", s), SHAPE).rows.shape[1] == 12
    )
    assert as_tables(scorer("shuffle"), None, SHAPE) is None


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shuffle", "flip", "substitute"])
def test_the_weights_are_nearly_as_good_as_the_key(trained, name):
    model = trained(defense="diversified", transform=f"block-{name}", members=1, size=12)

    def error(knows):
        attack = advkey.attack(
            model, attack="apgd,byte-search", knows=knows, eps=0.2, samples=40, quick=True
        )
        rows = json.loads(advkey.report(advkey.evaluate(model, attack), format="json"))
        return next(row["error"] for row in rows if row["attack"] == "worst")

    assert 0.4 < error("key") <= error("weights") + 0.1


def test_blocks_must_tile_the_image(cli, digits):
    asked = "encode-dataset", digits, "--defense=diversified", "--transform=block-flip"
    cli(*asked).assert_refused("--set block=N")
    cli(*asked, "--set=blok=7").assert_refused("Did you mean 'block'")
    assert cli(*asked, "--set=block=7").status == 0
