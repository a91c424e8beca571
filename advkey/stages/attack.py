"""attack: make adversarial images, by default with the whole audit."""

from collections.abc import Sequence
from pathlib import Path

from advkey.attacks.plan import FULL_QUERIES, Plan, choose_steps
from advkey.defenses.card import ModelCard
from advkey.errors import AdvkeyError
from advkey.jobs.placement import Placement
from advkey.store.artifact import StrPath
from advkey.store.keyfile import KeyLike, key_file_for_jobs
from advkey.store.scratch import Scratch, produce_resumably
from advkey.store.workspace import Request, Result, Workspace

_ALGORITHM = 3


def attack(
    model: StrPath,
    *,
    attack: Sequence[str] | str | None = None,
    knows: Sequence[str] | str | None = None,
    norm: str | None = None,
    eps: str | float | None = None,
    samples: int | None = None,
    queries: int = FULL_QUERIES,
    members: int | None = None,
    quick: bool = False,
    oblivious: bool = False,
    seed: int = 0,
    key: KeyLike = None,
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
    """Attack `samples` test images (1,000, or 200 if `quick`), and return the attack's path."""
    workspace = Workspace.at(artifacts)
    placement = Placement.parse(device, slurm, partition, time, gpus)
    card = ModelCard.open(model, trust_code)
    for name, value in (("samples", samples), ("queries", queries)):
        if value is not None and value < 1:
            raise AdvkeyError(f"--{name} must be at least 1.")
    if oblivious and not (attack and card.design.guard):
        raise AdvkeyError(
            "--oblivious aims a named --attack at the network behind squeezing, nic or gat."
        )
    keyless = not card.design.has_transform
    steps = choose_steps(attack, knows, norm, eps, card.default_eps, quick, keyless)
    samples = min(samples or (200 if quick else 1000), card.data.counts["test"])
    plan = Plan(steps, not attack, quick, samples, queries, oblivious)
    count = card.member_count(members)
    if plan.needs_victim or key is not None:
        card.subkeys(key)  # a wrong key is refused even if the result is cached
    if slurm:
        key = key_file_for_jobs(key) if plan.needs_victim and card.design.has_transform else None
    dataset = workspace.dataset_of(card.artifact, data)
    request = Request(
        "attack",
        card.label,
        _ALGORITHM,
        {
            "steps": [[s.attack, s.knows, s.budget.norm, s.budget.json_eps] for s in steps],
            "audit": plan.is_audit,
            "quick": quick,
            "oblivious": oblivious,
            "samples": samples,
            "queries": queries,
            "members": count,
        },
        [card.artifact, dataset],
        seed,
        card.artifact.manifest.key_fingerprint,
        card.code_digests,
    )

    def compute(scratch: Scratch) -> Result:
        from advkey.stages.attacking import Assault

        code = card.code_digests
        assault = Assault(card, dataset, plan, count, key, seed, workspace, scratch, code)
        return assault.run(placement)

    return produce_resumably(workspace, request, compute, output, force).path
