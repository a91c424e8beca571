"""The work behind `inspect --figure`."""

from advkey.errors import AdvkeyError, require_known
from advkey.manifests.dataset import DataArtifact, DatasetFile
from advkey.manifests.model import EncodedFile, TrainedFile
from advkey.registry import require_trust
from advkey.reporting.figures import FIGURES
from advkey.stages.options import Context
from advkey.store.artifact import Artifact, StrPath

FORMATS = ("png", "svg", "pdf")


def figure(file: StrPath, name: str, format: str, context: Context) -> bytes:
    """Draw one of the papers' figures, and return the file's contents."""
    require_known("figure", name, FIGURES)
    if format not in FORMATS:
        raise AdvkeyError("End the name of a figure's file with .png, .svg or .pdf.")
    kinds: dict[str, type[DataArtifact]] = {
        "dataset": DatasetFile,
        "encoded": EncodedFile,
        "model": TrainedFile,
    }
    if (kind := Artifact.open(file).manifest.kind) not in kinds:
        raise AdvkeyError(
            f"{file} is of kind '{kind}'. Draw figures from a model, encoded data or a dataset."
        )

    from advkey.reporting.drawing import rendered
    from advkey.reporting.figures.source import Source

    source = Source(
        kinds[kind].open(file), context.key, context.device, context.data, context.trust_code
    )
    require_trust((str(spec["name"]) for spec in source.specs), context.trust_code)
    return rendered(lambda: FIGURES.load(name)(source), format)
