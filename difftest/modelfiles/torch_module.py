"""The module that a user's function returns, in a worker."""

from __future__ import annotations

import dataclasses
import inspect
import random
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from difftest.case.hashed import Arrays
from difftest.errors import InvalidInput
from difftest.modelfiles import torch_layers
from difftest.modelfiles.sample import Input, Reach, Sample
from difftest.modelfiles.torch_layers import Call
from difftest.modelfiles.torch_state import load_state, save_state
from difftest.network.pytorch import net_class

Make = Callable[[], Any]
_CONSTANTS = (bool, int, float, str, type(None))
_FLAT = """class Net(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, {names}):
        result = self.inner({arguments})
        return {results}
"""


def _made(make: Make) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The module, and its example's arguments and keywords."""
    for seed in (random.seed, np.random.seed, torch.manual_seed):  # each worker calls it anew
        seed(0)
    made = make()
    if not (isinstance(made, (tuple, list)) and made[1:] and isinstance(made[0], torch.nn.Module)):
        raise InvalidInput(
            f"It returns a {type(made).__name__}. Return the module and its inputs: model, (x,)."
        )
    module, example = made[0].eval().requires_grad_(False), made[1] if len(made) == 2 else made[1:]
    if isinstance(example, Mapping):
        return module, (), dict(example)
    return module, tuple(example) if isinstance(example, (tuple, list)) else (example,), {}


def _written(module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[str, Arrays]:
    """The source of a call's arguments, in which each tensor is a name; and those tensors."""
    arrays: Arrays = {}

    def source(value: Any, name: str) -> str:
        if isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16:  # NumPy lacks the type
            return f"{source(value.float(), name)}.bfloat16()"
        if isinstance(value, (torch.Tensor, np.ndarray)):
            arrays[name] = torch.as_tensor(value).detach().numpy().copy()
            return name
        if type(value) in (tuple, list):
            items = "".join(source(item, f"{name}_{place}") + ", " for place, item in enumerate(value))
            return f"({items})" if isinstance(value, tuple) else f"[{items}]"
        if not isinstance(value, _CONSTANTS):
            raise InvalidInput(
                f"Its input {name} is a {type(value).__name__}. Pass tensors, or tuples of them."
            )
        return repr(value)

    parameters = inspect.signature(module.forward).parameters.values()
    names = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    names += [f"input_{place}" for place in range(len(names), len(arguments))]
    written = [
        *map(source, arguments, names),
        *(f"{key}={source(one, key)}" for key, one in keywords.items()),
    ]
    return ", ".join(written), arrays


def _tensors_in(value: Any, source: str) -> Iterator[str]:
    if isinstance(value, torch.Tensor):
        yield source
    elif isinstance(value, (Mapping, tuple, list)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors_in(item, f"{source}[{key!r}]")


def _flat(module: Any, arguments: str, inputs: Arrays) -> Any:
    """As adapters expect one: from tensors to a flat tuple. It is source, so that it can be scripted."""

    def wrapped(results: str) -> Any:
        source = _FLAT.format(names=", ".join(inputs), arguments=arguments, results=results)
        return net_class(source)(module).eval()

    if not (results := list(_tensors_in(_run(wrapped("result"), inputs), "result"))):
        raise InvalidInput("Its module returns no tensor. Return one, or a tuple or dict of them.")
    return wrapped(f"({', '.join(results)},)")


def _run(module: Any, inputs: Arrays) -> Any:
    with torch.no_grad():
        return module(*map(torch.tensor, inputs.values()))


def built(sample: Sample, make: Make) -> Any:
    module, *example = _made(make)
    arguments = sample.arguments or _written(module, *example)[0]  # type: ignore[arg-type]
    module = module.get_submodule(sample.part)
    flat = _flat(module, arguments, sample.calls[0])
    load_state(module, Path(sample.path))  # after that call, which may have changed a buffer
    if not sample.jitter:
        return flat
    from difftest.modelfiles.torch_jitter import jittered  # a converter's PyTorch may be too old for it

    return jittered(flat, sample.jitter)


def ports(sample: Sample, make: Make) -> dict[str, Any]:
    """It also saves the module's state, since the function may draw other weights each time."""
    module, *example = _made(make)
    arguments, arrays = _written(module, *example)  # type: ignore[arg-type]
    if not arrays:
        raise InvalidInput("It returns no example inputs. Return the module and its inputs: model, (x,).")
    inputs = [Input(name, array.dtype.name, ("",) * array.ndim) for name, array in arrays.items()]
    outputs = _saved(module, arguments, arrays, sample.path)
    _check_repeatable(dataclasses.replace(sample, calls=(arrays,)), make)
    names = [name for path, one in module.named_modules() for name in (path, type(one).__name__)]
    return {"inputs": inputs, "outputs": outputs, "examples": arrays, "names": names}


def _check_repeatable(sample: Sample, make: Make) -> None:
    """Or each worker would have another model, and every converter would seem wrong."""
    first, second = (_run(built(sample, make), sample.calls[0]) for _ in range(2))
    pairs = zip(first, second, strict=True)
    if not all(one.shape == other.shape and (one == other)[one == one].all() for one, other in pairs):
        raise InvalidInput(
            "Its module gives other results each time that it is made. "
            "Load or seed the tensors that are no parameters or buffers."
        )


def _saved(module: Any, arguments: str, inputs: Arrays, path: str) -> list[str]:
    """The names of its outputs."""
    count = len(_run(_flat(module, arguments, inputs), inputs))
    save_state(module, Path(path))
    return [f"output_{place}" for place in range(count)] if count > 1 else ["output"]


def _calls(flat: Any, inputs: Arrays) -> dict[str, list[Call]]:
    """Of each submodule, in the order in which they are first called."""
    calls: dict[str, list[Call]] = {}

    def watch(name: str) -> Callable[..., None]:
        return lambda *call: calls.setdefault(name, []).append(Call(*call))

    plain = (
        (name, one) for name, one in flat.inner.named_modules() if not isinstance(one, torch.jit.ScriptModule)
    )
    hooks = [one.register_forward_pre_hook(watch(name), with_kwargs=True) for name, one in plain]
    _run(flat, inputs)
    for hook in hooks:
        hook.remove()
    return calls


def parts(sample: Sample, make: Make) -> list[str]:
    return list(filter(None, _calls(built(sample, make), sample.calls[-1])))


def part(sample: Sample, name: str, path: str, make: Make) -> dict[str, Any]:
    call = _calls(built(sample, make), sample.calls[-1])[name][0]
    arguments, arrays = _written(*call)
    outputs = _saved(call.module, arguments, arrays, path := f"{path}.npz")
    fields = {"path": path, "calls": [arrays], "outputs": outputs, "part": name, "arguments": arguments}
    # The name of any other class, and the arguments of any, are the user's own.
    kind = type(call.module)
    is_public = getattr(torch.nn, kind.__name__, None) is kind
    return {"fields": fields, "kind": f"{kind.__name__}()" if is_public else "a custom module"}


def layers(sample: Sample, make: Make) -> list[dict[str, Any]]:
    flat, inputs = built(sample, make), sample.calls[-1]
    return [
        torch_layers.layer_of(name, calls, lambda: _run(flat, inputs)).to_dict()
        for name, calls in _calls(flat, inputs).items()
        if torch_layers.is_recurrent(calls[0].module)
    ]


def reach(sample: Sample, make: Make) -> Reach:
    from difftest.modelfiles.torch_jitter import random_operator

    flat, inputs = built(sample, make), sample.calls[-1]
    found = torch_layers.reach_of(list(_calls(flat, inputs).values()))
    return found._replace(random=random_operator(lambda: _run(flat, inputs)))
