"""Names for models, each as short as will tell it from the others in a report."""

from collections.abc import Iterable, Sequence
from typing import Any

from advkey.manifests.records import EvaluationDetails, FlatSettings
from advkey.threat import spell_eps


def names(models: Sequence[EvaluationDetails], members: bool = True) -> list[str]:
    """A different name for each of these models, which must not be repeats of one another."""
    found = [_describe(model, members) for model in models]
    for facts in ([model.dataset for model in models], [model.network for model in models]):
        for alike in _clashes(found):
            if len({facts[at] for at in alike}) > 1:
                for at in alike:
                    found[at] += f" {facts[at]}"
    for alike in _clashes(found):
        recorded = {at: settings for at in alike if (settings := models[at].settings)}
        for at, words in zip(recorded, _differences([*recorded.values()]), strict=True):
            found[at] += words
        for at in set(alike) - set(recorded):
            found[at] += f" {models[at].model}"
    for alike in _clashes(found):  # as when only a user's code has changed
        for at in alike:
            found[at] += f" {models[at].model}"
    return found


def _describe(model: EvaluationDetails, members: bool) -> str:
    count = f" ×{model.members}" if members and model.members > 1 else ""
    name = f"{model.name or model.defense}{count}{' unkeyed' if model.unkeyed else ''}"
    return f"{name} ({', '.join(model.departures)})" if model.departures else name


def _differences(settings: Sequence[FlatSettings]) -> list[str]:
    """Each setting that tells apart two models that no earlier one does."""
    told = [""] * len(settings)
    for field in dict.fromkeys(field for own in settings for field in own):
        words = [_phrase(field, own.get(field)) for own in settings]
        if len(set(zip(told, words, strict=True))) > len(set(told)):
            told = [before + after for before, after in zip(told, words, strict=True)]
    return told


def _phrase(field: str, value: Any) -> str:
    if value is None:
        return ""
    if field.endswith("eps") and value:
        value = spell_eps("linf", value)
    parts = value if isinstance(value, list) else [value]
    shown = "+".join(f"{part:.4g}" if isinstance(part, float) else str(part) for part in parts)
    return f", {field.replace('_', ' ')} {shown}"


def _clashes(found: Iterable[str]) -> list[list[int]]:
    places: dict[str, list[int]] = {}
    for at, name in enumerate(found):
        places.setdefault(name, []).append(at)
    return [alike for alike in places.values() if len(alike) > 1]
