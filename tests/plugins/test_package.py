"""Another package's attack, defense and classifier, with no change to advkey."""

import json
from dataclasses import dataclass

import pandas as pd
import pytest

import advkey
from advkey.parameters import checked, parameters_of
from advkey.stages import evaluate, options
from advkey.store.artifact import Artifact

CARELESS = """
class Careless:
    def __call__(self, knowledge, threat, images, labels):
        images.zero_()
        return {}
"""


def worst(cli, model, attack, *trust):
    result = cli("evaluate", model, attack, *trust).path
    rows = json.loads(cli("report", result, "--format", "json").out)
    return [row for row in rows if row["attack"] == "worst"][-1]


def test_its_attack_breaks_its_defense(cli, digits):
    data = cli("encode-dataset", digits, "--defense", "negated", "--set", "share=0.3").path
    model = cli("train", data, "--epochs", 4, "--name", "Ours, negated").path
    attack = cli(
        "attack", model, "--attack=fgsm", "--set=steps=10", "--eps=0.4", "--samples=20"
    ).path
    row = worst(cli, model, attack)
    assert (row["name"], row["settings"]["share"], row["knows"]) == ("Ours, negated ×2", 0.3, "key")
    assert row["clean_accuracy"] > 0.85 and row["error"] > 0.8
    assert "Signed steps" in cli("parameters", "fgsm").out and "share" in cli("parameters").out


def test_its_classifier_is_audited_on_labels_alone(cli, digits):
    model = cli("import-model", "example_classifier:InkAtTheCentre", digits).path
    asked = "--attack=rays", "--eps=0.6", "--queries=200", "--samples=9", "--trust-code"
    row = worst(cli, model, cli("attack", model, *asked).path, "--trust-code")
    assert row["clean_accuracy"] > 0.5 and (row["knows"], row["error"]) == ("queries", 1)


def test_a_recipe_needs_trust_only_for_code_by_path(cli, digits, tmp_path):
    recipe = tmp_path / "keys.toml"
    text = f"""
    encode = {{ source = '{digits}', defense = "negated", members = 1 }}
    train = {{ epochs = 1 }}
    attack = {{ attack = "fgsm", set = ["steps=2"], samples = 4 }}
    models = [{{ keys = 3 }}]
    """
    recipe.write_text(text)
    assert "negated (3 runs)" in cli("run", recipe, "--format", "markdown").out
    recipe.write_text(text.replace('"fgsm"', '"example_attack:Fgsm"'))
    cli("run", recipe).assert_refused("--trust-code")


@pytest.mark.parametrize(
    "returned",
    ["images + 255", "images / 0 - 9", "advkey.Candidates(images[:1], torch.tensor([1]))"],
)
def test_whatever_an_attack_returns_is_judged_within_budget(model, user_module, returned):
    name = f"{user_module(CARELESS.format(returned))}:Careless"
    attack = advkey.attack(model, attack=name, eps="9/255", samples=3)
    rows = pd.read_parquet(advkey.evaluate(model, attack)).query("run >= 0")
    assert sorted(rows["sample"]) == sorted(advkey.audit_images(model, 3).samples.tolist())
    assert rows["distance"].max() <= 9 / 255


@pytest.mark.parametrize(
    "returned", ["None", "images[:, :, 1:]", "images.long()", "images.repeat(2, 1, 1, 1)"]
)
def test_anything_else_gets_a_message(cli, model, user_module, returned):
    name = f"{user_module(CARELESS.format(returned))}:Careless"
    cli("attack", model, "--attack", name, "--samples", 3).assert_refused("must return advkey.Cand")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--attack=apgd", "--set=step=3"), "Did you mean 'steps'"),
        (("--attack=apgd", "--set=steps=0"), "cannot take steps=0"),
        (("--attack=fgsm", "--set=steps=many"), "cannot take steps=many"),
        (("--attack=apgd,pgd", "--set=steps=3"), "--set pgd.steps=3"),
        (("--attack=art:DeepFool", "--set=max_itre=3"), "Did you mean 'max_iter'"),
        (("--set=steps",), "NAME=VALUE"),
        (("--eot=4",), "answers at random"),
    ],
)
def test_a_mistaken_parameter(cli, model, arguments, words):
    cli("attack", model, *arguments).assert_refused(words)


@pytest.mark.parametrize(
    ("name", "parameter"), [("pgd", "steps"), ("art:BasicIterativeMethod", "max_iter")]
)
def test_a_parameter_takes_effect_and_is_reported(trained, name, parameter):
    model, asked = (
        trained(defense="plain"),
        {"attack": name, "knows": "key", "eps": 0.3, "samples": 4},
    )
    few, many = (advkey.attack(model, **asked, set={parameter: count}) for count in (1, 9))
    assert not (
        Artifact.open(few).arrays()["images"] == Artifact.open(many).arrays()["images"]
    ).all()
    assert f"({parameter}=9)" in advkey.report(advkey.evaluate(model, few, many), width=200)


def test_an_audit_that_is_weakened_is_partial(cli, trained, short_square):
    model, asked = trained(defense="plain"), ("--knows=key", "--samples=2", "--eps=0.5")
    for steps, is_partial in ((5, True), (101, False)):
        attack = cli("attack", model, *asked, f"--set=apgd.steps={steps}").path
        assert worst(cli, model, attack)["partial"] == is_partial


def test_a_new_option_is_one_declaration(model):
    @dataclass(frozen=True, kw_only=True)
    class Wider(evaluate.EvaluateConfig):
        novelty: int = options.option(0, "Something new.")

    def run_wider(config: Wider, context) -> object:
        return evaluate.run_evaluate(config, context)

    wider = options.as_function(run_wider)
    assert wider(model) == advkey.evaluate(model) != wider(model, novelty=1)
    assert "novelty: Something new." in wider.__doc__


def test_annotations_that_only_a_type_checker_can_read():
    def attack(generator: Unimported = None, steps: int = 1):  # noqa: F821
        pass

    values = checked("mine", {"generator": "a", "steps": "3"}, parameters_of(attack))
    assert values == {"generator": "a", "steps": 3}
