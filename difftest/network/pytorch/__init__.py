"""The `torch.nn.Module` of a case.

It is written as source text and then executed. That gives `forward` exactly the case's arguments and no
dead branches, which TorchScript needs, and lets an exported script show the very class that was converted.
"""

from __future__ import annotations

import hashlib
import linecache
import sys
from functools import lru_cache
from types import ModuleType
from typing import Any

from difftest.case import Case, is_in_a_graph
from difftest.case.hashed import Arrays
from difftest.network.pytorch.fused import fused_source
from difftest.network.pytorch.stepped import stepped_source
from difftest.network.pytorch.surroundings import CORE, core_of, surrounding_source


def module_source(case: Case, drawn: bool = False) -> str:
    """Source that defines `Net(weights)`, given `torch`; or `Net()`, whose weights are `drawn` at random."""
    if is_in_a_graph(case):
        return f"{_layer_source(core_of(case), drawn, CORE)}\n{surrounding_source(case, drawn)}"
    return _layer_source(case, drawn, "Net")


def _layer_source(case: Case, drawn: bool, name: str) -> str:
    # torch.nn.LSTM has no way to skip a step in the middle of a row.
    fused = case.form == "fused" and case.masking != "mask"
    return (fused_source if fused else stepped_source)(case, drawn, name)


def build_module(case: Case, weights: Arrays) -> Any:
    return net_class(module_source(case))(weights).eval().requires_grad_(False)


@lru_cache(maxsize=256)
def net_class(source: str) -> Any:
    """The class `Net` that `source` defines."""
    source = f"import torch\n\n\n{source}"
    module = ModuleType("difftest_net_" + hashlib.sha256(source.encode()).hexdigest()[:12])
    module.__file__ = filename = module.__name__ + ".py"
    # TorchScript and pickle find a class through its module, and read its source through linecache.
    sys.modules[module.__name__] = module
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
    return module.Net
