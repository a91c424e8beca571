"""export: write a model as an ONNX file that can be served without advkey."""

from dataclasses import dataclass
from pathlib import Path

from advkey.console import note
from advkey.errors import AdvkeyError
from advkey.manifests.dataset import dataset_of
from advkey.manifests.model import ImportedFile, ModelFile
from advkey.stages.options import STORED, Config, Context, argument, as_function, option
from advkey.store.artifact import StrPath
from advkey.store.documents import write_document

_CHECKED_VALUES, _CHECKED_IMAGES = 1 << 20, (16, 250)


@dataclass(frozen=True, kw_only=True)
class ExportConfig(Config):
    model: StrPath = argument("The path that `train` or `import-model` printed.")
    members: int | None = option(None, "Use only the first k members.")


def run_export(config: ExportConfig, context: Context) -> Path:
    """Write a model as ONNX, with its rejection rule inside."""
    file = ModelFile.open_trusted(config.model, context.trust_code)
    if reason := _obstacle(file):
        raise AdvkeyError(f"No ONNX graph can express {file.path}: {reason}.")
    subkeys = file.subkeys(context.key)[: file.member_count(config.members)]
    dataset = dataset_of(file, context.workspace, context.data)

    import torch

    from advkey.models.export import check_export, to_onnx
    from advkey.models.model import Model

    ensemble, images = (
        Model.open(file, subkeys, torch.device("cpu")).ensemble,
        dataset.tensors()["test.images"],
    )
    fewest, most = _CHECKED_IMAGES
    count = max(fewest, min(most, _CHECKED_VALUES // images[0].numel()))
    graph = to_onnx(ensemble, file.data)
    checked = check_export(graph, ensemble, images[:: max(1, len(images) // count)][:count])
    note(f"Under onnxruntime, it answers as `predict` does on all of {checked} images.")
    path = Path(
        context.output
        or context.workspace.folder("exports") / f"{file.path.stem}-x{len(subkeys)}.onnx"
    )
    write_document(path, graph, context.force or not context.output, file.access.is_keyed)
    if file.access.is_keyed:
        note(
            "The file holds this model's keyed transforms, so only you can read it (mode 0600). "
            "Whoever has it can attack at the level `key`. It does not give away the key itself."
        )
    return path


export = as_function(run_export, "key", "data", "trust_code", *STORED)


def _obstacle(file: ModelFile) -> str | None:
    if file.access.votes:
        return "its noise comes from HMAC and AES, which ONNX lacks. Serve it with advkey.load"
    if file.access.is_random:
        return "it answers at random, so no export could be checked"
    if isinstance(file, ImportedFile) and (
        file.details.decides or file.access.gives != "gradients"
    ):
        return "it does not run wholly within torch"
    return None
