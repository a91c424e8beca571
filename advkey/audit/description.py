"""What an evaluation says of its model, by which a report names it and finds its repeats."""

from functools import partial
from typing import Any, cast

from advkey.audit.suite import JUDGED_DRAWS
from advkey.manifests.dataset import DatasetFile
from advkey.manifests.model import ImportedFile, ModelFile, TrainedFile
from advkey.manifests.records import EvaluationDetails, FlatSettings
from advkey.manifests.results import TRAINED_MEMBERS
from advkey.schema import to_json
from advkey.store.manifest import digest_of
from advkey.threat import LEVELS

# What a user chooses comes before what follows from it, such as the learning rate from the epochs.
_CHOSEN = ("steps", "epochs", "adversarial_eps")


def describe_model(
    file: ModelFile, dataset: DatasetFile, members: int, lowest_margin: float
) -> EvaluationDetails:
    """With no runs yet."""
    absent = [level for level in LEVELS if level not in file.access.levels]
    known = partial(
        EvaluationDetails,
        runs=[],
        findings=[],
        model=file.digest[:8],
        dataset=file.data.name,
        dataset_digest=dataset.digest,
        classes=file.data.classes,
        members=members,
        seed=file.manifest.seed,
        key_fingerprint=file.manifest.key_fingerprint,
        lowest_margin=lowest_margin,
        keyless=not file.access.is_keyed,
        seen=file.data.seen,
        absent_levels=absent or None,
        draws=JUDGED_DRAWS if file.access.is_random else 1,
    )
    if isinstance(file, ImportedFile):
        own = file.settings
        return known(
            defense="imported",
            name=own.name,
            unkeyed=False,
            network=own.spec,
            settings={"threshold": file.details.threshold, "mean": [*own.mean], "std": [*own.std]},
            setup=file.digest,
            family=file.digest,
        )
    assert isinstance(file, TrainedFile)
    # As stored, so that a field added to designs later does not change an old model's digests.
    stored, design = cast(dict[str, Any], file.manifest.settings), file.design
    shared = {name: value for name, value in stored.items() if name not in ("design", "context")}
    twin = {k: v for k, v in to_json(design.twin()).items() if k in stored["design"]}
    is_undone = file.schedule.decoder == "fitted" and design.has_transform
    return known(
        defense=design.defense,
        name=file.settings.name,
        departures=["table undone"] * is_undone + ["sharpened"] * file.schedule.sharpen or None,
        unkeyed=design.unkeyed,
        network=file.schedule.arch,
        settings=flat_settings(file),
        setup=digest_of([dataset.digest, shared, stored["design"], file.code_digests]),
        family=digest_of(
            [
                dataset.digest,
                {k: v for k, v in shared.items() if k != "name"},
                twin | {"unkeyed": True},
            ]
        ),
    )


def flat_settings(file: TrainedFile) -> FlatSettings:
    """As plain values, the most telling first. None of them is secret."""
    settings, design, schedule = file.settings, file.design, to_json(file.schedule)
    specs = {"rule": [design.rule], "transform": design.transforms}
    flat: FlatSettings = {}
    for part, each in (specs | ({"guard": [design.guard]} if design.guard else {})).items():
        for field in dict.fromkeys(field for spec in each for field in spec):
            values = [spec[field] for spec in each if field in spec]
            name = part if field == "name" else f"{part}_{field}" if field in flat else field
            flat[name] = values[0] if all(value == values[0] for value in values) else values
    flat |= {f"code_{field}": value for field, value in (design.code or {}).items()}
    flat.setdefault("guard", None)
    if design.sigma:
        flat |= {"sigma": design.sigma, "quorum": int(file.details.thresholds[0])}
    flat |= {"noise_class": design.noise_class, "adversarial_eps": design.adversarial_eps}
    flat |= {"reject_rate": settings.reject_rate, "init": settings.init and settings.init[:8]}
    flat |= {
        "accuracy": settings.accuracy,
        **{name: schedule[name] for name in _CHOSEN},
        **schedule,
    }
    return flat | {TRAINED_MEMBERS: design.members}
