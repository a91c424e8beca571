import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

import advkey
from advkey.models.member import Member
from advkey.models.scorer import Scorer
from advkey.networks.network import NetworkConfig
from advkey.store.artifact import Artifact
from advkey.transforms.base import build_transform

INJECTION = {"name": "injection", "hash": "hmac-sha256"}
FLIPS = {"name": "subspace", "basis": "dct", "operator": "flip", "region": "v"}


@pytest.mark.parametrize(
    ("arch", "decoder", "shape", "spec"),
    [
        ("fast-small", "learnt", (1, 28, 28), INJECTION),
        ("fast-small", "learnt", (1, 15, 22), INJECTION),
        ("fast-small", None, (1, 15, 22), FLIPS),
        ("fast-residual", "fitted", (3, 32, 32), INJECTION),
        ("fast-residual", None, (3, 70, 51), FLIPS),
        ("lenet", None, (1, 28, 28), INJECTION),
        ("taran-small", None, (1, 28, 28), FLIPS),
        ("taran-large", None, (3, 32, 32), INJECTION),
        ("zhu-resnet50", None, (3, 16, 16), INJECTION),
        ("zhu-vgg19", None, (3, 32, 32), INJECTION),
        ("mobilenet_v3_small", None, (1, 32, 32), INJECTION),
    ],
)
def test_the_fast_path_is_the_network_on_the_transformed_image(arch, decoder, shape, spec):
    torch.manual_seed(0)
    transform = build_transform(spec, b"key", shape)
    member = Member(transform, NetworkConfig(arch, decoder), torch.eye(5)).train()
    images = torch.randint(256, (3, *shape), dtype=torch.uint8)
    with torch.no_grad():
        member(images)  # moves batch norm's statistics off their defaults
        member.network.gain.factor.fill_(2)
        expected = member.eval().network(transform(images / 255))
    scorer = Scorer.of(member)
    for found in (scorer(images), scorer.relaxed((images / 255).requires_grad_())):
        assert torch.allclose(found, expected, atol=1e-3 * expected.abs().max().item())


def test_predict_is_accurate_and_keeps_the_kind_of_array(model, held_out):
    images, labels = held_out
    loaded = advkey.load(model)
    predictions = loaded.predict(images)
    assert (predictions == labels).mean() > 0.75
    assert torch.equal(loaded.predict(torch.tensor(images)), torch.tensor(predictions))
    assert loaded.predict(images[:0]).shape == (0,)
    assert loaded.members[0].table.shape == (256, 32)


def test_skipping_members_after_a_rejection_changes_no_answer(model, held_out):
    ensemble, clean = advkey.load(model).ensemble, torch.tensor(held_out[0])
    images = clean // 2 + clean.flip(0) // 2
    predictions = ensemble.predict(images)
    assert torch.equal(predictions, ensemble.decide(images).prediction)
    assert 0 < (predictions == advkey.REJECTED).sum() < len(images)


@pytest.mark.parametrize("images", [np.zeros((1, 1, 14, 14), "f4"), np.zeros((1, 14, 14), "u1")])
def test_predict_refuses_other_arrays(model, images):
    with pytest.raises(advkey.AdvkeyError, match="uint8 images of shape"):
        advkey.load(model).predict(images)


def test_classify_takes_any_form_from_any_thread(model, held_out, tmp_path):
    loaded, images = advkey.load(model, key=bytes(range(16))), held_out[0][:20]
    expected = [None if index < 0 else str(index) for index in loaded.predict(images)]
    pictures = [Image.fromarray(image[0]) for image in images]
    paths, encoded = [tmp_path / f"{n}.png" for n in range(20)], [io.BytesIO() for _ in range(20)]
    for picture, path, file in zip(pictures, paths, encoded, strict=True):
        picture.convert("RGB").save(path)
        picture.save(file, "BMP")
    forms = [pictures, paths, [file.getvalue() for file in encoded]] * 3
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(loaded.classify, forms)) == [expected] * len(forms)


def test_the_model_file_holds_no_secret(digits, model):
    encoded = Artifact.open(advkey.encode_dataset(digits, members=2))
    secrets = encoded.tensors()
    stored = model.read_bytes()
    for secret in (bytes(range(16)), secrets["subkey.0"].numpy(), secrets["table.1"][7].numpy()):
        assert bytes(secret) not in stored
        assert bytes(secret).hex().encode() not in stored
