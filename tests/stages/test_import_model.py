"""Models that were trained elsewhere."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision.models import resnet18, resnet34

import advkey

MINE = """
def build():
    return nn.Sequential(nn.Flatten(), nn.Linear(196, 3))

def trained():
    network = build()
    network.load_state_dict(torch.load("weights.pt"))
    return network

class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.network = trained()

    def forward(self, images):
        return self.network(images + 0.3 * torch.randn_like(images))

class Service:
    def __init__(self):
        self.network = trained()

    def decide(self, images):
        return advkey.Decision.from_labels(self.network(images / 255).argmax(1).tolist())

class Open(Service):
    def objective(self, inputs, targets):
        return self.network(inputs).log_softmax(1).gather(1, targets[:, None])[:, 0]

def probabilities():
    return nn.Sequential(trained(), nn.Softmax(1))

def wide():
    return nn.Sequential(trained(), nn.ConstantPad1d((2, 0), -100.0))

def rounding():
    class Rounding(nn.Module):
        def forward(self, images):
            return (images * 16).round() / 16

    return nn.Sequential(Rounding(), trained())
"""


@pytest.fixture(scope="module")
def network(digits):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network, arrays = nn.Sequential(nn.Flatten(), nn.Linear(196, 3)), np.load(digits)
    images, labels = torch.tensor(arrays["x_train"]) / 255, torch.tensor(arrays["y_train"])
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(40):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(images), labels).backward()
        optimiser.step()
    return network.requires_grad_(False)


@pytest.fixture
def mine(user_module, network):
    name = user_module(MINE)
    torch.save(network.state_dict(), "weights.pt")
    return name


@pytest.fixture
def test_only(held_out, tmp_path):
    np.savez(tmp_path / "test-only.npz", x=held_out[0], y=held_out[1])
    return tmp_path / "test-only.npz"


def answers(path, images):
    return advkey.load(path, trust_code=True).predict(images).tolist()


def audit(model, **options):
    attack = advkey.attack(model, **{"samples": 8, "eps": 0.3, "trust_code": True, **options})
    result = advkey.evaluate(model, attack, trust_code=True)
    rows = json.loads(advkey.report(result, format="json"))
    return result, {row["knows"]: row for row in rows if row["attack"] == "worst"}


@pytest.mark.parametrize("function", ["trained", "probabilities"])
@pytest.mark.parametrize("threshold", [None, 0.9])
def test_it_decides_as_the_users_network_does(
    mine, network, test_only, held_out, function, threshold
):
    model = advkey.import_model(
        f"{mine}:{function}", test_only, threshold=threshold, mean=0.05, std="3/2"
    )
    top, expected = network((torch.tensor(held_out[0]) / 255 - 0.05) / 1.5).softmax(1).max(1)
    expected[top < (threshold or 0)] = advkey.REJECTED
    assert answers(model, held_out[0]) == expected.tolist()
    assert (advkey.REJECTED in expected) == bool(threshold) and len(expected.unique()) >= 3


@pytest.mark.parametrize(
    ("name", "prefix", "wrapper"),
    [
        ("w.safetensors", "", None),
        ("w.pt", "module.", None),
        ("w.PTH", "_orig_mod.", "model_state_dict"),
        ("w.ckpt", "model._orig_mod.", "state_dict"),
    ],
)
def test_weights_as_people_save_them(mine, network, digits, held_out, name, prefix, wrapper):
    state = network.state_dict(prefix=prefix)
    save = save_file if name.endswith("safetensors") else torch.save
    save({wrapper: state, "epoch": 3} if wrapper else state, name)
    model = advkey.import_model(f"{mine}:build", digits, weights=name)
    assert (
        answers(model, held_out[0]) == network(torch.tensor(held_out[0]) / 255).argmax(1).tolist()
    )


def test_weights_that_do_not_fit_are_named(cli, mine, network, digits):
    state = network.state_dict()
    for saved, words in [
        ({"1.weight": state["1.weight"]}, "'1.bias' is missing"),
        (state | {"2.weight": torch.ones(1)}, "no use for '2.weight'"),
        (network, "could run code"),
    ]:
        torch.save(saved, "odd.pt")
        cli("import-model", f"{mine}:build", digits, "--weights", "odd.pt").assert_refused(words)


def test_init_refuses_a_deeper_networks_weights(cli, digits, tmp_path):
    torch.save(resnet34().state_dict(), tmp_path / "deeper.pth")
    data = advkey.encode_dataset(digits, defense="plain")
    asked = "--arch", "resnet18", "--init", tmp_path / "deeper.pth"
    cli("train", data, *asked).assert_refused("no use for 'layer1.2.conv1.weight'")


def test_the_audit_finds_a_linear_models_exact_error(mine, network, test_only, short_square):
    model = advkey.import_model(f"{mine}:trained", test_only, name="ours")
    result, worst = audit(model, eps="0.1,0.2", samples=30, knows="key")
    images, labels, _ = advkey.audit_images(model, 30)
    slopes = (network[1].weight - network[1].weight[labels, None]).view(30, 3, 1, 14, 14)
    expected = []
    for levels in (25, 51):
        corners = (images[:, None] + levels * slopes.sign()).clamp(0, 255).flatten(0, 1)
        fooled = network(corners / 255).argmax(1).view(30, 3) != labels[:, None]
        expected.append(fooled.any(1).sum().item() / 30)
    rows = json.loads(advkey.report(result, format="json"))
    found = [row["error"] for row in rows if (row["attack"], row["knows"]) == ("worst", "key")]
    assert found == expected and 0 < expected[0] < expected[1]
    assert worst["key"]["reliable"] and not worst["key"]["partial"]
    table = advkey.report(result, brief=True, format="markdown")
    assert table.count("Worst-case error") == 1 and "ours (L∞ ε = 51/255)" in table
    assert "Error against ε" in advkey.report(result, format="html")


@pytest.mark.slow
def test_a_service_is_audited_by_transfer_and_queries(cli, mine, digits, monkeypatch):
    model = advkey.import_model(f"{mine}:Service", digits)
    _, worst = audit(model, queries=100, eps=0.4)
    assert list(worst) == ["nothing", "queries"] and worst["queries"]["error"] == 1
    cli("attack", model, "--knows", "key", "--trust-code").assert_refused(
        "only at nothing, queries"
    )
    monkeypatch.setattr(sys.modules[mine].Service, "decide", None)  # the shadow is not the victim
    advkey.attack(model, knows="nothing", samples=2, trust_code=True)


def test_with_no_training_images_there_is_no_shadow(cli, mine, test_only):
    model = advkey.import_model(f"{mine}:Service", test_only)
    result, worst = audit(model, queries=300, eps=0.4, quick=True)
    assert list(worst) == ["queries"] and worst["queries"]["error"] > 0.7
    assert set(pd.read_parquet(result).query("run >= 0")["attack"]) == {"rays"}
    cli("attack", model, "--attack", "pgd", "--trust-code").assert_refused("needs training images")


def test_a_classifier_with_an_objective_meets_gradient_attacks(mine, test_only):
    _, worst = audit(advkey.import_model(f"{mine}:Open", test_only), attack="apgd", eps=0.4)
    assert worst["key"]["error"] == 1


def test_a_network_that_hides_its_gradient_is_not_trusted(mine, test_only):
    _, worst = audit(advkey.import_model(f"{mine}:rounding", test_only), knows="key", quick=True)
    assert any(failure.startswith("gradients") for failure in worst["key"]["failed_checks"])


def test_a_random_model_is_attacked_and_judged_over_draws(cli, mine, test_only):
    finished = cli("import-model", f"{mine}:Noisy", test_only)
    assert "answers at random" in finished.err

    def mean_error(**options):
        result, worst = audit(
            finished.path, attack="apgd", eps=0.2, samples=30, quick=True, **options
        )
        assert worst["key"]["draws"] == 10 and "asked 10 times" in advkey.report(result)
        rows = pd.read_parquet(result).query("run >= 0")
        assert len(rows) == 300 and rows.groupby("sample")["margin"].nunique().min() > 1
        return (rows["outcome"] == "wrong").mean()

    assert mean_error(eot=20) > mean_error(eot=1) + 0.05


def test_more_outputs_than_classes(cli, mine, network, test_only, held_out, tmp_path):
    cli("import-model", f"{mine}:wide", test_only).assert_refused("has 5 outputs")
    (tmp_path / "names.txt").write_text("cat\ndog\n0\n1\n2\n\n", "utf-8-sig", newline="\r\n")
    model = advkey.import_model(f"{mine}:wide", test_only, classes="names.txt")
    assert advkey.load(model, trust_code=True).classes == ["cat", "dog", "0", "1", "2"]
    clean = pd.read_parquet(advkey.evaluate(model, trust_code=True)).query("attack == 'none'")
    assert clean["label"].tolist() == (held_out[1] + 2).tolist()
    assert (clean["outcome"] == "correct").mean() > 0.9


def test_a_reject_rate_is_set_on_validation_images(cli, mine, digits, test_only):
    model = advkey.import_model(f"{mine}:trained", digits, reject_rate=0.2)
    rows = pd.read_parquet(advkey.evaluate(model, trust_code=True)).query("attack == 'none'")
    assert 0.1 < (rows["outcome"] == "rejected").mean() < 0.4
    cli("import-model", f"{mine}:trained", test_only, "--reject-rate", 0.2).assert_refused(
        "only test"
    )


def test_its_code_needs_trust_and_must_stay_the_same(cli, mine, user_module, test_only):
    model = advkey.import_model(f"{mine}:probabilities", test_only)
    assert advkey.import_model(f"{mine}:probabilities", test_only) == model
    cli("evaluate", model).assert_refused("--trust-code")
    user_module(MINE.replace("nn.Softmax(1)", "nn.Softmin(1)"))
    cli("evaluate", model, "--trust-code").assert_refused("no longer does")


@pytest.fixture
def photos(tmp_path):
    for number, pixels in enumerate(
        np.random.default_rng(0).integers(0, 256, (4, 9, 13, 3), np.uint8)
    ):
        (folder := tmp_path / "photos" / ("n01440764", "n02102040")[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(pixels).resize((391, 270), Image.BICUBIC).save(folder / f"{number}.png")
    return tmp_path / "photos"


@pytest.mark.parametrize("library", ["timm", "torchvision"])
def test_a_librarys_model_keeps_its_own_preprocessing(photos, tmp_path, library):
    import timm
    from torchvision.models import ResNet18_Weights

    if library == "timm":
        spec, network = "timm:resnet18.a1_in1k", timm.create_model("resnet18.a1_in1k")
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    else:
        spec, network, prepare = "resnet18", resnet18(), ResNet18_Weights.DEFAULT.transforms()
    save_file(network.state_dict(), tmp_path / "weights")
    path = advkey.import_model(spec, photos, weights=tmp_path / "weights")
    images, labels, samples = advkey.audit_images(path)
    files = [sorted(photos.glob("*/*"))[at] for at in samples]
    with torch.no_grad():
        expected = network.eval()(torch.stack([prepare(Image.open(file)) for file in files]))
    model = advkey.load(path)
    assert torch.allclose(model.ensemble.logits(images)[0], expected, atol=1e-4)
    assert model.classify(files) == [model.classes[best] for best in expected.argmax(1)]
    assert set(labels.tolist()) == {0, 217}


def test_an_onnx_file_is_audited_on_its_scores(
    network, test_only, held_out, tmp_path, short_square
):
    import onnx
    from onnx import helper, numpy_helper

    ends = [("x", [4, 1, 14, 14]), ("y", [4, 3])]  # with a fixed batch, as exporters leave it
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["x"], ["f"]),
            helper.make_node("Gemm", ["f", "weight", "bias"], ["y"], transB=1),
        ],
        "linear",
        *(
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
            for name, shape in ends
        ),
        [
            numpy_helper.from_array(value.numpy(), name)
            for name, value in network[1].state_dict().items()
        ],
    )
    file = tmp_path / "linear.onnx"
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), file
    )
    model = advkey.import_model(file, test_only)
    file.unlink()
    assert (
        answers(model, held_out[0]) == network(torch.tensor(held_out[0]) / 255).argmax(1).tolist()
    )
    _, worst = audit(model, knows="key", eps=0.5)
    assert worst["key"]["error"] > 0.7 and worst["key"]["partial"]


@pytest.mark.parametrize(
    ("spec", "options", "words"),
    [
        ("resnet81", (), "Did you mean"),
        ("weights.pt", (), "--weights"),
        ("weights.onnx", (), "as an ONNX model"),
        ("{}:absent", (), "Cannot load the model"),
        ("{}:trained", ("--size", 20), "cannot take 1×20×20"),
        ("{}:trained", ("--threshold", 80), "from 0 to 1"),
        ("{}:trained", ("--mean", "1,2"), "one number or three"),
        ("{}:trained", ("--mean", 127.5), "0–1 scale"),
        ("{}:Service", ("--threshold", 0.5), "decides for itself"),
    ],
)
def test_mistakes(cli, mine, test_only, spec, options, words):
    cli("import-model", spec.format(mine), test_only, *options).assert_refused(words)
