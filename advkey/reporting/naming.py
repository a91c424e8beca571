"""Names for models, each as short as will tell it from the others in a report."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from advkey.search.budget import spell_eps

Facts = Mapping[str, Any]

TRAINED_MEMBERS = "trained_members"
# What a user chooses comes before what follows from it, such as the learning rate from the epochs.
_CHOSEN = ("steps", "epochs", "adversarial_eps")


def flat_settings(settings: Facts) -> dict[str, Any]:
    """A model file's settings as plain values, the most telling first. None of them is secret."""
    rest = {name: value for name, value in settings.items() if name != "context"}
    design, schedule = dict(rest.pop("design")), rest.pop("schedule")
    specs = {"rule": [design.pop("rule")], "transform": design.pop("transforms")}
    code, members = design.pop("code") or {}, design.pop("members")
    specs |= {part: [spec] for part, spec in design.items() if isinstance(spec, dict)}
    flat: dict[str, Any] = {}
    for part, each in specs.items():
        for field in dict.fromkeys(field for spec in each for field in spec):
            values = [spec[field] for spec in each if field in spec]
            name = part if field == "name" else f"{part}_{field}" if field in flat else field
            flat[name] = values[0] if all(value == values[0] for value in values) else values
    flat |= {f"code_{field}": value for field, value in code.items()}
    flat |= {name: v for name, v in design.items() if name not in (*specs, "defense", "unkeyed")}
    flat |= rest | {"init": rest["init"] and rest["init"][:8]}
    flat |= {name: schedule.get(name) for name in _CHOSEN} | schedule
    return flat | {TRAINED_MEMBERS: members}


def describe(model: Facts, members: bool = True) -> str:
    count = f" ×{model['members']}" if members and model["members"] > 1 else ""
    name = f"{model['defense']}{count}{' unkeyed' if model['unkeyed'] else ''}"
    return f"{name} ({', '.join(found)})" if (found := _departures(model)) else name


def _departures(model: Facts) -> list[str]:
    """How a pseudorandom classifier differs from Zhu's, in what an attacker meets."""
    if (settings := model["settings"]) is not None:
        is_undone = settings.get("decoder") == "fitted" and settings.get("transform") == "injection"
        return ["table undone"] * is_undone + ["sharpened"] * bool(settings.get("sharpen"))
    if model["defense"] != "pseudorandom":
        return []
    # Format 1 recorded only the network. Its own networks were for its sharpening schedule.
    is_undone = model["network"] == "fast-residual" and not model["unkeyed"]
    is_sure = model["network"].startswith("fast-")
    return ["table undone"] * is_undone + ["sharpened" if is_sure else "perhaps sharpened"]


def names(models: Sequence[Facts], members: bool = True) -> list[str]:
    """A different name for each of these models, which must not be repeats of one another."""
    found = [describe(model, members) for model in models]
    for field in ("dataset", "network"):
        for alike in _clashes(found):
            if len({models[at][field] for at in alike}) > 1:
                for at in alike:
                    found[at] += f" {models[at][field]}"
    for alike in _clashes(found):
        recorded = [at for at in alike if models[at]["settings"]]
        told = _differences([models[at]["settings"] for at in recorded])
        for at, words in zip(recorded, told, strict=True):
            found[at] += words
        for at in set(alike) - set(recorded):
            found[at] += f" {models[at]['model']}"
    for alike in _clashes(found):  # as when only a user's code has changed
        for at in alike:
            found[at] += f" {models[at]['model']}"
    return found


def _differences(settings: Sequence[Facts]) -> list[str]:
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
