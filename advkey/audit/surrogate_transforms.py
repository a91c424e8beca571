"""Without the key: learn what each transform must be, through the frozen network behind it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from advkey.audit.bpda import as_tables, minimise, with_gradient
from advkey.audit.key_search import search_key
from advkey.defenses.design import Design, Spec
from advkey.devices import seeded
from advkey.keys import KeyStream
from advkey.models.batches import batch_size
from advkey.models.ensemble import Ensemble
from advkey.models.member import Member
from advkey.models.model import Model
from advkey.models.scorer import Scorer
from advkey.training.objectives import label_loss
from advkey.transforms.base import LearntMap, Unchanged, build_transform, transform_on

_STEPS = 300
_BATCH = 128
_KNOTS = 5
_PRICE = 0.2
_COMPARED = 500  # training images on which the guesses are compared
_DISCRETE_BONUS = 0.03  # a learnt map fits clean images well, and attacked ones far less well


def learn_transforms(model: Model, design: Design, images: Tensor, labels: Tensor) -> Ensemble:
    """`model` has the victim's weights, behind a key that is not the victim's."""
    parts = enumerate(zip(model.ensemble.scorers, model.members, strict=True))
    scorers = [
        _Learner(scorer, member, design.code is not None, images, labels).best(
            design.transform_of(index)
        )
        for index, (scorer, member) in parts
    ]
    return Ensemble(scorers, model.ensemble.rule)


@dataclass(frozen=True)
class _Learner:
    scorer: Scorer
    member: Member
    multi_bit: bool
    images: Tensor
    labels: Tensor

    def best(self, spec: Spec) -> Scorer:
        scorer, member, device = self.scorer, self.member, self.scorer.rows.device
        if isinstance(member.transform, Unchanged):
            return scorer
        if scorer.has_table and member.config.decoder == "fitted":
            return replace(scorer, rows=member.config.undone_table().to(device))
        if scorer.has_table:
            return self._learn_rows(scorer)
        guess = member.transform.stand_in(member.input_shape).to(device)
        minimise(lambda: self._batch_loss(replace(scorer, stem=guess)), guess, _STEPS, rate=0.03)
        guesses = [(replace(scorer, stem=guess), 0.0)]
        if not isinstance(guess, LearntMap):  # its author knows its form
            return guesses[0][0]

        def draw(stream: KeyStream) -> nn.Module:
            return transform_on(build_transform(spec, stream, member.transform.shape), device)

        with seeded("discrete", int(torch.initial_seed())):
            if tables := as_tables(scorer, draw, member.transform.shape):
                guesses.append((self._learn_rows(tables), 0.0))
            images, labels = self._sample(2 * self._batch_size)
            found = search_key(
                draw, images / 255, lambda output: self._loss(scorer.trunk(output), labels)
            )
            if found is not None:
                guesses.append(
                    (with_gradient(replace(scorer, stem=found), self.images), _DISCRETE_BONUS)
                )
            sample = self._sample(_COMPARED)
        return max(guesses, key=lambda each: self._accuracy(each[0], *sample) + each[1])[0]

    def _learn_rows(self, scorer: Scorer) -> Scorer:
        table = _SmoothTable(scorer.rows).to(scorer.rows.device)

        def loss() -> Tensor:
            return self._batch_loss(replace(scorer, rows=table())) + table.roughness()

        minimise(loss, table, _STEPS, rate=0.03)
        return replace(scorer, rows=table())

    def _batch_loss(self, scorer: Scorer) -> Tensor:
        images, labels = self._sample(self._batch_size)
        return self._loss(scorer.from_encoding(scorer.encode(images)), labels)

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The one that the network was trained on, which the true transform minimises."""
        codebook = self.member.codebook if self.multi_bit else None
        return label_loss(logits / self.member.network.gain.factor, labels, codebook, 0.0)

    @torch.no_grad()
    def _accuracy(self, scorer: Scorer, images: Tensor, labels: Tensor) -> float:
        logits = torch.cat([scorer(batch) for batch in images.split(self._batch_size)])
        return float((self.member.likeliest(logits) == labels).float().mean())

    @property
    def _batch_size(self) -> int:
        return min(_BATCH, 2 * batch_size(self.images, self.scorer.rows.device))

    def _sample(self, count: int) -> tuple[Tensor, Tensor]:
        chosen, device = torch.randint(len(self.images), (count,)), self.scorer.rows.device
        return self.images[chosen].to(device), self.labels[chosen].to(device)


class _SmoothTable(nn.Module):
    """Rows as a broken line in the byte value, plus a correction for each that has a price.

    Free rows fit clean images as well, but those may use most values too rarely to pin them down,
    and an attack then leans on exactly those.
    """

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        position = torch.linspace(0, _KNOTS - 1, 256)[:, None]
        self.hats = nn.Buffer((1 - (position - torch.arange(_KNOTS)).abs()).clamp(min=0))
        self.centre, self.spread = nn.Buffer(rows.mean(0)), nn.Buffer(rows.std(0))
        self.knots = nn.Parameter(torch.zeros(_KNOTS, rows.shape[1]))
        self.corrections = nn.Parameter(torch.zeros_like(rows))

    def forward(self) -> Tensor:
        return self.centre + (3 * self.hats @ self.knots + self.corrections) * self.spread

    def roughness(self) -> Tensor:
        return _PRICE * self.corrections.square().mean()
