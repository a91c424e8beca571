"""What files of earlier formats left unsaid. Their digests still cover what was stored.

A field that was added with a default that suits old files needs nothing here.
"""

from dataclasses import replace

from advkey.defenses.design import Design
from advkey.defenses.schedule import Schedule
from advkey.manifests.records import EvaluationDetails


def upgraded_design(design: Design, format: int) -> Design:
    """Before format 3, how a defense trained followed from its other fields."""
    if format >= 3:
        return design
    if design.adversarial_eps:
        return replace(design, training="hardened")
    if design.noise_class:
        return replace(design, training="noise-class")
    return replace(design, training="pseudorandom") if design.code else design


def upgraded_schedule(schedule: Schedule, format: int) -> Schedule:
    """Format 1 gave adversarial training only its budget."""
    if format < 2 and schedule.adversarial_eps:
        return schedule.adversarial(schedule.adversarial_eps)
    return schedule


def upgraded_evaluation(details: EvaluationDetails, format: int) -> EvaluationDetails:
    """Before format 3, a pseudorandom model's departures from Zhu's were not named."""
    if format >= 3 or details.defense != "pseudorandom":
        return details
    if (settings := details.settings) is not None:
        is_undone = settings.get("decoder") == "fitted" and settings.get("transform") == "injection"
        sharpened = ["sharpened"] * bool(settings.get("sharpen"))
    else:  # format 1 recorded only the network, and its own were for its sharpening schedule
        is_undone = details.network == "fast-residual" and not details.unkeyed
        sharpened = ["sharpened" if details.network.startswith("fast-") else "perhaps sharpened"]
    return replace(details, departures=["table undone"] * is_undone + sharpened)
