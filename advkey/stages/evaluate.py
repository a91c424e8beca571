"""evaluate: judge clean, harmlessly changed and adversarial images, a row each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from advkey.errors import AdvkeyError, require_known
from advkey.manifests.dataset import dataset_of
from advkey.manifests.model import ModelFile
from advkey.manifests.records import EvaluationSettings
from advkey.manifests.results import AttackFile
from advkey.stages.options import STORED, Config, Context, argument, as_function, resolved
from advkey.store.artifact import StrPath, file_digest
from advkey.store.workspace import Request, Result
from advkey.threat import LEVELS, NORMS, ThreatModel

_ALGORITHM = 3
_ARRAYS = (".npz", ".npy")


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(Config):
    model: StrPath = argument("The path that `train` or `import-model` printed.")
    attacks: Sequence[StrPath] = argument(
        "Paths that `attack` printed, or an .npz, .npy or PNG folder made elsewhere.", ()
    )
    members: int | None = resolved(None, "Use only the first k members.")
    knows: str | None = resolved(None, "What the maker of outside images knew. Default: key.")
    norm: str | None = resolved(
        None, "The norm of outside images: linf, l2 or l0. Default: as for `attack`."
    )
    eps: str | float | None = resolved(
        None, "The budget of outside images. Default: as for `attack`."
    )


def run_evaluate(config: EvaluateConfig, context: Context) -> Path:
    """Judge a model on clean, harmlessly changed and adversarial images."""
    workspace, model = context.workspace, ModelFile.open_trusted(config.model, context.trust_code)
    paths = list(dict.fromkeys(map(Path, config.attacks)))
    foreign = [p for p in paths if p.name and (p.is_dir() or p.suffix.lower() in _ARRAYS)]
    ours = [_open_attack(path, model) for path in paths if path not in foreign]
    if not foreign and (config.knows, config.norm, config.eps) != (None, None, None):
        raise AdvkeyError(
            "--knows, --norm and --eps describe images made elsewhere; none is given."
        )
    knows = require_known("level", config.knows or model.access.levels[-1], LEVELS)
    norm = require_known("norm", config.norm or model.default_norm, NORMS)
    eps = model.default_eps[norm] if config.eps is None else config.eps
    threat = replace(ThreatModel.parse(norm, eps), knows=knows)

    count = model.member_count(
        _attacked_members(ours, model) if config.members is None else config.members
    )
    subkeys = model.subkeys(context.key)[:count]
    dataset = dataset_of(model, workspace, context.data)
    request = Request(
        "evaluation",
        model.label,
        _ALGORITHM,
        EvaluationSettings(count, knows, norm, threat.json_eps)
        if foreign
        else EvaluationSettings(count),
        [model, dataset, *ours],
        model.manifest.seed,
        model.fingerprint(context.key),
        [model.code_digests, [_digests(path) for path in foreign]],
    )

    def compute() -> Result:
        from advkey.audit.evaluation import Judging

        judging = Judging(model, dataset, subkeys, request.key_fingerprint, context.device)
        judging.add_unattacked()
        for attack in ours:
            judging.add_attack(attack)
        for path in foreign:
            judging.add_foreign(path, threat)
        return judging.result()

    return workspace.produce(config.keyed(request), compute, context.output, context.force).path


evaluate = as_function(run_evaluate, "key", "device", "data", "trust_code", *STORED)


def _open_attack(path: Path, model: ModelFile) -> AttackFile:
    """Only an attack that knew nothing of its victim says anything about another model."""
    attack = AttackFile.open(path)
    knew_nothing = all(run.knows == "nothing" for run in attack.details.runs)
    same_data = attack.input_digest("dataset") == model.input_digest("dataset")
    if attack.input_digest("model") != model.digest and not (knew_nothing and same_data):
        raise AdvkeyError(
            f"{path} was made against another model, so it would understate the error of "
            f"{model.path}. Run `advkey attack` on that model."
        )
    return attack


def _attacked_members(attacks: Sequence[AttackFile], model: ModelFile) -> int | None:
    counts = {
        attack.settings.members
        for attack in attacks
        if attack.input_digest("model") == model.digest
    }
    if len(counts) > 1:
        raise AdvkeyError("These attacks used different --members. Evaluate them one at a time.")
    return counts.pop() if counts else None


def _digests(path: Path) -> list[tuple[str, str]]:
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return [(f"{path.name}/{file.name}", file_digest(file)) for file in files]
