"""train: fit each member, then set the rule on the validation split."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from advkey.defenses.card import DataCard
from advkey.defenses.design import Design
from advkey.errors import AdvkeyError, require_known
from advkey.plugins import require_trust, source_digests
from advkey.search.budget import Budget
from advkey.store.artifact import Artifact, StrPath, file_digest
from advkey.store.workspace import Request, Result, Workspace
from advkey.training.schedules import Schedule, choose_schedule

ALGORITHM = 1


def train(
    encoded: StrPath,
    *,
    arch: str | None = None,
    schedule: str = "fast",
    epochs: int | None = None,
    init: StrPath | None = None,
    adversarial: str | float | None = None,
    reject_rate: float | None = None,
    tau: float | None = None,
    ties: str | None = None,
    aggregate: str | None = None,
    seed: int = 0,
    device: str | None = None,
    data: StrPath | None = None,
    trust_code: bool = False,
    output: StrPath | None = None,
    artifacts: StrPath | Workspace | None = None,
    force: bool = False,
) -> Path:
    """Train a model on encoded data, and return its path. No key is needed."""
    workspace = Workspace.at(artifacts)
    source = Artifact.open(encoded, "encoded")
    design = Design(**source.settings["design"])
    require_trust(design.transform_names, trust_code)
    if reject_rate is not None and not 0 <= reject_rate < 1:
        raise AdvkeyError("--reject-rate is a fraction from 0 to below 1, such as 0.02.")
    card = DataCard.of(source)
    images = card.counts["train"]
    chosen = choose_schedule(
        schedule, design, card.profile, card.shape, images, arch, epochs, init is not None
    )
    if adversarial is not None:
        chosen = replace(chosen, adversarial_eps=min(Budget.parse("linf", adversarial).eps, 1.0))
    job = Training(
        source,
        workspace.dataset_of(source, data),
        _with_rule_options(design, tau=tau, ties=ties, aggregate=aggregate),
        chosen,
        None if init is None else Path(init),
        reject_rate,
        seed,
    )
    return job.run(workspace, device, output, force).path


@dataclass(frozen=True)
class Training:
    encoded: Artifact
    dataset: Artifact
    design: Design
    schedule: Schedule
    init: Path | None
    reject_rate: float | None
    seed: int

    def run(
        self,
        workspace: Workspace,
        device: str | None,
        output: StrPath | None = None,
        force: bool = False,
    ) -> Artifact:
        init = [("init", file_digest(self.init), self.init)] if self.init else []
        member_settings = {"schedule": asdict(self.schedule), "init": init[0][1] if init else None}
        request = Request(
            "model",
            f"{DataCard.of(self.dataset).name}-{self.design.label}",
            ALGORITHM,
            {
                **member_settings,
                "design": asdict(self.design),
                "context": self.encoded.settings["context"],
                "reject_rate": self.reject_rate,
            },
            [self.encoded, self.dataset],
            self.seed,
            self.encoded.manifest.key_fingerprint,
            source_digests([self.schedule.arch, *self.design.transform_names]),
            init,
        )

        def compute() -> Result:
            from advkey.stages.fitting import fit_model

            each = replace(request, kind="member", settings=member_settings, inputs=[self.dataset])
            return fit_model(self, each, workspace, device, force)

        return workspace.produce(request, compute, output, force)


def _with_rule_options(design: Design, **given: Any) -> Design:
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() - design.rule.keys():
        raise AdvkeyError(f"--{name} does not apply to the rule of --defense {design.defense}.")
    require_known("--ties", options.get("ties", "reject"), ["reject", "first"])
    require_known("--aggregate", options.get("aggregate", "sum"), ["sum", "learnt"])
    if "tau" in options:
        options["tau"] = float(options["tau"])
        if not 0 <= options["tau"] < float("inf"):
            raise AdvkeyError("--tau is a distance between codes, so it must be 0 or more.")
    return replace(design, rule=design.rule | options)
