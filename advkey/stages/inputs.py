"""The checks on a stranger's artifact that need more than the store knows."""

from typing import Any

from advkey.attacks.levels import LEVELS
from advkey.defenses.card import ModelCard
from advkey.schema import require, require_type
from advkey.search.budget import NORMS
from advkey.store.artifact import Artifact, StrPath
from advkey.store.kinds import require_array, require_within
from advkey.store.manifest import vetting
from advkey.training.schedules import Schedule


def open_with_runs(path: StrPath, kind: str) -> Artifact:
    """Open an attack or an evaluation."""
    artifact = Artifact.open(path, kind)
    with vetting(artifact.path):
        for run in artifact.details["runs"]:
            require(run["knows"] in LEVELS and run["norm"] in NORMS, "a level or norm is unknown")
    return artifact


def attack_columns(attack: Artifact, card: ModelCard) -> dict[str, Any]:
    """An attack's tensors, if its images could have come from this model's test split."""
    with vetting(attack.path):
        require_array(attack.layout(), "images", "uint8", None, *card.data.shape)
        columns = attack.tensors()
        indices = {name: columns[name].numpy() for name in ("sample", "target")}
        require_within(indices, "sample", 0, card.data.counts["test"])
        require_within(indices, "target", -1, len(card.data.classes))
    return columns


def schedule_of(card: ModelCard) -> Schedule:
    # These need torch, which a cache hit must not import.
    from advkey.training.augmentation import AUGMENTATIONS
    from advkey.training.objectives import OBJECTIVES

    with vetting(card.artifact.path):
        fields = card.schedule
        fields.pop("sharpen", None)  # up to format 2, logits could be scaled after training
        require_type(fields, Schedule, "schedule", closed=True)
        schedule = Schedule(**fields)
        require(schedule.epochs and schedule.batch_size, "its schedule trains on nothing")
        require(schedule.augmentation in AUGMENTATIONS, "its augmentation is unknown")
        require(schedule.objective in OBJECTIVES, "its objective is unknown")
    return schedule
