"""What a figure is drawn from."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from advkey.defenses.card import DataCard
from advkey.defenses.design import Spec
from advkey.defenses.stored import design_of
from advkey.keys import Key
from advkey.store.artifact import Artifact
from advkey.store.keyfile import KeyLike
from advkey.store.workspace import Workspace
from advkey.transforms.base import Transform, build_transform

THROWAWAY = "drawn under a throwaway key"
_THROWAWAY_KEY = Key.public("figures")


@dataclass(frozen=True)
class Source:
    artifact: Artifact  # a dataset, encoded data or a model
    key: KeyLike
    device: str | None
    data: Path | None
    trust_code: bool

    @property
    def specs(self) -> list[Spec]:
        """The artifact's own transforms, which are public. A dataset has none."""
        is_dataset = self.artifact.manifest.kind == "dataset"
        return [] if is_dataset else design_of(self.artifact).transforms

    @property
    def card(self) -> DataCard:
        return DataCard.of(self.artifact)

    def test_split(self) -> tuple[Tensor, Tensor]:
        dataset = self.artifact
        if dataset.manifest.kind != "dataset":
            dataset = Workspace().dataset_of(dataset, self.data)
        tensors = dataset.tensors()
        return tensors["test.images"], tensors["test.labels"]

    def default_injection(self) -> Spec:
        return {"name": "injection", "hash": f"hmac-{self.card.profile.digest}"}

    def throwaway(self, spec: Spec) -> Transform:
        """One image beside its transform gives away the table or mask, so never use a real one."""
        subkey = _THROWAWAY_KEY.subkey("", "transform", 0)
        return build_transform(spec, subkey, self.card.shape)
