"""attack: make adversarial images, by default with the whole audit."""

from collections.abc import Sequence
from pathlib import Path

from advkey.attacks.plan import FULL_QUERIES, Plan, choose_steps
from advkey.defenses.card import ModelCard
from advkey.errors import AdvkeyError
from advkey.store.artifact import StrPath
from advkey.store.keyfile import KeyLike
from advkey.store.workspace import Request, Result, Workspace

_ALGORITHM = 1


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
    seed: int = 0,
    key: KeyLike = None,
    device: str | None = None,
    data: StrPath | None = None,
    trust_code: bool = False,
    output: StrPath | None = None,
    artifacts: StrPath | Workspace | None = None,
    force: bool = False,
) -> Path:
    """Attack `samples` test images (1,000, or 200 if `quick`), and return the attack's path."""
    workspace = Workspace.at(artifacts)
    card = ModelCard.open(model, trust_code)
    for name, value in (("samples", samples), ("queries", queries)):
        if value is not None and value < 1:
            raise AdvkeyError(f"--{name} must be at least 1.")
    steps = choose_steps(attack, knows, norm, eps, card.data.profile.eps, quick)
    samples = min(samples or (200 if quick else 1000), card.data.counts["test"])
    plan = Plan(steps, not attack, quick, samples, queries)
    count = card.member_count(members)
    subkeys = card.subkeys(key)[:count] if plan.needs_victim or key is not None else None
    dataset = workspace.dataset_of(card.artifact, data)
    request = Request(
        "attack",
        card.label,
        _ALGORITHM,
        {
            "steps": [[s.attack, s.knows, s.budget.norm, s.budget.json_eps] for s in steps],
            "audit": plan.is_audit,
            "quick": quick,
            "samples": samples,
            "queries": queries,
            "members": count,
        },
        [card.artifact, dataset],
        seed,
        card.artifact.manifest.key_fingerprint,
        card.code_digests,
    )

    def compute() -> Result:
        from advkey.stages.attacking import Attacker

        return Attacker(card, dataset, plan, count, subkeys, seed, workspace, device).run()

    return workspace.produce(request, compute, output, force).path
