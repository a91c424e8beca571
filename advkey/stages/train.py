"""train: fit each member, then set the rule on the validation split."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from advkey.defenses.design import Design
from advkey.errors import AdvkeyError, require_known
from advkey.manifests.dataset import dataset_of
from advkey.manifests.model import EncodedFile, TrainedFile
from advkey.networks import NETWORKS
from advkey.registry import is_timm, require_trust
from advkey.stages.options import SPREAD, STORED, Config, Context, argument, as_function, resolved
from advkey.store.artifact import StrPath
from advkey.store.workspace import Result
from advkey.threat import NORMS, ThreatModel
from advkey.training.plan import OperatingPoint, TrainingPlan, choose_schedule, schedule_options

_RULE_CHOICES = {
    "ties": ("reject", "first"),
    "aggregate": ("sum", "learnt"),
    "rule": ("integrated", "generative"),
}


@dataclass(frozen=True, kw_only=True)
class TrainConfig(Config):
    encoded: StrPath = argument("The path that `encode-dataset` printed.")
    name: str | None = resolved(None, "The model's name in reports.")
    arch: str | None = resolved(
        None,
        f"{', '.join(NETWORKS)}, a torchvision name, module:function, or timm:NAME, which starts "
        "from its pretrained weights.",
    )
    schedule: str = resolved("fast", "fast (ours) or paper.")
    epochs: int | None = resolved(
        None, "Passes over the training images. Default: the schedule's.", least=1
    )
    steps: int | None = resolved(None, "Stop after this many batches, to try a set-up.", least=1)
    init: StrPath | None = resolved(
        None, "Start from these weights of --arch: safetensors, .pt, .pth or .ckpt."
    )
    undo_table: bool = resolved(
        False, "An ablation: turn the injection's digests back into pixels."
    )
    adversarial: str | float | None = resolved(
        None, "Train against attacks within this distance, such as 8/255."
    )
    norm: str = resolved("linf", "That distance's norm: linf or l2.")
    balance: bool | None = resolved(
        None,
        "Show uneven classes equally often. Default: on your own data, on the fast schedule.",
        "--balance/--no-balance",
    )
    reject_rate: float | None = resolved(
        None, "Set the threshold to reject this share of validation images."
    )
    accuracy: float | None = resolved(None, "Or set it as high as this validation accuracy allows.")
    match: StrPath | None = resolved(None, "Or take that accuracy from this other model.")
    match_members: int | None = resolved(None, "From its first k members.")
    tau: float | None = resolved(None, "Multi-bit labels: largest L1 distance accepted.")
    ties: str | None = resolved(
        None, "Multi-bit labels: reject a tie (the default), or take the first."
    )
    aggregate: str | None = resolved(None, "One-hot labels: sum (the default) or learnt.")
    rule: str | None = resolved(None, "gat: integrated (the default) or generative.")
    seed: int = resolved(0, "Fixes every random choice that is not a secret.")


def run_train(config: TrainConfig, context: Context) -> Path:
    """Train a model on encoded data. Needs no key."""
    workspace, placement = context.workspace, context.placement
    encoded = EncodedFile.open(config.encoded)
    require_trust(encoded.code_names, context.trust_code)
    design, point = _with_rule_options(encoded.design, config), _operating_point(config, encoded)
    asked = replace(
        schedule_options(design, encoded.data),
        kind=config.schedule,
        arch=config.arch,
        epochs=config.epochs,
        pretrained=config.init is not None or is_timm(config.arch or ""),
        norm=require_known("--norm", config.norm, NORMS[:2]),
    )
    if config.norm == "l2" and (design.guard or not (config.adversarial or asked.eps)):
        raise AdvkeyError(
            "--norm l2 is for --defense hardened, or for --adversarial with no detector."
        )
    if config.adversarial is not None or config.norm == "l2":
        given = asked.profile.eps["l2"] if config.adversarial is None else config.adversarial
        eps = ThreatModel.parse(config.norm, given, "--adversarial").eps
        asked = replace(
            asked,
            eps=min(
                eps, ThreatModel("linf", 1).l2_radius(asked.shape) if config.norm == "l2" else 1.0
            ),
        )
        if design.guard and "eps" in design.guard:
            design = replace(design, guard=design.guard | {"eps": asked.eps})
    is_own = encoded.data.profile is None and config.schedule == "fast"
    schedule = replace(
        choose_schedule(design, asked, config.undo_table),
        steps=config.steps,
        balanced=is_own if config.balance is None else config.balance,
    )
    dataset, init = (
        dataset_of(encoded, workspace, context.data),
        None if config.init is None else Path(config.init),
    )
    plan = TrainingPlan(
        encoded, dataset, design, schedule, init, point, config.seed, config.name or None
    )

    def compute() -> Result:
        from advkey.training.ensemble import train_model

        return train_model(plan, workspace, placement, context.force)

    return workspace.produce(
        config.keyed(plan.request), compute, context.output, context.force
    ).path


train = as_function(run_train, *SPREAD, "data", "trust_code", *STORED)


def _operating_point(config: TrainConfig, encoded: EncodedFile) -> OperatingPoint:
    given = [config.reject_rate, config.accuracy, config.match]
    if given.count(None) < 2:
        raise AdvkeyError("Give one of --reject-rate, --accuracy and --match.")
    if config.match is None:
        if config.match_members is not None:
            raise AdvkeyError("--match-members needs --match.")
        if given.count(None) == 3:
            return OperatingPoint(encoded.design.reject_rate)
        return OperatingPoint(config.reject_rate, config.accuracy)
    other = TrainedFile.open(config.match)
    if other.input_digest("dataset") != encoded.input_digest("dataset"):
        raise AdvkeyError(f"--match needs a model of the same dataset, and {other.path} is not.")
    if (count := other.member_count(config.match_members)) == other.members:
        return OperatingPoint(accuracy=other.details.validation.correct / other.data.counts.val)
    if other.details.accuracies is None:
        raise AdvkeyError(f"{other.path} has no figure for {count} members. Train it again.")
    return OperatingPoint(accuracy=other.details.accuracies[count - 1])


def _with_rule_options(design: Design, config: TrainConfig) -> Design:
    given = {name: getattr(config, name) for name in ("tau", *_RULE_CHOICES)}
    options = {name: value for name, value in given.items() if value is not None}
    for name, value in options.items():
        if name not in design.rule:
            raise AdvkeyError(f"--{name} does not apply to the rule of --defense {design.defense}.")
        if name in _RULE_CHOICES:
            require_known(f"--{name}", value, _RULE_CHOICES[name])
    if config.tau is not None:
        options["tau"] = float(config.tau)
        if not 0 <= config.tau < math.inf:
            raise AdvkeyError("--tau is a distance between codes, so it must be 0 or more.")
    return replace(design, rule=design.rule | options)
