"""inspect: check every byte of an artifact, or draw a figure from it."""

from advkey.console import note
from advkey.errors import AdvkeyError, require_known
from advkey.manifests.dataset import DataArtifact, DatasetFile, dataset_of
from advkey.manifests.model import EncodedFile, ModelFile, TrainedFile
from advkey.manifests.results import AttackFile, EvaluationFile
from advkey.registry import require_trust
from advkey.reporting.figures import FIGURES
from advkey.stages.options import Context
from advkey.store.artifact import Artifact, StrPath
from advkey.store.keyfile import KeyFile, find_key
from advkey.store.tensor_file import DENSE, TensorFile
from advkey.store.workspace import Workspace

_KINDS = (KeyFile, DatasetFile, EncodedFile, ModelFile, AttackFile, EvaluationFile)
_PIXELS_AT_ONCE = 1 << 18
FORMATS = ("png", "svg", "pdf")


def verified(path: StrPath, data: StrPath | None = None) -> Artifact:
    """Open an artifact of any kind, and read all of it. `data` is its dataset, if that moved."""
    artifact = Artifact.open(path)
    for kind in _KINDS:
        artifact = kind.open(path) if artifact.manifest.kind == kind.KIND else artifact
    artifact.verify()
    if artifact.manifest.kind == "key":
        find_key(path, artifact.manifest.key_fingerprint)
    if isinstance(artifact, EncodedFile) and artifact.settings.dense:
        try:
            dataset = dataset_of(artifact, Workspace(), data)
        except AdvkeyError:
            if data is not None:
                raise
            note(
                "Its dense encodings were not checked. To check them, name its dataset with --data."
            )
        else:
            _verify_dense(artifact, dataset)
    return artifact


def _verify_dense(encoded: Artifact, dataset: Artifact) -> None:
    """The digest leaves dense encodings out, so they are held against their tables."""
    import numpy as np

    tables, images = encoded.arrays(), dataset.arrays()
    for name, stored in TensorFile(encoded.path).dense.items():
        split, member = DENSE.split(name)[1:3]
        pixels, table = (
            images[f"{split}.images"].ravel(),
            tables.get(f"table.{member}", np.zeros((256, 0))),
        )
        rows = np.frombuffer(stored, np.uint8)
        is_whole = rows.size == pixels.size * table[0].size
        for start in range(0, len(pixels), _PIXELS_AT_ONCE):
            part = slice(start, start + _PIXELS_AT_ONCE)
            if not (
                is_whole and (rows.reshape(len(pixels), -1)[part] == table[pixels[part]]).all()
            ):
                raise AdvkeyError(
                    f"'{name}' in {encoded.path} is damaged. Encode it again with --force."
                )


def draw_figure(file: StrPath, name: str, format: str, context: Context) -> bytes:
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
