import pytest
import torch
from safetensors.torch import load_file, save_file
from torchvision.models import resnet18

import advkey
from advkey.networks.network import NetworkConfig
from advkey.networks.weights import load_weights
from advkey.store.artifact import Artifact

LINEAR = """
def network(shape, outputs):
    return nn.Sequential(nn.Flatten(), nn.Linear(shape[0] * shape[1] * shape[2], outputs))
"""


def accuracy(model, held_out, **options):
    return (advkey.load(model, **options).predict(held_out[0]) == held_out[1]).mean()


@pytest.mark.parametrize(
    "transform", ["dct/flip/bands", "pixel/permute", "projection/sample,dct/zero/keyed"]
)
def test_diversified_models_learn(trained, held_out, transform):
    model = trained(defense="diversified", transform=transform, members=2)
    assert accuracy(model, held_out) > 0.9


def test_a_seed_fixes_the_weights(digits, model, tmp_path):
    again = advkey.train(advkey.encode_dataset(digits, members=2), epochs=4, artifacts=tmp_path)
    assert Artifact.open(again).digest == Artifact.open(model).digest


def test_a_new_rule_or_member_retrains_no_old_member(trained, model, monkeypatch):
    fitted = []
    monkeypatch.setattr("advkey.training.ensemble.fit", lambda member, *_: fitted.append(member))
    calibrated = trained({"reject_rate": 0.2}, members=2)
    assert Artifact.open(calibrated).manifest.details["validation"]["rejected"] == 17  # of 90
    assert fitted == []
    trained({"seed": 9}, members=1)
    trained({"seed": 9}, members=2)
    assert len(fitted) == 2


def test_a_learnt_aggregate_is_stored_for_every_member_count(trained, held_out):
    model = trained({"aggregate": "learnt"}, defense="diversified", members=2)
    assert load_file(model)["log_weights.2"].abs().sum() > 0
    assert min(accuracy(model, held_out, members=count) for count in (1, 2)) > 0.9


def test_the_papers_schedules(trained):
    zhu = Artifact.open(trained({"schedule": "paper", "epochs": 1}, members=1, hash="sha256"))
    assert zhu.manifest.settings["schedule"].items() >= {
        "arch": "lenet-wide", "batch_size": 50, "optimiser": "adam", "learning_rate": 5e-4,
        "decay": "halving", "augmentation": "trivial", "noise": 0.1,
    }.items()  # fmt: skip
    taran = trained({"schedule": "paper", "epochs": 2}, defense="diversified", members=1, size=16)
    assert Artifact.open(taran).manifest.details["validation"]["correct"] > 70  # of 90


@pytest.mark.parametrize(("size", "decoder"), [(None, None), (49, "learnt")])
def test_the_default_keeps_what_an_attacker_meets(trained, size, decoder):
    path = trained({"steps": 2}, members=1, size=size)
    schedule = Artifact.open(path).manifest.settings["schedule"]
    assert schedule.items() >= {"decoder": decoder, "augmentation": "trivial", "noise": 0.1}.items()
    model = advkey.load(path)
    (member,) = model.members
    assert member.network.gain.factor == 1 and model.ensemble.rule.threshold == 0
    assert decoder or torch.equal(member.rows(), member.table / 255)


@pytest.mark.parametrize("arch", ["fast-residual", "lenet-wide"])
def test_undoing_the_table_is_an_ablation_that_is_named(trained, arch):
    path = trained({"arch": arch, "steps": 2, "undo_table": True}, members=1)
    (member,) = advkey.load(path).members
    assert torch.allclose(member.rows(), member.config.undone_table(), atol=1e-3)
    assert "pseudorandom-table-undone" in path.name
    assert "pseudorandom (table undone)" in advkey.report(advkey.evaluate(path))


def test_only_the_injection_can_be_undone(cli, digits):
    data = advkey.encode_dataset(digits, defense="diversified")
    cli("train", data, "--undo-table").assert_refused("does not use")


@pytest.mark.slow
def test_adversarial_training_lowers_the_error(trained):
    def error(**training):
        model = trained({"epochs": 6, **training}, defense="plain")
        attack = advkey.attack(model, attack="apgd", eps=0.15, samples=40, quick=True)
        rows = Artifact.open(advkey.evaluate(model, attack)).rows()
        return (rows[rows["attack"] == "apgd"]["outcome"] == "wrong").mean()

    assert error(adversarial=0.15) < error() - 0.2


def test_a_users_network_needs_trust_and_its_edits_miss_the_cache(trained, held_out, user_module):
    training = {"arch": f"{user_module(LINEAR)}:network"}
    model = trained(training, defense="plain")
    with pytest.raises(advkey.AdvkeyError, match="--trust-code"):
        advkey.load(model)
    assert accuracy(model, held_out, trust_code=True) > 0.8
    user_module(LINEAR.replace("outputs))", "outputs, bias=False))"))
    assert trained(training, defense="plain") != model
    with pytest.raises(advkey.AdvkeyError, match="do not fit"):
        advkey.load(model, trust_code=True)


SIGNS = """
class Signs(advkey.Transform):
    def __init__(self, stream, shape):
        super().__init__(stream, shape)
        self.register_buffer("scale", torch.from_numpy(stream.normal(*shape)))

    def forward(self, images):
        return images * self.scale

class Viewing(nn.Module):
    def __init__(self, shape, outputs):
        super().__init__()
        self.first, self.last = nn.Conv2d(shape[0], 4, 12), nn.Linear(36, outputs)

    def forward(self, inputs):
        return self.last(self.first(inputs).view(len(inputs), -1))
"""


def test_a_users_network_may_call_view(trained, user_module, held_out):
    model = trained({"arch": f"{user_module(SIGNS)}:Viewing"}, members=1)
    nearest, _ = advkey.load(model, trust_code=True).ensemble.decide(torch.tensor(held_out[0]))
    assert (nearest.numpy() == held_out[1]).mean() > 0.5


def test_a_model_notices_when_its_transform_changes(trained, user_module):
    encoding = {"defense": "diversified", "transform": f"{user_module(SIGNS)}:Signs", "members": 1}
    model = trained({"trust_code": True}, **encoding)
    user_module(f"{SIGNS}# a comment changes nothing")
    advkey.load(model, trust_code=True)
    user_module(SIGNS.replace("images * self", "images * -self"))
    with pytest.raises(advkey.AdvkeyError, match="no longer does"):
        advkey.load(model, trust_code=True)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("torch.from_numpy(stream.normal(*shape))", "torch.randn(shape)", "from `stream`"),
        ("images * self.scale", "images.flatten(1)", "N×C×H×W"),
        ("images * self.scale", "images.round()", "true gradient"),
        ("(advkey.Transform)", "", "subclass"),
    ],
)
def test_a_faulty_transform_gets_a_message(trained, user_module, old, new, words):
    transform = f"{user_module(SIGNS.replace(old, new))}:Signs"
    with pytest.raises(advkey.AdvkeyError, match=words):
        trained(
            {"trust_code": True, "adversarial": 0.1}, defense="diversified", transform=transform
        )


def test_the_smallest_images_train(trained):
    assert (
        Artifact.open(trained(defense="plain", size=4)).manifest.details["validation"]["correct"]
        > 60
    )


def test_divergence_saves_nothing(digits, user_module, tmp_path):
    name = user_module(LINEAR.replace("nn.Flatten()", "nn.Flatten(), nn.Threshold(2, torch.nan)"))
    encoded = advkey.encode_dataset(digits, defense="plain")
    with pytest.raises(advkey.AdvkeyError, match="diverged"):
        advkey.train(encoded, arch=f"{name}:network", artifacts=tmp_path / "new")
    assert list(tmp_path.glob("new/**/*.safetensors*")) == []


def test_init_adapts_the_first_and_last_layers(tmp_path):
    saved = resnet18().eval()
    save_file(saved.state_dict(), tmp_path / "weights")
    network = NetworkConfig("resnet18", None).build((1, 32, 32), 3, None).body
    load_weights(network, tmp_path / "weights", fine_tuning=True)
    network.fc = saved.fc
    grey = torch.rand(2, 1, 32, 32)
    assert torch.allclose(network(grey), saved(grey.expand(-1, 3, -1, -1)), atol=1e-4)
    with pytest.raises(advkey.AdvkeyError, match="does not fit"):
        load_weights(
            NetworkConfig("resnet34", None).build((1, 32, 32), 3, None).body,
            tmp_path / "weights",
            fine_tuning=True,
        )


def test_init_is_where_training_starts(trained, user_module, tmp_path, held_out):
    training = {"arch": f"{user_module(LINEAR)}:network", "epochs": 1, "init": tmp_path / "init"}
    save_file({"1.weight": torch.full((3, 196), 5.0), "1.bias": torch.zeros(3)}, training["init"])
    weights = load_file(trained(training, defense="plain"))["network.0.body.1.weight"]
    assert 0 < (weights - 5).abs().max() < 0.1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--arch", "resnet81"), "Did you mean"),
        (("--arch", "taran-small"), "cannot take"),
        (("--arch", "absent:network"), "Cannot find the module"),
        (("--init", "weights"), "needs --arch"),
        (("--init", "weights", "--arch", "resnet18"), "Add --undo-table"),
        (("--reject-rate", 5), "fraction"),
        (("--aggregate", "learnt"), "does not apply"),
        (("--device", "cuda:99"), "no usable device"),
        (("--epochs", 0), "at least 1"),
    ],
)
def test_bad_options(cli, digits, options, words):
    cli("train", advkey.encode_dataset(digits), *options).assert_refused(words)


def test_a_callers_autocast_block_does_not_stop_the_learning(digits, tmp_path):
    encoded = advkey.encode_dataset(digits, defense="plain", artifacts=tmp_path)
    with torch.autocast("cpu", enabled=False):
        model = advkey.train(encoded, epochs=2, artifacts=tmp_path)
    assert Artifact.open(model).manifest.details["accuracies"][0] > 0.9
