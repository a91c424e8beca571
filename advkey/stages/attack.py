"""attack: make adversarial images, by default with the whole audit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from advkey.attacks import ATTACKS, foreign_attacks
from advkey.audit.suite import FULL_EOT, QUICK_EOT, Plan, Step, choose_steps
from advkey.errors import AdvkeyError
from advkey.manifests.dataset import dataset_of
from advkey.manifests.model import Access, ModelFile
from advkey.manifests.records import AttackSettings
from advkey.parameters import Assignments, assign, comma_separated
from advkey.stages.options import SPREAD, STORED, Config, Context, argument, as_function, resolved
from advkey.store.artifact import StrPath
from advkey.store.keyfile import key_file_for_jobs
from advkey.store.scratch import Scratch, produce_resumably
from advkey.store.workspace import Request, Result
from advkey.threat import FULL_QUERIES, LEVELS, NORMS

_ALGORITHM = 4


@dataclass(frozen=True, kw_only=True)
class AttackConfig(Config):
    model: StrPath = argument("The path that `train` or `import-model` printed.")
    attack: Sequence[str] | str | None = resolved(
        None,
        f"Run this, not the audit: {', '.join(ATTACKS)}, art:ClassName, "
        "or your own module:Class. Repeatable.",
    )
    set: Assignments = resolved(
        None,
        "NAME=VALUE, or ATTACK.NAME=VALUE: a parameter of an attack. "
        "Repeatable. See `advkey parameters`.",
    )
    knows: Sequence[str] | str | None = resolved(
        None, f"{', '.join(LEVELS)}. Repeatable. Default: all."
    )
    norm: str | None = resolved(None, "linf, l2 or l0. Default: linf, or l2 for a smoothed model.")
    eps: Sequence[str | float] | str | float | None = resolved(
        None,
        "The budget on the 0–1 scale (0.3, 8/255), or pixels for l0. Separate several by commas. "
        "Default: the one that the model was trained for, or else its data set's.",
    )
    samples: int | None = resolved(None, "Test images. Default: 1,000; 200 if quick.", least=1)
    queries: int = resolved(
        FULL_QUERIES, "Queries that one attack may spend on one image.", least=1
    )
    eot: int | None = resolved(
        None,
        f"Draws of a random or smoothed network that a gradient averages. "
        f"Default: {FULL_EOT}; {QUICK_EOT} if quick.",
        least=1,
    )
    members: int | None = resolved(None, "Use only the first k members.")
    quick: bool = resolved(False, "A cut-down audit, marked as partial.")
    oblivious: bool = resolved(
        False, "Aim --attack at a baseline's network, ignoring its detector."
    )
    seed: int = resolved(0, "Fixes every random choice that is not a secret.")

    def steps(
        self, default_eps: Mapping[str, float], access: Access, norm: str = NORMS[0]
    ) -> list[Step]:
        attacks, levels, epsilons = map(comma_separated, (self.attack, self.knows, self.eps))
        steps = choose_steps(
            attacks, levels, self.norm, epsilons, default_eps, access, self.quick, norm
        )
        return [replace(step, threat=replace(step.threat, queries=self.queries)) for step in steps]


def run_attack(config: AttackConfig, context: Context) -> Path:
    """Make adversarial images. With no options, run the whole audit."""
    workspace, placement, key = context.workspace, context.placement, context.key
    model = ModelFile.open_trusted(config.model, context.trust_code)
    plan = _plan(config, model)
    if plan.needs_victim or key is not None:
        model.subkeys(key)  # a wrong key is refused even if the result is cached
    if context.slurm:
        key = key_file_for_jobs(key) if plan.needs_victim and model.access.is_keyed else None
    dataset = dataset_of(model, workspace, context.data)
    code = model.code_digests | ATTACKS.source_digests(
        foreign_attacks(s.attack for s in plan.steps)
    )
    fingerprint = model.fingerprint(key) if plan.needs_victim else model.manifest.key_fingerprint
    inputs = [model, dataset]
    request = Request(
        "attack", model.label, _ALGORITHM, plan.settings, inputs, config.seed, fingerprint, code
    )

    def compute(scratch: Scratch) -> Result:
        from advkey.audit.execution import Audit

        size = context.batch_size
        audit = Audit(model, dataset, plan, key, config.seed, workspace, scratch, code, size)
        return audit.run(placement)

    return produce_resumably(
        workspace, config.keyed(request), compute, context.output, context.force
    ).path


attack = as_function(run_attack, "key", *SPREAD, "batch_size", "data", "trust_code", *STORED)


def _plan(config: AttackConfig, model: ModelFile) -> Plan:
    access, quick = model.access, config.quick
    if config.oblivious and not (config.attack and access.has_detector):
        raise AdvkeyError(
            "--oblivious aims a named --attack at the network behind squeezing, nic or gat."
        )
    is_noisy = access.is_random or access.votes
    if config.eot and not is_noisy:
        raise AdvkeyError("--eot is for a model that answers at random, and this one does not.")
    steps = config.steps(model.default_eps, access, model.default_norm)
    values = assign(config.set, (step.attack for step in steps))
    settings = AttackSettings(
        [(s.attack, s.knows, s.threat.norm, s.threat.json_eps) for s in steps],
        audit=not config.attack,
        quick=quick,
        samples=min(config.samples or (200 if quick else 1000), model.data.counts.test),
        queries=config.queries,
        members=model.member_count(config.members),
        oblivious=config.oblivious,
        parameters={name: own for name, own in values.items() if own} or None,
        eot=(config.eot or (QUICK_EOT if quick else FULL_EOT)) if is_noisy else None,
    )
    return Plan(steps, settings, access)
