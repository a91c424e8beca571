"""An ONNX file as a network that gives scores and no gradient."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from advkey.errors import AdvkeyError
from advkey.registry import import_extra
from advkey.transforms.injection import to_bytes

_DTYPES = {"float": "float32", "double": "float64", "float16": "float16", "uint8": "uint8"}


def read_onnx(path: Path) -> Tensor:
    """The whole graph as bytes, with any weights that are kept in a file beside it."""
    onnx = import_extra("onnx", "onnx", "An .onnx file")
    try:
        return torch.frombuffer(bytearray(onnx.load(path).SerializeToString()), dtype=torch.uint8)
    except Exception as error:  # protobuf and onnx share no type for a file that is not theirs
        raise AdvkeyError(f"Cannot read {path} as an ONNX model: {error}.") from error


class OnnxNetwork(nn.Module):
    def __init__(self, graph: Tensor) -> None:
        super().__init__()
        runtime = import_extra("onnxruntime", "onnx", "An ONNX model")
        self.graph = nn.Buffer(graph)
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        try:
            self._session = runtime.InferenceSession(
                graph.numpy().tobytes(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # its errors derive from nothing narrower
            raise AdvkeyError(f"onnxruntime cannot load this model: {error}") from error
        inputs = self._session.get_inputs()
        dtype = inputs[0].type.removeprefix("tensor(").removesuffix(")") if inputs else ""
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or dtype not in _DTYPES:
            raise AdvkeyError("The ONNX model must have one input: a batch of floats or bytes.")
        self._input, self._dtype = inputs[0].name, _DTYPES[dtype]
        self._batch, *sides = (n if isinstance(n, int) and n > 0 else None for n in inputs[0].shape)
        self._is_channels_last = sides[0] not in (1, 3) and sides[2] in (1, 3)
        self.shape = (sides[2], *sides[:2]) if self._is_channels_last else tuple(sides)

    def forward(self, inputs: Tensor) -> Tensor:
        values = inputs.detach().cpu()
        if self._dtype == "uint8":
            values = to_bytes(values)
        array = (values.movedim(1, -1) if self._is_channels_last else values).numpy()
        size, scores = self._batch or max(1, len(array)), []
        for start in range(0, max(1, len(array)), size):
            # Exporters often fix the size of a batch, so the last one is filled up.
            batch = np.resize(array[start : start + size], (size, *array.shape[1:]))
            scores.append(self._session.run(None, {self._input: batch.astype(self._dtype)})[0])
        return torch.from_numpy(np.concatenate(scores)[: len(array)]).to(inputs.device)
