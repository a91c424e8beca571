"""evaluate: judge clean, harmlessly changed and adversarial images, a row each."""

from collections.abc import Sequence
from pathlib import Path

from advkey.attacks.levels import LEVELS
from advkey.defenses.card import ModelCard
from advkey.errors import AdvkeyError, require_known
from advkey.search.budget import NORMS, Budget
from advkey.stages.inputs import open_with_runs
from advkey.store.artifact import Artifact, StrPath, file_digest
from advkey.store.keyfile import KeyLike
from advkey.store.workspace import Request, Result, Workspace

_ALGORITHM = 3
_ARRAYS = (".npz", ".npy")


def evaluate(
    model: StrPath,
    *attacks: StrPath,
    members: int | None = None,
    knows: str | None = None,
    norm: str | None = None,
    eps: str | float | None = None,
    key: KeyLike = None,
    device: str | None = None,
    data: StrPath | None = None,
    trust_code: bool = False,
    output: StrPath | None = None,
    artifacts: StrPath | Workspace | None = None,
    force: bool = False,
) -> Path:
    """Return the evaluation's path. `knows`, `norm` and `eps` describe images made elsewhere."""
    workspace = Workspace.at(artifacts)
    card = ModelCard.open(model, trust_code)
    paths = list(dict.fromkeys(map(Path, attacks)))
    foreign = [p for p in paths if p.name and (p.is_dir() or p.suffix.lower() in _ARRAYS)]
    ours = [_open_attack(path, card) for path in paths if path not in foreign]
    if not foreign and (knows, norm, eps) != (None, None, None):
        raise AdvkeyError(
            "--knows, --norm and --eps describe images made elsewhere; none is given."
        )
    knows = require_known("level", knows or LEVELS[-1], LEVELS)
    norm = require_known("norm", norm or NORMS[0], NORMS)
    budget = Budget.parse(norm, card.default_eps[norm] if eps is None else eps)

    count = card.member_count(_attacked_members(ours, card) if members is None else members)
    subkeys = card.subkeys(key)[:count]
    dataset = workspace.dataset_of(card.artifact, data)
    described = {"knows": knows, "norm": norm, "eps": budget.json_eps} if foreign else {}
    request = Request(
        "evaluation",
        card.label,
        _ALGORITHM,
        {"members": count, **described},
        [card.artifact, dataset, *ours],
        card.artifact.manifest.seed,
        card.artifact.manifest.key_fingerprint,
        [card.code_digests, [_digests(path) for path in foreign]],
    )

    def compute() -> Result:
        from advkey.stages.judging import Judging

        judging = Judging(card, dataset, subkeys, device)
        for artifact in ours:
            judging.add_attack(artifact)
        for path in foreign:
            judging.add_foreign(path, knows, budget)
        return judging.result()

    return workspace.produce(request, compute, output, force).path


def _open_attack(path: Path, card: ModelCard) -> Artifact:
    """Only an attack that knew nothing of its victim says anything about another model."""
    attack = open_with_runs(path, "attack")
    knew_nothing = all(run["knows"] == "nothing" for run in attack.details["runs"])
    same_data = attack.input_digest("dataset") == card.artifact.input_digest("dataset")
    if attack.input_digest("model") != card.artifact.digest and not (knew_nothing and same_data):
        raise AdvkeyError(
            f"{path} was made against another model, so it would understate the error of "
            f"{card.artifact.path}. Run `advkey attack` on that model."
        )
    return attack


def _attacked_members(attacks: Sequence[Artifact], card: ModelCard) -> int | None:
    counts = {
        attack.settings["members"]
        for attack in attacks
        if attack.input_digest("model") == card.artifact.digest
    }
    if len(counts) > 1:
        raise AdvkeyError("These attacks used different --members. Evaluate them one at a time.")
    return counts.pop() if counts else None


def _digests(path: Path) -> list[tuple[str, str]]:
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return [(f"{path.name}/{file.name}", file_digest(file)) for file in files]
