"""Judging a model on clean, corrupted and adversarial images, a row each."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from advkey.attacks.base import NO_TARGET
from advkey.attacks.constraints import TOLERANCE, constraint_for
from advkey.attacks.judge import wins
from advkey.audit.corruptions import CORRUPTIONS
from advkey.audit.description import describe_model
from advkey.audit.exchange import read_foreign
from advkey.audit.sampling import audit_order, describe
from advkey.console import note, progress
from advkey.devices import seeded, work_on
from advkey.errors import AdvkeyError
from advkey.keys import Key
from advkey.manifests.dataset import DatasetFile
from advkey.manifests.model import ModelFile
from advkey.manifests.records import Finding, Proof, Run
from advkey.manifests.results import CLEAN, EXTERNAL_PREFIX, PROVEN, WRONG_KEY, AttackFile
from advkey.models.classifier import REJECTED
from advkey.models.ensemble import Ensemble
from advkey.models.model import Model
from advkey.store.workspace import Result
from advkey.threat import KEYLESS_LEVELS, ThreatModel, spell_eps

_CORRUPTED_IMAGES = 1000
_WRONG_KEY = Key.public("a wrong key")
_UNLIMITED = ThreatModel("l2", np.inf)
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
    """Collects the rows of one evaluation, starting with the clean images."""

    def __init__(
        self,
        file: ModelFile,
        dataset: DatasetFile,
        subkeys: list[bytes],
        fingerprint: str | None,
        device: str | None,
    ) -> None:
        self.file, self.model = file, Model.open(file, subkeys, work_on(device))
        data, rule = dataset.tensors(), self.model.ensemble.rule
        self.about = describe_model(
            file, dataset, len(subkeys), rule.lowest_threshold - rule.threshold
        )
        self.about = replace(self.about, key_fingerprint=fingerprint)
        self.images, self.labels = data["test.images"], data["test.labels"]
        self.frames: list[pd.DataFrame] = []
        self._judge(CLEAN, self.images.__getitem__, torch.arange(len(self.images)))

    def add_unattacked(self) -> None:
        samples = audit_order(self.labels)[:_CORRUPTED_IMAGES]
        for name, change in CORRUPTIONS.items():
            self._judge(name, partial(self._changed, change, samples), samples)
        if (
            self.file.access.is_keyed and self.file.manifest.key_fingerprint
        ):  # else any key is right
            guesses = self.file.guessed_subkeys(_WRONG_KEY)[: self.about.members]
            thiefs = Model.open(self.file, guesses, self.model.ensemble.device, guessed=True)
            self._judge(
                WRONG_KEY, self.images.__getitem__, torch.arange(len(self.images)), model=thiefs
            )

    def add_proof(self, proof: Proof, samples: Tensor, chances: NDArray[np.float64]) -> None:
        """Each image's clean row again, with the most that one try's chance of a win can be."""
        rows = self.frames[0].iloc[samples.numpy()]
        self.frames.append(
            rows.assign(attack=PROVEN, norm=proof.norm, eps=proof.eps, chance=chances)
        )
        self.about = replace(self.about, proof=proof)

    def add_attack(self, attack: AttackFile) -> None:
        columns, runs = attack.columns_for(self.file.data), attack.details.runs
        self.about.findings.extend(attack.details.findings)
        is_ours = attack.input_digest("model") == self.file.digest
        is_ours &= attack.manifest.key_fingerprint in (None, self.about.key_fingerprint)
        if not is_ours and attack.settings.audit:
            note(f"{attack.path} was made for another model or key, so it is no audit of this one.")
        for index, run in enumerate(runs):
            own = torch.where(columns["run"] == index)[0].repeat_interleave(self.about.draws)
            self._add_run(
                run if is_ours else replace(run, partial=True, other_model=True),
                partial(_rows_of, columns["images"], own),
                *(columns[name][own] for name in ("sample", "target", "queries")),
            )
        aimed_at, judged = attack.settings.members, self.about.members
        adapted = [run for run in runs if run.knows not in KEYLESS_LEVELS]
        if adapted and aimed_at != judged:
            detail = f"The attack was aimed at {aimed_at} members, and {judged} were judged."
            levels = [run.knows for run in runs]
            for norm, eps in dict.fromkeys((run.norm, run.eps) for run in adapted):
                self.about.findings.append(Finding("members", False, detail, norm, eps, levels))

    def add_foreign(self, path: Path, threat: ThreatModel) -> None:
        images, samples = read_foreign(path, self.images, constraint_for(threat, self.model.shape))
        where = threat.knows, threat.norm, threat.json_eps, *describe(samples)
        run = Run(EXTERNAL_PREFIX + path.stem, *where, queries=None, probe=None, partial=True)
        rows = torch.arange(len(samples)).repeat_interleave(self.about.draws)
        self._add_run(run, partial(_rows_of, images, rows), samples[rows])

    def result(self) -> Result:
        rows = pd.concat(self.frames, ignore_index=True)
        rows = rows.astype(dict.fromkeys(_TEXT_COLUMNS, "string"))
        rows = rows.astype(dict.fromkeys(_TEXT_COLUMNS, "category"))
        return Result(rows, self.about, str(self.model.ensemble.device))

    def _changed(self, change: Callable[[Tensor], Tensor], samples: Tensor, at: Tensor) -> Tensor:
        return change(self.images[samples[at]])

    def _add_run(self, run: Run, images: Images, samples: Tensor, *more: Tensor) -> None:
        self.about.runs.append(run)
        self._judge(run.attack, images, samples, run, *more)

    def _judge(
        self,
        name: str,
        images: Images,
        samples: Tensor,
        run: Run | None = None,
        targets: Tensor | None = None,
        queries: Tensor | None = None,
        *,
        model: Model | None = None,
    ) -> None:
        budget = run.threat if run else _UNLIMITED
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
            "dataset": self.about.dataset,
            "defense": self.about.defense,
            "model": self.about.model,
            "attack": name,
            "knows": run.knows if run else None,
            "norm": budget.norm if run else None,
            "eps": budget.eps if run else np.nan,
            "members": self.about.members,
            "sample": samples.numpy(),
            "target": NO_TARGET if targets is None else targets.numpy(),
            "label": labels.numpy(),
            "outcome": np.where(measured.pop("won"), "wrong", otherwise),
            **{column: values.numpy() for column, values in measured.items()},
            "queries": 0 if queries is None else queries.numpy(),
            "run": len(self.about.runs) - 1 if run else -1,
        }
        self.frames.append(pd.DataFrame(columns))

    def _measure(
        self, name: str, ensemble: Ensemble, images: Images, samples: Tensor, budget: ThreatModel
    ) -> dict[str, Tensor]:
        ball, l2 = (constraint_for(limit, self.model.shape) for limit in (budget, _UNLIMITED))
        # Filled in place: small results kept between large batches fragment the heap by gigabytes.
        measured = {name: torch.empty(len(samples), dtype=kind) for name, kind in _MEASURED.items()}
        with (
            progress(f"Judging {name}", len(samples)) as advance,
            seeded("evaluate", len(self.frames)),
        ):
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
