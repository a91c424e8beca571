"""A "cuda:0" on the CPU: real values and gradients, and CUDA's refusal to mix devices.

A tensor is on the device if its storage is marked, so views, `.data` and Parameters follow.
"""

import math
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

DEVICE = torch.device("cuda:0")
_WHERE = {Tensor.device.__get__: DEVICE, Tensor.is_cuda.__get__: True, Tensor.is_cpu.__get__: False}
_GRAD = Tensor.grad.__get__
# These take tensors of two devices, and answer on the first's.
_MAY_MIX = {"copy_", "view_as", "expand_as", "reshape_as", "_has_compatible_shallow_copy_type"}


def on_device(value) -> bool:
    return isinstance(value, Tensor) and hasattr(value.untyped_storage(), "simulated")


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, tuple | list):
            yield from _tensors(value)


def _placed(result, there=True):
    for tensor in _tensors([result] if there else []):
        tensor.untyped_storage().simulated = True
    return result


def _is_cuda(device) -> bool:
    return torch.device(device).type == "cuda"


def _require_one_device(name, tensors, scalars_pass=True):
    """As in CUDA's element-wise kernels, a CPU tensor with no dimensions counts as a number."""
    if any(not on_device(t) and (t.ndim or not scalars_pass) for t in tensors):
        raise RuntimeError(f"{name}: expected all tensors on one device, found cuda:0 and cpu")


def _move(func, tensor, args, kwargs):
    if args and isinstance(args[0], Tensor):
        there, dtype = on_device(args[0]), args[0].dtype
    else:
        copy = kwargs.pop("copy", False)
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        there = on_device(tensor) if device is None else _is_cuda(device)
        kwargs["copy"] = copy
    copy = kwargs.get("copy") or there != on_device(tensor)
    layout = kwargs.get("memory_format", torch.preserve_format)
    return _placed(tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout), there)


class SimulatedCuda(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        first = bool(args) and on_device(args[0])
        if name in ("__get__", "__set__"):
            if first and func in _WHERE:
                return _WHERE[func]
            return _placed(func(*args), first and func == _GRAD)
        if name == "to":
            return _move(func, args[0], args[1:], kwargs)
        if name in ("cpu", "cuda"):
            return _move(func, args[0], (name,), {})
        if name in ("numpy", "__array__") and first and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if func is torch.autograd.grad:
            found = func(*args, **kwargs)
            return tuple(_placed(g, on_device(x)) for g, x in zip(found, args[1], strict=True))

        tensors = list(_tensors([args, *kwargs.values()]))
        there = any(map(on_device, tensors))
        if name != "_parse_to" and kwargs.get("device") is not None:
            if there := _is_cuda(kwargs["device"]):
                kwargs["device"] = "cpu"
                if name == "as_tensor" and not first:
                    args = (torch.as_tensor(args[0]).clone(), *args[1:])
        elif name in _MAY_MIX:
            there = first
        elif name in ("__getitem__", "__setitem__"):
            indices = [index for index in _tensors([args[1]]) if index.ndim]
            if not first and any(map(on_device, indices)):
                raise RuntimeError("indices should be on the cpu, as the indexed tensor is")
            if indices and args[2:] and isinstance(args[2], Tensor) and on_device(args[2]) != first:
                _require_one_device(name, args[::2], scalars_pass=first)
            there = first
        elif there:
            _require_one_device(name, tensors, scalars_pass=name not in ("cat", "stack"))
            if name.endswith("_") and not name.endswith("__") and isinstance(args[0], Tensor):
                _require_one_device(name, args[:1], scalars_pass=False)
        if there and kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        return _placed(func(*args, **kwargs), there)


@contextmanager
def simulated_cuda(free_bytes=80 << 30):
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "set_device": lambda device: None,
        "init": lambda: None,
        "memory_reserved": lambda device=None: 0,
        "memory_allocated": lambda device=None: 0,
        "get_device_capability": lambda device=None: (9, 0),
        "is_bf16_supported": lambda *_, **__: True,
        "is_current_stream_capturing": lambda: False,
        "mem_get_info": lambda device=None: (free_bytes, free_bytes),
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: None,
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **answers))
        # Or the optimisers would ask the real driver whether a graph is being captured.
        stack.enter_context(patch("torch.accelerator.current_accelerator", lambda **_: None))
        stack.enter_context(patch("advkey.training.loop._STEPS_THAT_REPAY_A_GRAPH", math.inf))
        yield stack.enter_context(SimulatedCuda())
