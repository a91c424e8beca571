"""A forged file that passes for whole is still refused by the stage that would trip over it."""

import pytest

import advkey
from forging import column, forge, setting

MODEL = "model-pseudorandom.safetensors"


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        ("settings.design.rule.name", "os:system", "--trust-code"),
        ("settings.design.rule.name", "squeezing", "damaged"),
        ("settings.design.rule.surprise", 1, "Cannot build the rule"),
        ("settings.design.transforms.0.hash", "none", "Cannot build the transform"),
    ],
)
def test_a_forged_design(cli, stored, place, value, words):
    cli("evaluate", forge(stored / MODEL, setting(place, value))).assert_refused(words)


@pytest.mark.parametrize(("name", "value"), [("batch_size", 0), ("augmentation", "other")])
def test_a_forged_schedule_trains_no_surrogate(cli, stored, name, value):
    model = forge(stored / MODEL, setting(f"settings.schedule.{name}", value))
    cli("attack", model, "--knows", "scheme", "--samples", 1).assert_refused("damaged")


def test_a_small_file_cannot_claim_a_huge_network(stored):
    model = forge(stored / MODEL, setting("details.data.shape", [1, 1024, 1024]))
    with pytest.raises(advkey.AdvkeyError, match="too small for its network"):
        advkey.load(model)


def test_forged_encoded_data(cli, stored):
    (encoded, *_) = sorted(stored.glob("encoded*"))
    cli("train", forge(encoded, setting("settings.design.members", 99))).assert_refused("damaged")


@pytest.mark.parametrize(
    "edit",
    [
        column("sample", lambda samples: samples + 10_000),
        column("images", lambda images: images[..., :5].copy()),
        setting("details.runs.0.knows", "everything"),
    ],
)
def test_a_forged_attack(cli, stored, edit):
    attack = forge(stored / "attack.safetensors", edit)
    cli("evaluate", stored / MODEL, attack).assert_refused("damaged")


def test_a_forged_evaluation(cli, stored):
    evaluation = forge(stored / "evaluation.parquet", setting("details.runs.0.norm", "l7"))
    cli("report", evaluation).assert_refused("damaged")


@pytest.mark.parametrize("format", ["table", "markdown", "csv", "json", "latex", "html"])
def test_force_replaces_a_report_and_no_artifact_or_key(cli, stored, format):
    asked = ["report", stored / "evaluation.parquet", "-o", path := stored / "out", "--force"]
    cli(*asked, "--format", format)
    assert cli(*asked, "--brief").path == path
    cli(*asked[:-1], "--by", "class").assert_refused("--force")
    for name in ("key.safetensors", "evaluation.parquet"):
        path.write_bytes((stored / name).read_bytes()[:-1])
        cli(*asked).assert_refused("never replaced")
