"""Reasons to distrust the white-box figure, looked for on the probe images."""

import math
from dataclasses import replace

import torch

from advkey.attacks.objective import gradients, untargeted
from advkey.audit.runner import Results, Runner
from advkey.console import in_turn
from advkey.manifests.records import Finding
from advkey.threat import ThreatModel

# Searches are random, so two runs may differ by an image or two with nothing amiss.
_SLACK = 0.02
_MOST_FLAT = 0.05


def self_checks(runner: Runner, results: Results) -> list[Finding]:
    """`results` are those of one budget's cascade."""
    white_box = [step for step in results if step.is_white_box]
    if not white_box:
        return []
    threat, size = white_box[0].threat, len(runner.probe)
    slack, already_wrong = int(_SLACK * size), runner.misclassified()[:size]
    ours = runner.wins_on_probe(results, white_box)

    def broken_at(other: ThreatModel) -> int:
        down = already_wrong.clone()
        for step in in_turn([replace(step, threat=other) for step in white_box]):
            down |= runner.broken(runner.run(step, runner.probe[~down]))[:size]
        return int(down.sum())

    others = replace(threat, eps=math.inf), threat.scaled(0.5), threat.scaled(2)
    unbounded, half, double = (broken_at(other) for other in in_turn(others))
    flat = _flat_gradients(runner, threat)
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
    if rival := runner.rival(results):
        verdicts["white-box"] = (
            not rival.leads,
            f"They won on {ours} of {size} images; the best other attack, {rival.step.attack} at "
            f"{rival.step.knows}, on {rival.wins}.",
        )
    return [
        Finding(check, *verdict, threat.norm, threat.eps, ["key"])
        for check, verdict in verdicts.items()
    ]


def _flat_gradients(runner: Runner, threat: ThreatModel) -> int:
    """On how many probe images some member, or the rule, gives the search nothing to follow."""
    device = runner.attacker.device
    images, labels = runner.images[runner.probe].to(device), runner.labels[runner.probe].to(device)
    victim, count = runner.attacker.knowledge_at(threat, images).proxy(), 0
    scorers = list({id(scorer): scorer for scorer in victim.scorers}.values())  # not every draw
    for batch, own in zip(
        *(each.split(victim.batch_size(images)) for each in (images, labels)), strict=True
    ):
        encodings = [scorer.encode(batch).requires_grad_() for scorer in scorers]
        logits = torch.stack([s.from_encoding(e) for s, e in zip(scorers, encodings, strict=True)])
        each = gradients(logits.var(2), encodings, retain_graph=True)
        whole = gradients(untargeted(victim.rule, logits, own), encodings)
        sizes = [g.flatten(1).abs().amax(1) for g in (*each, torch.cat(whole, 1))]
        count += int((torch.stack(sizes) < 1e-12).any(0).sum())
    return count
