"""Reasons to distrust the white-box figure, looked for on the probe images."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from advkey.attacks.audit import Bench, Rows
from advkey.attacks.plan import Step
from advkey.search.budget import Budget
from advkey.search.goal import gradients

Finding = dict[str, Any]

# Searches are random, so two runs may differ by an image or two with nothing amiss.
_SLACK = 0.02
_MOST_FLAT = 0.05


def finding(check: str, passed: bool, detail: str, budget: Budget, levels: list[str]) -> Finding:
    """`levels` are those whose figures a failure makes unreliable."""
    where = {"norm": budget.norm, "eps": budget.json_eps, "knows": levels}
    return {"check": check, "passed": passed, "detail": detail, **where}


def self_checks(bench: Bench, results: list[list[Rows]]) -> list[Finding]:
    white_box = [step for step in bench.plan.steps if step.knows == "key" and not step.is_costly]
    if not white_box:
        return []
    budget, size = white_box[0].budget, len(bench.probe)
    slack, already_wrong = int(_SLACK * size), bench.misclassified()[:size]
    fallen = {
        step: already_wrong | bench.fallen(found)[:size]
        for step, found in zip(bench.plan.steps, results, strict=True)
    }
    ours = _count(*(fallen[step] for step in white_box))

    def fallen_at(other: Budget) -> int:
        down = already_wrong.clone()
        for step in (replace(step, budget=other) for step in white_box):
            down |= bench.fallen(bench.run(step, bench.probe[~down]))[:size]
        return _count(down)

    unbounded = fallen_at(Budget(budget.norm, math.inf))
    half, double = fallen_at(budget.scaled(0.5)), fallen_at(budget.scaled(2))
    flat = _flat_gradients(bench, white_box[0])
    verdicts = {
        "unbounded": (
            unbounded >= size - slack,
            f"With no limit on ε, the white-box attacks won on {unbounded} of {size} images.",
        ),
        "monotone": (
            half <= ours + slack and ours <= double + slack,
            f"At ε/2, ε and 2ε they won on {half}, {ours} and {double} of {size} images.",
        ),
        "gradients": (
            flat <= _MOST_FLAT * size,
            f"A member's gradient vanished on {flat} of {size} images.",
        ),
    }
    if rivals := {step: _count(down) for step, down in fallen.items() if step not in white_box}:
        rival = max(rivals, key=rivals.__getitem__)
        verdicts["white-box"] = (
            rivals[rival] <= ours + slack // 2,
            f"They won on {ours} of {size} images; the best other attack, {rival.attack} at "
            f"{rival.knows}, on {rivals[rival]}.",
        )
    return [finding(check, *verdict, budget, ["key"]) for check, verdict in verdicts.items()]


def _count(*fallen: Tensor) -> int:
    return int(torch.stack(fallen).any(0).sum())


def _flat_gradients(bench: Bench, step: Step) -> int:
    """On how many probe images some member gives the search nothing to follow."""
    images = bench.images[bench.probe].to(bench.device)
    victim, count = bench.knowledge(step.knows, images).proxy(), 0
    for batch in images.split(victim.batch_size(images)):
        flat = torch.zeros(len(batch), dtype=torch.bool, device=bench.device)
        for scorer in victim.scorers:
            encoding = scorer.encode(batch).requires_grad_()
            (gradient,) = gradients(scorer.from_encoding(encoding).var(1), [encoding])
            flat |= gradient.flatten(1).abs().amax(1) < 1e-12
        count += int(flat.sum())
    return count
