"""certify: prove upper bounds on a model's error, at each level of the attacker's knowledge."""

from dataclasses import dataclass
from pathlib import Path

from advkey.errors import AdvkeyError, require_known
from advkey.manifests.dataset import dataset_of
from advkey.manifests.model import ModelFile, TrainedFile
from advkey.manifests.records import ProofSettings
from advkey.stages.options import SPREAD, STORED, Config, Context, argument, as_function, resolved
from advkey.store.artifact import StrPath
from advkey.store.workspace import Request, Result
from advkey.threat import FULL_QUERIES, NORMS, ThreatModel

_ALGORITHM = 1
_MOST_TRIES = 1e30
_MOST_TRIALS = 10**7


@dataclass(frozen=True, kw_only=True)
class CertifyConfig(Config):
    model: StrPath = argument("The path that `train` printed, for a smoothed model.")
    norm: str = resolved("l2", "l2, or linf or l0 by the L2 ball around them.")
    eps: str | float | None = resolved(None, "The budget, as for `attack`. Default in L2: 2.5 σ.")
    samples: int = resolved(1000, "Test images: the same that `attack` takes.", least=1)
    queries: int = resolved(
        FULL_QUERIES, "Images near each one that are tried in the key's life.", least=0
    )
    work: float = resolved(1e12, "Images that an attacker with the key can try offline.", least=1)
    trials: int = resolved(
        10_000, "Votes counted on each image. More give a tighter bound.", least=1
    )
    seed: int = resolved(0, "Fixes the noise behind those votes.")


def run_certify(config: CertifyConfig, context: Context) -> Path:
    """Prove how often, at most, any attacker gets a wrong answer accepted."""
    workspace, placement = context.workspace, context.placement
    model = ModelFile.open_trusted(config.model, context.trust_code)
    if not (isinstance(model, TrainedFile) and model.access.votes):
        raise AdvkeyError(
            f"advkey has no proof for {model.path}. Train one with --defense smoothed, or measure "
            "this one with `advkey attack`."
        )
    norm = require_known("norm", config.norm, NORMS)
    budget = ThreatModel.parse(norm, model.default_eps[norm] if config.eps is None else config.eps)
    if not budget.is_bounded:
        raise AdvkeyError("Nothing can be proved without a limit on --eps.")
    if not (config.work <= _MOST_TRIES > config.queries and config.trials <= _MOST_TRIALS):
        raise AdvkeyError(f"--queries and --work are at most 1e30, and --trials {_MOST_TRIALS:,}.")
    samples = min(config.samples, model.data.counts.test)
    settings = ProofSettings(
        norm, budget.eps, samples, config.queries, int(config.work), config.trials
    )
    subkeys, fingerprint = model.subkeys(context.key), model.fingerprint(context.key)
    dataset = dataset_of(model, workspace, context.data)
    inputs, name = [model, dataset], f"{model.label}-proof"
    request = Request(
        "evaluation",
        name,
        _ALGORITHM,
        settings,
        inputs,
        config.seed,
        fingerprint,
        model.code_digests,
    )

    def compute() -> Result:
        from advkey.audit.certification import Certification
        from advkey.audit.evaluation import Judging

        proven = Certification(model, dataset, settings, config.seed, workspace, _ALGORITHM).prove(
            placement, context.force
        )
        judging = Judging(model, dataset, subkeys, fingerprint, placement.home)
        judging.add_proof(*proven)
        return judging.result()

    return workspace.produce(config.keyed(request), compute, context.output, context.force).path


certify = as_function(run_certify, "key", *SPREAD, "data", "trust_code", *STORED)
