"""train: fit each member, then set the rule on the validation split."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from advkey.defenses.card import DataCard, ModelCard
from advkey.defenses.design import Design
from advkey.defenses.stored import code_names, design_of
from advkey.errors import AdvkeyError, require_known
from advkey.jobs.placement import Placement
from advkey.plugins import require_trust, source_digests
from advkey.search.budget import Budget
from advkey.store.artifact import Artifact, StrPath, file_digest
from advkey.store.workspace import Request, Result, Workspace
from advkey.training.schedules import Schedule, choose_schedule

ALGORITHM = 3


def train(
    encoded: StrPath,
    *,
    arch: str | None = None,
    schedule: str = "fast",
    epochs: int | None = None,
    steps: int | None = None,
    init: StrPath | None = None,
    undo_table: bool = False,
    adversarial: str | float | None = None,
    reject_rate: float | None = None,
    accuracy: float | None = None,
    match: StrPath | None = None,
    match_members: int | None = None,
    tau: float | None = None,
    ties: str | None = None,
    aggregate: str | None = None,
    rule: str | None = None,
    seed: int = 0,
    device: str | None = None,
    slurm: bool = False,
    partition: str | None = None,
    time: int | None = None,
    gpus: int = 0,
    data: StrPath | None = None,
    trust_code: bool = False,
    output: StrPath | None = None,
    artifacts: StrPath | Workspace | None = None,
    force: bool = False,
) -> Path:
    """Train a model on encoded data, and return its path. No key is needed."""
    workspace = Workspace.at(artifacts)
    placement = Placement.parse(device, slurm, partition, time, gpus)
    source = Artifact.open(encoded, "encoded")
    design = design_of(source)
    require_trust(code_names(source.settings["design"]), trust_code)
    if steps is not None and steps < 1:
        raise AdvkeyError("--steps must be at least 1.")
    if sum(given is not None for given in (reject_rate, accuracy, match)) > 1:
        raise AdvkeyError("Give one of --reject-rate, --accuracy and --match.")
    if match is not None:
        accuracy = _accuracy_of(match, match_members, source)
    elif match_members is not None:
        raise AdvkeyError("--match-members needs --match.")
    if accuracy is None and reject_rate is None:
        reject_rate = design.reject_rate
    card = DataCard.of(source)
    eps = design.adversarial_eps and Budget.parse("linf", design.adversarial_eps).eps
    if adversarial is not None:
        eps = min(Budget.parse("linf", adversarial, "--adversarial").eps, 1.0)
        if design.guard and "eps" in design.guard:
            design = replace(design, guard=design.guard | {"eps": eps})
    chosen = choose_schedule(
        schedule,
        design,
        card,
        arch=arch,
        epochs=epochs,
        pretrained=init is not None,
        undo_table=undo_table,
        eps=eps,
    )
    job = Training(
        source,
        workspace.dataset_of(source, data),
        _with_rule_options(design, tau=tau, ties=ties, aggregate=aggregate, rule=rule),
        replace(chosen, steps=steps),
        None if init is None else Path(init),
        OperatingPoint(reject_rate, accuracy),
        seed,
    )
    return job.run(workspace, placement, output, force).path


@dataclass(frozen=True)
class OperatingPoint:
    """Where to put the threshold. With neither figure, the rule keeps its own."""

    reject_rate: float | None = None
    accuracy: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= (self.reject_rate or 0) < 1:
            raise AdvkeyError("--reject-rate is a fraction from 0 to below 1, such as 0.02.")
        if not 0 <= (self.accuracy or 0) <= 1:
            raise AdvkeyError("--accuracy is a fraction from 0 to 1, such as 0.98.")


@dataclass(frozen=True)
class Training:
    encoded: Artifact
    dataset: Artifact
    design: Design
    schedule: Schedule
    init: Path | None
    point: OperatingPoint
    seed: int

    @property
    def label(self) -> str:
        is_undone = self.schedule.decoder == "fitted" and self.design.has_transform
        return self.design.label + "-table-undone" * is_undone

    def run(
        self,
        workspace: Workspace,
        placement: Placement,
        output: StrPath | None = None,
        force: bool = False,
    ) -> Artifact:
        init = [("init", file_digest(self.init), self.init)] if self.init else []
        member_settings = {"schedule": asdict(self.schedule), "init": init[0][1] if init else None}
        request = Request(
            "model",
            f"{DataCard.of(self.dataset).name}-{self.label}",
            ALGORITHM,
            {
                **member_settings,
                "design": asdict(self.design),
                "context": self.encoded.settings["context"],
                **asdict(self.point),
            },
            [self.encoded, self.dataset],
            self.seed,
            self.encoded.manifest.key_fingerprint,
            source_digests([self.schedule.arch, *self.design.transform_names]),
            init,
        )

        def compute() -> Result:
            from advkey.stages.fitting import Fitting

            # Not the defense's name or key: any model that needs the same network shares it.
            each = replace(
                request,
                kind="member",
                name=DataCard.of(self.dataset).name,
                settings=member_settings,
                inputs=[self.dataset],
                key_fingerprint=None,
            )
            fitting = Fitting(self, each, workspace, placement.home, force)
            if placement.is_spread:
                placement.run(fitting.jobs(), workspace.folder("jobs"))
                fitting = replace(fitting, force=False)
            return fitting.model()

        return workspace.produce(request, compute, output, force)


def _accuracy_of(model: StrPath, members: int | None, encoded: Artifact) -> float:
    card = ModelCard.open(model, trust_code=True)  # only its manifest is read
    if card.artifact.input_digest("dataset") != encoded.input_digest("dataset"):
        raise AdvkeyError(f"--match needs a model of the same dataset, and {model} is not.")
    count, details = card.member_count(members), card.artifact.details
    if count == card.design.members:
        return float(details["validation"]["correct"] / card.data.counts["val"])
    if "accuracies" not in details:
        raise AdvkeyError(f"{model} has no figure for {count} members. Train it again.")
    return float(details["accuracies"][count - 1])


def _with_rule_options(design: Design, **given: Any) -> Design:
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() - design.rule.keys():
        raise AdvkeyError(f"--{name} does not apply to the rule of --defense {design.defense}.")
    require_known("--ties", options.get("ties", "reject"), ["reject", "first"])
    require_known("--aggregate", options.get("aggregate", "sum"), ["sum", "learnt"])
    require_known("--rule", options.get("rule", "integrated"), ["integrated", "generative"])
    if "tau" in options:
        options["tau"] = float(options["tau"])
        if not 0 <= options["tau"] < float("inf"):
            raise AdvkeyError("--tau is a distance between codes, so it must be 0 or more.")
    return replace(design, rule=design.rule | options)
