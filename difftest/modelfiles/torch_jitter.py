"""Move the weights and inner values of a PyTorch module, and find what is random in it."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode  # where "Extending PyTorch" imports it from

from difftest.modelfiles.jitter import Jitter, is_half

# As in onnx_jitter.py, under the names that PyTorch's dispatcher has.
_RECURRENT = ("mkldnn_rnn_layer", "quantized_lstm", "quantized_gru")
_APPROXIMATED = (
    *_RECURRENT,
    *("sigmoid", "tanh", "erf", "gelu", "elu", "celu", "softplus", "mish", "silu", "glu"),
    *("log", "log1p", "expm1", "_log_softmax", "log_sigmoid_forward", "logsumexp", "sin", "cos"),
)
_SUMS_OF_PRODUCTS = (*_RECURRENT, "mm", "addmm", "bmm", "baddbmm", "mv", "dot", "convolution", "_fft_r2c")
_WITHOUT_ROUNDING = ("clone", "cat", "stack", "index", "index_select", "gather", "embedding", "_unsafe_view")


def _tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    for item in value if isinstance(value, (tuple, list)) else ():
        yield from _tensors_in(item)


def _name_of(operator: Any) -> str:
    """An operator that works in place has the name of the one that does not."""
    return str(operator.overloadpacket.__name__).removesuffix("_")


class _Mover(TorchDispatchMode):
    def __init__(self, jitter: Jitter, inputs: tuple[Any, ...]) -> None:
        super().__init__()
        self._jitter, self._numbers = jitter, itertools.count()
        self._from_inputs = set(map(self._memory_of, inputs))

    @staticmethod
    def _memory_of(tensor: Any) -> int:
        return int(tensor.untyped_storage().data_ptr()) if tensor.layout == torch.strided else 0

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        name = _name_of(operator)
        is_variable = any(self._memory_of(one) in self._from_inputs for one in _tensors_in(arguments))
        if name in _SUMS_OF_PRODUCTS:
            arguments = [
                self._moved(one) if torch.is_tensor(one) and one.is_floating_point() else one
                for one in arguments
            ]
        result = operator(*arguments, **(keywords or {}))
        for tensor in () if operator.is_view else _tensors_in(result):
            (self._from_inputs.add if is_variable else self._from_inputs.discard)(self._memory_of(tensor))
            if name in _APPROXIMATED and tensor.is_floating_point():
                tensor.add_(self._jitter.error_of(name, next(self._numbers), tensor.dtype).shift)
            if is_half(tensor.dtype) and is_variable and name not in _WITHOUT_ROUNDING:
                tensor.copy_(self._moved(tensor))
        return result

    def _moved(self, tensor: Any) -> Any:
        if self._jitter.levels:
            return torch.empty_like(tensor).copy_(
                torch.as_tensor(self._jitter.on_the_grid(tensor.double().numpy()))
            )
        factors = self._jitter.within(tensor.dtype).factors(tuple(tensor.shape), next(self._numbers))
        return torch.empty_like(tensor).copy_(tensor * torch.as_tensor(factors))


class _Moved(torch.nn.Module):
    def __init__(self, inner: Any, jitter: Jitter) -> None:
        super().__init__()
        self.inner, self.jitter = inner, jitter

    def forward(self, *inputs: Any) -> Any:
        with _Mover(self.jitter, inputs):
            return self.inner(*inputs)


def jittered(module: Any, jitter: Jitter) -> Any:
    for weight in module.parameters():
        if weight.dtype in (torch.float16, torch.float32, torch.float64):
            weight.copy_(torch.as_tensor(jitter.of(weight.numpy())))
    return _Moved(module, jitter).eval() if jitter.approximates else module


class _Listener(TorchDispatchMode):
    drawing: str | None = None

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded not in operator.tags:
            return operator(*arguments, **(keywords or {}))
        # Many that have the tag draw only in training.
        generator = (keywords or {}).get("generator") or torch.default_generator
        before = generator.get_state()
        result = operator(*arguments, **(keywords or {}))
        if not torch.equal(before, generator.get_state()):
            self.drawing = self.drawing or _name_of(operator)
        return result


def random_operator(run: Callable[[], Any]) -> str | None:
    def states() -> dict[str, object]:
        return {"random": random.getstate(), "numpy.random": repr(np.random.get_state())}

    before = states()
    with _Listener() as listener:
        run()
    return listener.drawing or next((name for name, state in states().items() if state != before[name]), None)
