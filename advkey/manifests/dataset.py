"""A dataset file, and finding the one that another artifact was made from."""

from dataclasses import dataclass
from typing import Any

from advkey.errors import AdvkeyError
from advkey.manifests.records import DataDetails, DataInfo
from advkey.schema import require
from advkey.store.artifact import Artifact, StrPath, require_array, require_within
from advkey.store.folders import folder_name
from advkey.store.manifest import vetting
from advkey.store.workspace import Workspace

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class DataArtifact(Artifact):
    """Any kind that repeats the facts about its data."""

    details: DataDetails

    @property
    def data(self) -> DataInfo:
        return self.details.data

    def _check_header(self) -> None:
        require(self.data.shape[0] in (1, 3), "its images are neither grey nor colour")


class DatasetFile(DataArtifact):
    KIND, MADE_BY = "dataset", "encode-dataset"

    def _check_header(self) -> None:
        super()._check_header()
        layout = self.layout()
        for split in SPLITS:
            count = getattr(self.data.counts, split)
            require_array(layout, f"{split}.images", "uint8", count, *self.data.shape)
            require_array(layout, f"{split}.labels", "int64", count)

    def _check_contents(self, contents: Any) -> None:
        for split in SPLITS:
            require_within(contents, f"{split}.labels", 0, len(self.data.classes))


def dataset_of(artifact: Artifact, workspace: Workspace, given: StrPath | None) -> DatasetFile:
    """The dataset that `artifact` was made from, even if either has moved, or else `given`."""
    if given is not None:
        candidates = [DatasetFile.open(given).path]
    else:
        stored = (workspace.root / folder_name("dataset")).glob("*.safetensors")
        candidates = [artifact.input_path("dataset"), *sorted(stored)]
    for found in map(DatasetFile.try_open, candidates):
        if found and found.digest == artifact.input_digest("dataset") and found.is_sound():
            with vetting(artifact.path):
                is_true = not isinstance(artifact, DataArtifact) or artifact.data == found.data
                require(is_true, "it misstates its data")
            return found
    raise AdvkeyError(
        f"{candidates[0]} is not the dataset that {artifact.path} was made from, or is gone "
        "or damaged. Pass that dataset file with --data, or run `advkey encode-dataset` again."
    )
