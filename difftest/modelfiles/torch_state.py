"""The tensors of a PyTorch module, as plain bytes in an `.npz` file. Loading a pickle could run code."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch

from difftest.errors import InvalidInput
from difftest.modelfiles.arrays import read_arrays

_FIRST_WITH_A_SAFE_UNPICKLER = (2, 6)  # before it, `weights_only` could be got round


def _tensors_of(module: Any) -> dict[str, Any]:
    """Packed or quantised weights stay as the user's function makes them."""
    named = (*module.named_parameters(), *module.named_buffers())
    return {name: one for name, one in named if one.layout == torch.strided and not one.is_quantized}


def _bytes_of(tensor: Any) -> Any:
    return tensor.detach().reshape(-1).contiguous().view(torch.uint8)


def save_state(module: Any, path: Path) -> None:
    arrays: dict[str, Any] = {
        f"state/{name}": _bytes_of(one).numpy() for name, one in _tensors_of(module).items()
    }
    np.savez(path, **arrays)


def load_state(module: Any, path: Path) -> None:
    if path.suffix == ".pt":
        module.load_state_dict(_unpickled(path))
        return
    saved = read_arrays(path)
    for name, tensor in _tensors_of(module).items():
        content = saved.get(f"state/{name}")
        if content is None or content.size != tensor.numel() * tensor.element_size():
            raise InvalidInput(f"Its module now has another {name} than it had. Make it the same each time.")
        if content.size:
            tensor.data.copy_(torch.from_numpy(content).view(tensor.dtype).reshape(tensor.shape))


def _unpickled(path: Path) -> Any:
    """The state as the first release stored it."""
    if tuple(map(int, torch.__version__.split(".")[:2])) < _FIRST_WITH_A_SAFE_UNPICKLER:
        raise InvalidInput(
            f"{path.name} is a pickle, which could run code under this release of PyTorch. "
            "Run `difftest shrink` on the model again."
        )
    return torch.load(path, weights_only=True)
