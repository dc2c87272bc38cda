"""TVM Relay's importer of TorchScript, which Apache TVM had up to 0.19."""

import sys
import sysconfig
from typing import Any

import numpy as np
import torch
import tvm
from tvm import relay
from tvm.contrib import graph_executor

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.torch_routes import EVERYTHING, to_torchscript
from difftest.network.pytorch.state_list import carrying_source, unpacking_source

# Named, since the LLVM in a chip vendor's build defaults to the vendor's own processor.
TARGET = f"llvm -mtriple={sysconfig.get_config_var('HOST_GNU_TYPE')}" if sys.platform == "linux" else "llvm"


class WithForward(torch.jit.ScriptModule):
    def __init__(self, net: Any, source: str) -> None:
        super().__init__()
        self.net = net
        self.define(source)


def describe_inputs(arrays: dict[str, Any]) -> list[Any]:
    return [(name, (array.shape, str(array.dtype))) for name, array in arrays.items()]


@difftest.stage("TVM Relay importer")
def import_script(model: Model, script: Any, input_infos: list[Any]) -> Any:
    try:
        return relay.frontend.from_pytorch(script, input_infos, default_dtype=model.case.dtype)
    except NotImplementedError as refusal:
        raise difftest.Unsupported(str(refusal)) from refusal


def on_graph_executor(imported: Any, params: Any) -> Run:
    with tvm.transform.PassContext(opt_level=3):
        library = relay.build(imported, target=TARGET, params=params)
    executor = graph_executor.GraphModule(library["default"](tvm.cpu()))

    def run(**inputs: Any) -> Any:
        executor.run(**inputs)
        return [executor.get_output(index).numpy() for index in range(executor.get_num_outputs())]

    return run


def flattened(result: Any) -> list[Any]:
    if isinstance(result, tvm.nd.NDArray):
        return [result.numpy()]
    return [array for item in result for array in flattened(item)]


def on_virtual_machine(imported: Any, params: Any) -> Run:
    with tvm.transform.PassContext(opt_level=3):
        executable = relay.vm.compile(imported, target=TARGET, params=params)
    machine = tvm.runtime.vm.VirtualMachine(executable, tvm.cpu())
    return lambda **inputs: flattened(machine.invoke("main", **inputs))


def state_pairs(model: Model, arrays: dict[str, Any]) -> list[Any]:
    if model.case.form == "loop" and model.case.layout == "unbatched":
        return list(zip(arrays["h0"][:, None], arrays["c0"][:, None], strict=True))
    return list(zip(arrays["h0"], arrays["c0"], strict=True))


def without_states(arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: array for name, array in arrays.items() if name not in ("h0", "c0")}


def with_state_list(model: Model) -> Run:
    """The initial states go in as a list with one (h, c) per layer and direction."""
    case = model.case
    if case.form == "loop":
        script = WithForward(torch.jit.script(model.module), carrying_source(case))
    else:
        script = WithForward(to_torchscript(model), unpacking_source(case))
    shapes = [(h.shape, c.shape) for h, c in state_pairs(model, model.example_inputs)]
    infos = [*describe_inputs(without_states(model.example_inputs)), ("states", (shapes, case.dtype))]
    imported, params = import_script(model, script, infos)
    _, cons, nil = imported.get_type("List")
    converted = on_virtual_machine(imported, params)

    def run(**arrays: Any) -> Any:
        states = tvm.runtime.container.ADT(nil.tag, [])
        for h, c in reversed(state_pairs(model, arrays)):
            pair = tvm.runtime.container.tuple_object([tvm.nd.array(h), tvm.nd.array(c)])
            states = tvm.runtime.container.ADT(cons.tag, [pair, states])
        results = converted(**without_states(arrays), states=states)
        if case.form == "loop":
            join = np.concatenate if case.layout == "unbatched" else np.stack
            named = {"y": results[0], "h_n": join(results[1::2]), "c_n": join(results[2::2])}
            results = [named[name] for name in case.output_names]
        return results

    return run


@difftest.backend(
    name="tvm-relay",
    # from_pytorch takes one fixed shape for each input.
    supports={**EVERYTHING, "dynamic_steps": [False], "dynamic_batch": [False]},
    options={"scripted": [False, True], "state_list": [False, True]},
    declines={
        "options.scripted and form = fused and masking != mask": (
            "from_pytorch documents only traces; of scripts it takes hand-written loops"
        ),
        # It names the operators that it lacks.
        "form = fused and masking = lengths and not options.scripted": None,
        "form = loop_append and options.scripted": None,
    },
    forkable=True,
    standalone=True,
)
@difftest.stage("TVM Relay")
def convert(model: Model) -> Run:
    if model.options["state_list"] and "c0" in model.case.input_names:
        return with_state_list(model)
    imported, params = import_script(model, to_torchscript(model), describe_inputs(model.example_inputs))
    if model.options["scripted"]:
        # Only the virtual machine runs loops and lists.
        return on_virtual_machine(imported, params)
    return on_graph_executor(imported, params)
