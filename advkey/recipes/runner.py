"""A recipe gives each stage's options, and lists models that override some of them."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from advkey.attacks.plan import choose_steps
from advkey.errors import AdvkeyError, require_known
from advkey.plugins import require_trust
from advkey.search.budget import NORMS
from advkey.stages.attack import attack
from advkey.stages.encode import encode_dataset
from advkey.stages.evaluate import evaluate
from advkey.stages.keygen import keygen
from advkey.stages.train import train
from advkey.store.artifact import StrPath
from advkey.store.keyfile import key_path

_STAGES: dict[str, Callable[..., Path]] = {
    "encode": encode_dataset,
    "train": train,
    "attack": attack,
}
# A recipe may come from a stranger, so it chooses neither where files go nor what code is trusted.
_NOT_IN_RECIPES = {
    "return",
    "encoded",
    "model",
    "key",
    "device",
    "output",
    "artifacts",
    "force",
    "trust_code",
}

Options = dict[str, dict[str, Any]]


def run_recipe(
    recipe: StrPath,
    *,
    key: StrPath | None = None,
    device: str | None = None,
    trust_code: bool = False,
    artifacts: StrPath | None = None,
    force: bool = False,
) -> list[Path]:
    """Run what is not cached, and return each model's evaluation."""
    models = _read(recipe)
    for options in models:
        named = [
            *options["encode"].get("transform", "").split(","),
            options["train"].get("arch", ""),
        ]
        require_trust(named, trust_code)
        attacks, levels, norm, eps = map(options["attack"].get, ("attack", "knows", "norm", "eps"))
        choose_steps(attacks, levels, norm, eps, dict.fromkeys(NORMS, 1), quick=False)  # a dry run
    if key_path(key) is not None:
        keygen(key=key)
    stored: dict[str, Any] = {"artifacts": artifacts, "force": force}
    computed: dict[str, Any] = {"device": device, "trust_code": trust_code, **stored}
    evaluations = []
    for options in models:
        encoded = encode_dataset(**options["encode"], key=key, **stored)
        model = train(encoded, **options["train"], **computed)
        attacked = attack(model, **options["attack"], key=key, **computed)
        evaluations.append(evaluate(model, attacked, key=key, **computed))
    return evaluations


def _read(recipe: StrPath) -> list[Options]:
    built_in = {path.stem: path for path in Path(__file__).parent.glob("*.toml")}
    path = Path(recipe)
    if path.suffix.lower() != ".toml":
        path = built_in[require_known("recipe", str(recipe), built_in)]
    try:
        shared = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise AdvkeyError(f"{path} is not TOML in UTF-8: {error}.") from error
    models = shared.pop("models", [{}])
    if not (isinstance(models, list) and models):
        raise AdvkeyError(f"{path}: begin each model with [[models]].")
    for table in (shared, *models):
        _check(table, path)
    merged = [
        {stage: shared.get(stage, {}) | model.get(stage, {}) for stage in _STAGES}
        for model in models
    ]
    if not all("source" in options["encode"] for options in merged):
        raise AdvkeyError(f'{path} names no images. Add source = "…" under [encode].')
    return merged


def _check(table: Any, path: Path) -> None:
    """Find a wrong name or type before hours of work, not after."""
    if not isinstance(table, dict) or not all(isinstance(part, dict) for part in table.values()):
        raise AdvkeyError(f"{path}: settings belong under [encode], [train] or [attack].")
    for stage, options in table.items():
        function = _STAGES[require_known("stage", stage, _STAGES)]
        types = {n: t for n, t in get_type_hints(function).items() if n not in _NOT_IN_RECIPES}
        for name, value in options.items():
            wanted = types[require_known(f"{stage} setting", name, types)]
            kinds = tuple(get_origin(kind) or kind for kind in get_args(wanted) or [wanted])
            if not isinstance(
                float(value) if float in kinds and type(value) is int else value, kinds
            ):
                raise AdvkeyError(f"{path}: {value!r} is the wrong type for {stage}.{name}.")
