"""The work behind `evaluate`."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from advkey.attacks.checks import finding
from advkey.attacks.exchange import read_foreign
from advkey.attacks.harmless import HARMLESS
from advkey.attacks.judge import wins
from advkey.attacks.plan import KEYLESS_LEVELS
from advkey.attacks.sampling import attack_order, describe
from advkey.attacks.task import NO_TARGET
from advkey.console import note, progress
from advkey.defenses.card import ModelCard
from advkey.defenses.ensemble import Ensemble
from advkey.defenses.model import Model
from advkey.defenses.rules import REJECTED
from advkey.devices import choose_device
from advkey.errors import AdvkeyError
from advkey.keys import Key
from advkey.reporting.naming import flat_settings
from advkey.reporting.subjects import CLEAN, WRONG_KEY
from advkey.search.balls import TOLERANCE, ball_for
from advkey.search.budget import Budget, spell_eps
from advkey.stages.inputs import attack_columns
from advkey.store.artifact import Artifact
from advkey.store.manifest import digest_of
from advkey.store.workspace import Result

_HARMLESS_IMAGES = 1000
_WRONG_KEY = Key.public("a wrong key")
_UNLIMITED = Budget("l2", np.inf)
_MEASURED = {
    "prediction": torch.int64,
    "won": torch.bool,
    "margin": torch.float32,
    "distance": torch.float64,
    "nearest": torch.int64,
    "l2": torch.float64,
}
_TEXT_COLUMNS = ("dataset", "defense", "model", "attack", "knows", "norm", "outcome")

Images = Callable[[Tensor], Tensor]  # from some rows' numbers to their byte images


class Judging:
    """Collects the rows of one evaluation, starting with those that no attack made."""

    def __init__(
        self, card: ModelCard, dataset: Artifact, subkeys: list[bytes], device: str | None
    ) -> None:
        self.card, self.dataset = card, dataset
        self.model = Model(card, subkeys, choose_device(device))
        data = dataset.tensors()
        self.images, self.labels = data["test.images"], data["test.labels"]
        self.frames: list[pd.DataFrame] = []
        self.runs: list[dict[str, Any]] = []
        self.findings: list[dict[str, Any]] = []
        every = torch.arange(len(self.images))
        self._judge(CLEAN, self.images.__getitem__, every)
        samples = attack_order(self.labels)[:_HARMLESS_IMAGES]
        for name, change in HARMLESS.items():
            self._judge(name, partial(self._changed, change, samples), samples)
        if card.design.has_transform:
            guesses = card.design.subkeys(_WRONG_KEY, "guess", "transform")[: len(subkeys)]
            thiefs = Model(card, guesses, choose_device(device), guessed=True)
            self._judge(WRONG_KEY, self.images.__getitem__, every, model=thiefs)

    def add_attack(self, attack: Artifact) -> None:
        columns = attack_columns(attack, self.card)
        self.findings += attack.details["findings"]
        is_ours = attack.input_digest("model") == self.card.artifact.digest
        if not is_ours and attack.settings.get("audit"):
            note(f"{attack.path} was made for another model, so it is no audit of this one.")
        for index, run in enumerate(attack.details["runs"]):
            (own,) = torch.where(columns["run"] == index)
            self._add_run(
                run if is_ours else run | {"partial": True, "other_model": True},
                partial(_rows_of, columns["images"], own),
                *(columns[name][own] for name in ("sample", "target", "queries")),
            )
        aimed_at, judged = attack.settings["members"], len(self.model.members)
        adapted = [run for run in attack.details["runs"] if run["knows"] not in KEYLESS_LEVELS]
        if adapted and aimed_at != judged:
            detail = f"The attack was aimed at {aimed_at} members, and {judged} were judged."
            levels = [run["knows"] for run in attack.details["runs"]]
            for budget in dict.fromkeys(Budget.from_json(r["norm"], r["eps"]) for r in adapted):
                self.findings.append(finding("members", False, detail, budget, levels))

    def add_foreign(self, path: Path, knows: str, budget: Budget) -> None:
        images, samples = read_foreign(path, self.images, ball_for(budget, self.model.shape))
        run = {"attack": f"external:{path.stem}", "knows": knows, "norm": budget.norm}
        self._add_run(
            {
                **run,
                "eps": budget.json_eps,
                **describe(samples),
                "queries": None,
                "probe": None,
                "partial": True,
            },
            images.__getitem__,
            samples,
        )

    def result(self) -> Result:
        rows = pd.concat(self.frames, ignore_index=True)
        rows = rows.astype(dict.fromkeys(_TEXT_COLUMNS, "string"))
        rows = rows.astype(dict.fromkeys(_TEXT_COLUMNS, "category"))
        model, design, rule = self.card.artifact, self.card.design, self.model.ensemble.rule
        # A twin shares all of this with its keyed model, but for the transform.
        shared = {k: v for k, v in model.settings.items() if k not in ("design", "context")}
        # As stored, so that a field added to designs later does not change an old model's digests.
        stored = model.settings["design"]
        twin = {k: v for k, v in asdict(design.twin()).items() if k in stored} | {"unkeyed": True}
        about = {
            "model": self.card.short_id,
            "dataset": self.card.data.name,
            "dataset_digest": self.dataset.digest,
            "classes": self.card.data.classes,
            "defense": design.defense,
            "unkeyed": design.unkeyed,
            "keyless": not design.has_transform,
            "members": len(self.model.members),
            "seed": model.manifest.seed,
            "key_fingerprint": model.manifest.key_fingerprint,
            "network": self.card.schedule["arch"],
            "settings": flat_settings(model.settings),
            "setup": digest_of([self.dataset.digest, shared, stored, self.card.code_digests]),
            "family": digest_of([self.dataset.digest, shared, twin]),
            "lowest_margin": rule.lowest_threshold - rule.threshold,
            "runs": self.runs,
            "findings": self.findings,
            "seen": self.dataset.details["data"].get("seen"),
        }
        return Result(rows, about, str(self.model.ensemble.device))

    def _changed(self, change: Callable[[Tensor], Tensor], samples: Tensor, at: Tensor) -> Tensor:
        return change(self.images[samples[at]])

    def _add_run(self, run: dict[str, Any], images: Images, samples: Tensor, *more: Tensor) -> None:
        self.runs.append(run)
        self._judge(run["attack"], images, samples, run, *more)

    def _judge(
        self,
        name: str,
        images: Images,
        samples: Tensor,
        run: dict[str, Any] | None = None,
        targets: Tensor | None = None,
        queries: Tensor | None = None,
        *,
        model: Model | None = None,
    ) -> None:
        budget = Budget.from_json(run["norm"], run["eps"]) if run else _UNLIMITED
        labels = self.labels[samples]
        measured = self._measure(name, (model or self.model).ensemble, images, samples, budget)
        if (measured["distance"] > budget.eps + TOLERANCE).any():
            distance, row = measured["distance"].max(0)
            raise AdvkeyError(
                f"In '{name}', the image for test sample {samples[row]} is at distance "
                f"{spell_eps(budget.norm, float(distance))}, over the budget of {budget}. "
                "Check its sample number, or set --norm and --eps."
            )
        otherwise = np.where(measured["prediction"] == REJECTED, "rejected", "correct")
        columns = {
            "dataset": self.card.data.name,
            "defense": self.card.design.defense,
            "model": self.card.short_id,
            "attack": name,
            "knows": run["knows"] if run else None,
            "norm": budget.norm if run else None,
            "eps": budget.eps if run else np.nan,
            "members": len(self.model.members),
            "sample": samples.numpy(),
            "target": NO_TARGET if targets is None else targets.numpy(),
            "label": labels.numpy(),
            "outcome": np.where(measured.pop("won"), "wrong", otherwise),
            **{column: values.numpy() for column, values in measured.items()},
            "queries": 0 if queries is None else queries.numpy(),
            "run": len(self.runs) - 1 if run else -1,
        }
        self.frames.append(pd.DataFrame(columns))

    def _measure(
        self, name: str, ensemble: Ensemble, images: Images, samples: Tensor, budget: Budget
    ) -> dict[str, Tensor]:
        ball, l2 = (ball_for(limit, self.model.shape) for limit in (budget, _UNLIMITED))
        # Filled in place: small results kept between large batches fragment the heap by gigabytes.
        measured = {name: torch.empty(len(samples), dtype=kind) for name, kind in _MEASURED.items()}
        with progress(f"Judging {name}", len(samples)) as advance:
            for at in torch.arange(len(samples)).split(ensemble.batch_size(self.images)):
                changed, clean = images(at), self.images[samples[at]]
                decision = ensemble.decide(changed)  # what `predict` answers from
                prediction = decision.prediction.cpu()
                measured["prediction"][at] = prediction
                measured["nearest"][at], measured["margin"][at] = (part.cpu() for part in decision)
                measured["won"][at] = wins(
                    prediction, self.labels[samples[at]], changed, clean, ball
                )
                measured["distance"][at] = ball.distance(changed, clean)
                measured["l2"][at] = l2.distance(changed, clean)
                advance(len(at))
        return measured


def _rows_of(images: Tensor, rows: Tensor, at: Tensor) -> Tensor:
    return images[rows[at]]
