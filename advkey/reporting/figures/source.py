"""What a figure is drawn from, and a sheet of images to draw it on."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure
from torch import Tensor

from advkey.console import printable
from advkey.defenses.design import Spec
from advkey.keys import Key
from advkey.manifests.dataset import DataArtifact, dataset_of
from advkey.manifests.model import DesignedFile
from advkey.store.artifact import StrPath
from advkey.store.keyfile import KeyLike
from advkey.store.workspace import Workspace
from advkey.transforms.base import Transform, build_transform

THROWAWAY = "drawn under a throwaway key"
_THROWAWAY_KEY = Key.public("figures")
_INCHES = 1.7


@dataclass(frozen=True)
class Source:
    artifact: DataArtifact  # a dataset, encoded data or a model
    key: KeyLike
    device: str | None
    data: StrPath | None
    trust_code: bool

    @property
    def specs(self) -> list[Spec]:
        """The artifact's own transforms, which are public. A dataset has none."""
        return self.artifact.design.transforms if isinstance(self.artifact, DesignedFile) else []

    def test_split(self) -> tuple[Tensor, Tensor]:
        dataset = self.artifact
        if dataset.manifest.kind != "dataset":
            dataset = dataset_of(dataset, Workspace(), self.data)
        tensors = dataset.tensors()
        return tensors["test.images"], tensors["test.labels"]

    def default_injection(self) -> Spec:
        return {"name": "injection", "hash": f"hmac-{self.artifact.data.defaults.digest}"}

    def throwaway(self, spec: Spec) -> Transform:
        """One image beside its transform gives away the table or mask, so never use a real one."""
        subkey = _THROWAWAY_KEY.subkey("", "transform", 0)
        return build_transform(spec, subkey, self.artifact.data.shape)


def sheet(title: str, rows: Sequence[Sequence[tuple[str, Tensor]]]) -> Figure:
    """Each panel is a caption and a C×H×W image on the 0–1 scale."""
    columns = max(map(len, rows))
    figure = Figure(figsize=(_INCHES * columns, (_INCHES + 0.2) * len(rows) + 0.3))
    figure.suptitle(title)
    for row, panels in enumerate(rows):
        for column, (caption, image) in enumerate(panels):
            axes = figure.add_subplot(len(rows), columns, row * columns + column + 1)
            pixels = image.detach().cpu().clamp(0, 1).permute(1, 2, 0).numpy()
            shown = pixels if pixels.shape[2] == 3 else pixels[..., 0]
            axes.imshow(shown, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
            axes.set_title(printable(caption), fontsize=9)
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color="#bbbbbb")
    return figure
