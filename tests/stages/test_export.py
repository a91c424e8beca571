import json
import stat

import numpy as np
import onnxruntime
import pytest
import torch

import advkey
from advkey.models import export
from advkey.store.artifact import Artifact
from forging import RELEASED


def served(path, images):
    session = onnxruntime.InferenceSession(path)
    return session.run(["prediction", "margin"], {"images": images}), session.get_modelmeta()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("defense", "training", "is_secret"),
    [
        ("plain", {"reject_rate": 0.05}, False),
        ("hardened", {"adversarial": 0.2, "reject_rate": 0.05}, False),
        ("pseudorandom", {"tau": 1, "reject_rate": 0.05}, True),
        ("diversified", {"reject_rate": 0.05}, True),
    ],
)
def test_the_graph_accepts_and_rejects_as_the_model_does(
    cli, trained, held_out, tmp_path, defense, training, is_secret
):
    model = trained(training, defense=defense)
    run = cli("export", model, "-o", tmp_path / "model.onnx")
    blends = held_out[0] // 2 + held_out[0][::-1] // 2
    images = np.concatenate([held_out[0], blends])
    (prediction, margin), about = served(run.path, images)
    loaded = advkey.load(model)
    assert prediction.tolist() == loaded.predict(images).tolist()
    assert set(prediction) == {advkey.REJECTED, 0, 1, 2}
    assert margin == pytest.approx(loaded.decide(torch.tensor(images)).margin.numpy(), abs=2e-3)
    assert json.loads(about.custom_metadata_map["classes"]) == loaded.classes
    assert (stat.S_IMODE(run.path.stat().st_mode) == 0o600) == ("0600" in run.err) == is_secret
    assert advkey.__path__[0].encode() not in run.path.read_bytes()


def test_a_graph_that_answers_otherwise_is_not_saved(cli, trained, tmp_path, monkeypatch):
    forward = export._Graph.forward
    monkeypatch.setattr(export._Graph, "forward", lambda self, images: forward(self, images // 2))
    model = trained({"reject_rate": 0.05}, defense="plain")
    cli("export", model, "-o", tmp_path / "a.onnx").assert_refused("does not answer as")
    assert not list(tmp_path.iterdir())


def test_what_no_graph_can_express_is_refused(cli, trained, user_module):
    cli("export", trained({"epochs": 1}, defense="smoothed")).assert_refused("HMAC")
    name = user_module(
        "class Flip(advkey.Transform):\n"
        "    def forward(self, images):\n"
        "        return torch.from_numpy(images.detach().numpy()[..., ::-1].copy())\n"
    )
    options = {"transform": f"{name}:Flip", "members": 1}
    model = trained({"steps": 1, "trust_code": True}, defense="diversified", **options)
    cli("export", model, "--trust-code").assert_refused("Serve")


@pytest.mark.slow
@pytest.mark.parametrize("defense", ["gat", "nic", "squeezing"])
def test_a_detector_goes_into_the_graph(defense, tmp_path):
    model = RELEASED.with_name("format-2") / f"model-{defense}.safetensors"
    images = Artifact.open(model.with_stem("dataset")).arrays()["test.images"]
    images = np.concatenate([images, images // 2 + images[::-1] // 2])
    (prediction, _), _ = served(advkey.export(model, output=tmp_path / "model.onnx"), images)
    assert prediction.tolist() == advkey.load(model).predict(images).tolist()
    assert advkey.REJECTED in prediction
