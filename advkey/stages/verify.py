"""The check behind `inspect`: is every byte of an artifact what was written?"""

from advkey.console import note
from advkey.errors import AdvkeyError
from advkey.manifests.dataset import DatasetFile, dataset_of
from advkey.manifests.model import EncodedFile, ModelFile
from advkey.manifests.results import AttackFile, EvaluationFile
from advkey.store.artifact import Artifact, StrPath
from advkey.store.keyfile import KeyFile, find_key
from advkey.store.tensor_file import DENSE, TensorFile
from advkey.store.workspace import Workspace

_KINDS = (KeyFile, DatasetFile, EncodedFile, ModelFile, AttackFile, EvaluationFile)
_PIXELS_AT_ONCE = 1 << 18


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
