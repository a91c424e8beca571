"""A model, rejection rule and all, as one ONNX graph that is checked against `predict`."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from advkey.devices import seeded
from advkey.errors import AdvkeyError
from advkey.manifests.records import DataInfo
from advkey.models.ensemble import Ensemble
from advkey.registry import import_extra
from advkey.schema import to_json
from advkey.transforms.injection import look_up

_TOLERANCE = 2e-3  # of a margin, between two runtimes' rounding


class _Graph(nn.Module):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        self._ensemble = ensemble
        parts = (part for each in ensemble.scorers for part in (each.stem, each.trunk))
        self.parts = nn.ModuleList(part for part in parts if isinstance(part, nn.Module))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits = [
            scorer.from_encoding(
                look_up(scorer.rows, images.long()) if scorer.has_table else images.float() / 255
            )
            for scorer in self._ensemble.scorers
        ]
        decision = self._ensemble.rule.decide(torch.stack(logits))
        return decision.prediction, decision.margin


def to_onnx(ensemble: Ensemble, data: DataInfo) -> bytes:
    """From uint8 `images` to `prediction` and `margin`. The ensemble must be on the CPU."""
    for module in ("onnx", "onnxscript"):
        import_extra(module, "onnx", "export")
    example = torch.zeros(2, *data.shape, dtype=torch.uint8)
    try:
        with _silenced(), torch.no_grad():
            program: Any = torch.onnx.export(
                _Graph(ensemble).eval(),
                (example,),
                input_names=["images"],
                output_names=["prediction", "margin"],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise AdvkeyError(
            f"No ONNX graph can express this model ({cause:.200}). Serve it with advkey.load."
        ) from error
    model = program.model_proto
    for part in (
        model.graph,
        *model.graph.node,
        *model.graph.input,
        *model.graph.output,
        *model.graph.value_info,
        *model.graph.initializer,
    ):
        part.ClearField("metadata_props")  # they hold the paths of this machine's source files
    for name in ("classes", "crop", "white"):
        model.metadata_props.add(key=name, value=json.dumps(to_json(getattr(data, name))))
    if model.ByteSize() >= 2**31:
        raise AdvkeyError("An ONNX file holds at most 2 GiB. Export fewer --members.")
    return bytes(model.SerializeToString())


def check_export(graph: bytes, ensemble: Ensemble, images: Tensor) -> int:
    """On these images and on noisy copies, which it may reject. Returns how many that makes."""
    runtime = import_extra("onnxruntime", "onnx", "export")
    session = runtime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    with seeded("export"):
        noisy = (images + 40 * torch.randn(images.shape)).clamp(0, 255).to(torch.uint8)
    every = torch.cat([images, noisy])
    for batch in (every[:1], *every[1:].split(ensemble.batch_size(every))):
        prediction, margin = map(torch.from_numpy, session.run(None, {"images": batch.numpy()}))
        own = ensemble.decide(batch).margin
        is_same = (prediction == ensemble.predict(batch)) | (own.abs() < _TOLERANCE)
        if not (is_same & margin.isclose(own, _TOLERANCE, _TOLERANCE)).all():
            raise AdvkeyError(
                "Under onnxruntime, the graph does not answer as `predict` does, so it was not "
                "saved. Serve this model with advkey.load."
            )
    return len(every)


@contextmanager
def _silenced() -> Iterator[None]:
    """The exporter tells of its own deprecations and of operators that we do not use."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
