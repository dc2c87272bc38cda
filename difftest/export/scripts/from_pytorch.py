"""Scripts that start from a `torch.nn.Module`, and take eager PyTorch's word for the right answer."""

from __future__ import annotations

import dataclasses
from functools import partial

import numpy as np

from difftest.case import Case, is_in_a_graph
from difftest.case.calls import EXAMPLE
from difftest.case.hashed import Array
from difftest.case.sources import PYTORCH
from difftest.export.scripts.program import MOST_LITERAL_NUMBERS, Brief, Program, by_position, literal
from difftest.network import data
from difftest.network.description import Network
from difftest.network.pytorch import module_source
from difftest.network.pytorch.fused import constructor
from difftest.network.pytorch.state_list import carrying_source, unpacking_source
from difftest.network.pytorch.stepped import cell_source
from difftest.network.text import enclosed, indented

_ARRAYS = "[tensor.numpy() for tensor in inputs]"
_COMPILE_OPENVINO = 'compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})'


def _is_bare(brief: Brief) -> bool:
    """Whether the layer needs no module around it."""
    case = brief.case
    plain = (case.form, case.masking, case.initial_state, case.returns) == ("fused", "none", "none", "all")
    scripted = brief.options.get("scripted") or brief.options.get("source") == "scripted"
    return plain and case.direction != "reverse" and not (brief.exact or scripted or is_in_a_graph(case))


def as_one_step(case: Case) -> Case | None:
    """A loop over one step, with the inputs that its cell alone would take."""
    single = (case.layers, case.steps, case.batch, case.masking, case.returns) == (1, 1, 1, "none", "all")
    if is_in_a_graph(case) or case.later_calls != "alike":
        return None
    if not (
        single and case.form.startswith("loop") and case.direction == "forward" and "c_n" in case.output_names
    ):
        return None
    return dataclasses.replace(case, layout="unbatched", initial_state="random")


def _is_one_step(brief: Brief) -> bool:
    return not brief.exact and as_one_step(brief.case) == brief.case


def _example(brief: Brief) -> str:
    """The name of the inputs to convert with. One set does for both, if shapes and lengths are the same."""
    example = data.inputs(brief.case, EXAMPLE)
    alike = all(
        array.shape == example[name].shape
        and (array.dtype.kind == "f" or np.array_equal(array, example[name]))
        for name, array in brief.given(brief.calls[0]).items()
    )
    return "inputs" if alike and not brief.exact else "example"


def _tensor(brief: Brief, array: Array) -> str:
    if array.dtype.kind != "f" and array.size <= MOST_LITERAL_NUMBERS:
        return f"torch.tensor({array.tolist()})"
    if brief.exact or array.dtype.kind != "f":
        return f"torch.tensor({brief.array(array)})"
    dtype = ", dtype=torch.float64" if brief.case.dtype == "float64" else ""
    return f"torch.{'randn' if array.any() else 'zeros'}({', '.join(map(str, array.shape))}{dtype})"


def _bound_tuple(name: str, items: list[str]) -> list[str]:
    return enclosed(f"{name} = (", items, ")" if items[1:] else ",)")


def _program(brief: Brief, stages: dict[str, list[str]], call: list[str]) -> Program:
    """`call` binds `actual` to the outputs."""
    case, frozen = brief.case, ".eval().requires_grad_(False)"
    targets = ", ".join(case.output_names) if case.output_names[1:] else f"({case.output_names[0]},)"
    outputs = by_position(case)
    if brief.exact:
        setup = [*module_source(case).splitlines(), "", *brief.arrays("weights", brief.weights)]
        setup.append(f"model = Net(weights){frozen}")
    else:
        seed = [] if brief.verdict.fault else ["torch.manual_seed(0)"]
        if _is_bare(brief):
            setup = [*seed, f"model = {constructor(case)}{frozen}"]
            targets = targets.replace("h_n, c_n", "(h_n, c_n)")
        elif _is_one_step(brief):
            setup = [*cell_source(case).splitlines(), "", *seed, f"model = Cell({case.input_size}){frozen}"]
            targets, outputs = "h_n, c_n", {"h_n": "actual[0]", "c_n": "actual[1]"}
        else:
            setup = [*module_source(case, drawn=True).splitlines(), "", *seed, f"model = Net(){frozen}"]
    if _example(brief) == "example":
        setup += _bound_tuple("example", [_tensor(brief, one) for one in data.inputs(case, EXAMPLE).values()])
    later: list[list[str]] = []
    if _example(brief) == "inputs" or not (stages and brief.ends_in_conversion):
        carried = [f"torch.tensor(np.asarray({one}))" for one in outputs.values()]
        feeds = brief.feeds(PYTORCH, carried, partial(_tensor, brief))
        first, *later = (_bound_tuple("inputs", [*one.values()]) for one in feeds)
        setup += first
    names = {name: name for name in case.output_names}
    truth = [f"{targets} = model(*inputs)"]
    return Program("pytorch", setup, stages, call, outputs, names, truth, "eager PyTorch", later, "inputs")


def _in_torch(brief: Brief, stages: dict[str, list[str]], module: str) -> Program:
    call = [f"actual = {module}(*inputs)"]
    program = _program(brief, stages, call)
    if _is_bare(brief) and "c_n" in program.actual:
        program.actual = {"y": "actual[0]", "h_n": "actual[1][0]", "c_n": "actual[1][1]"}
    return program


def eager(brief: Brief) -> Program | None:
    program = _in_torch(brief, {}, "model")
    if not (brief.exact or brief.verdict.fault):
        return None  # it cannot vouch for itself
    return dataclasses.replace(program, expected=brief.outputs, truth=[], oracle=Program.oracle)


def _scripted(brief: Brief) -> str:
    return (
        "torch.jit.script(model)"
        if brief.options.get("scripted")
        else f"torch.jit.trace(model, {_example(brief)})"
    )


def torchscript(brief: Brief) -> Program:
    reload = ["saved = io.BytesIO()", "torch.jit.save(script, saved)"]
    reload.append("script = torch.jit.load(io.BytesIO(saved.getvalue()))")
    return _in_torch(
        brief, {"TorchScript": [f"script = {_scripted(brief)}"], "torchscript": reload}, "script"
    )


def _dynamic_shapes(brief: Brief) -> list[str]:
    """As an argument, if there are any."""
    axes = brief.model.dynamic_axes
    shapes = (
        "{" + ", ".join(f"{axis}: torch.export.Dim.DYNAMIC" for axis in axes.get(name, ())) + "}"
        for name in brief.case.input_names
    )
    return [f"dynamic_shapes=[{', '.join(shapes)}]"] if axes else []


def _exported(brief: Brief) -> dict[str, list[str]]:
    arguments = ["model", _example(brief), *_dynamic_shapes(brief)]
    return {"torch.export": enclosed("program = torch.export.export(", arguments, ")")}


def export(brief: Brief) -> Program:
    return _in_torch(brief, _exported(brief), "program.module()")


def _to_onnx(brief: Brief) -> dict[str, list[str]]:
    """Binds `graph` to a file in memory."""
    source = "torch.jit.script(model)" if brief.options.get("scripted") else "model"
    arguments = [
        source,
        _example(brief),
        "graph",
        "dynamo=False",
        f"opset_version={brief.options.get('opset', 20)}",
    ]
    if not brief.ends_in_conversion or brief.model.dynamic_axes:
        arguments.append(f"input_names={literal(list(brief.case.input_names))}")
    arguments += [f"dynamic_axes={literal(axes)}"] if (axes := brief.model.dynamic_axes) else []
    return {"torch.onnx.export": ["graph = io.BytesIO()", *enclosed("torch.onnx.export(", arguments, ")")]}


def _feeds(case: Case) -> str:
    return (
        "{" + ", ".join(f'"{name}": inputs[{at}].numpy()' for at, name in enumerate(case.input_names)) + "}"
    )


def onnxruntime(brief: Brief) -> Program:
    session = {"ONNX Runtime": ["session = onnxruntime.InferenceSession(graph.getvalue())"]}
    return _program(brief, _to_onnx(brief) | session, [f"actual = session.run(None, {_feeds(brief.case)})"])


def onnx_reference(brief: Brief) -> Program:
    evaluator = {"onnx.reference": ["evaluator = ReferenceEvaluator(graph.getvalue())"]}
    return _program(
        brief, _to_onnx(brief) | evaluator, [f"actual = evaluator.run(None, {_feeds(brief.case)})"]
    )


def dynamo(brief: Brief) -> Program:
    arguments = ["model", _example(brief), "dynamo=True", *_dynamic_shapes(brief)]
    arguments += [] if brief.options.get("optimize", True) else ["optimize=False"]
    stages = {
        "torch.onnx.export(dynamo=True)": enclosed("program = torch.onnx.export(", arguments, ")"),
        "ONNX Runtime": ["program.initialize_inference_session()"] * brief.ends_in_conversion,
    }
    return _program(brief, stages, ["actual = program(*inputs)  # on ONNX Runtime"])


def _in_openvino(brief: Brief, stages: dict[str, list[str]], source: str) -> Program:
    stages = {**stages, "openvino.convert_model": [f"converted = ov.convert_model({source})"]}
    return _program(brief, stages | {"OpenVINO": [_COMPILE_OPENVINO]}, [f"actual = compiled({_ARRAYS})"])


def openvino(brief: Brief) -> Program:
    if brief.options["source"] == "exported":
        return _in_openvino(brief, _exported(brief), "program")
    source = "torch.jit.script(model)" if brief.options["source"] == "scripted" else "model"
    return _in_openvino(brief, {}, f"{source}, example_input={_example(brief)}")


def openvino_onnx(brief: Brief) -> Program:
    return _in_openvino(brief, _to_onnx(brief), "io.BytesIO(graph.getvalue())")


def relax(brief: Brief, more: str = "") -> Program:
    stages = {
        **_exported(brief),
        "TVM Relax importer": [f"mod = from_exported_program(program{more})"],
        "TVM Relax": ['vm = tvm.relax.VirtualMachine(tvm.compile(mod, target="llvm"), tvm.cpu())'],
    }
    call = 'actual = [out.numpy() for out in vm["main"](*(tvm.runtime.tensor(x.numpy()) for x in inputs))]'
    return _program(brief, stages, [call])


def relax_direct(brief: Brief) -> Program:
    return relax(brief, ", run_ep_decomposition=False")


def relay(brief: Brief) -> Program | None:
    case, script = brief.case, [f"script = {_scripted(brief)}"]
    example = brief.model.example_inputs
    infos: list[object] = [(name, (array.shape, str(array.dtype))) for name, array in example.items()]
    if brief.options["state_list"] and "c0" in case.input_names:
        if not brief.ends_in_conversion:
            return None
        script, infos = _with_state_list(brief), [*infos[:-2], ("states", (_state_shapes(case), case.dtype))]
    dtype = ', default_dtype="float64"' if case.dtype == "float64" else ""
    importing = [f"mod, params = relay.frontend.from_pytorch(script, {literal(infos)}{dtype})"]
    kind = "vm" if brief.options.get("scripted") or brief.options["state_list"] else "graph"
    building = [
        "with tvm.transform.PassContext(opt_level=3):",
        f'    run = relay.create_executor("{kind}", mod, tvm.cpu(), TARGET, params).evaluate()',
    ]
    target = """TARGET = f"llvm -mtriple={sysconfig.get_config_var('HOST_GNU_TYPE')}\""""
    stages = {"TorchScript": script, "TVM Relay importer": importing, "TVM Relay": [target, *building]}
    program = _program(brief, stages, [f"actual = run(*{_ARRAYS})"])
    nested = _is_bare(brief) and "c_n" in case.output_names and kind == "vm"
    outputs = {"y": "actual[0]", "h_n": "actual[1][0]", "c_n": "actual[1][1]"} if nested else program.actual
    program.actual = {name: f"{output}.numpy()" for name, output in outputs.items()}
    return program


def _state_shapes(case: Case) -> list[tuple[tuple[int, ...], ...]]:
    network = Network(case)
    rows = () if case.layout == "unbatched" and case.form != "loop" else (case.batch,)
    return [tuple((*rows, size) for size in network.state_sizes.values())] * len(network.scans)


def _with_state_list(brief: Brief) -> list[str]:
    looped = brief.case.form == "loop"
    init = ["def __init__(self, net):", "    super().__init__()", "    self.net = net", ""]
    forward = (carrying_source if looped else unpacking_source)(brief.case).splitlines()
    inner = "model" if looped else _scripted(brief)
    wrapper = ["class WithStateList(torch.nn.Module):", *indented([*init, *forward])]
    return ["", *wrapper, "", f"script = torch.jit.script(WithStateList({inner}))"]


def to_returnn(brief: Brief) -> Program | None:
    """The steps of `verify_torch_and_convert_to_returnn`, which takes one input and gives one output."""
    case = brief.case
    if case.later_calls == "varied":
        return None
    axes = (
        "batch_dim_axis=0, time_dim_axis=1"
        if case.layout == "batch_first"
        else "batch_dim_axis=1, time_dim_axis=0"
    )
    described = {"x": f'Data("x", shape=(None, {case.input_size}), {axes})'}
    for name in case.input_names[-2:] if case.initial_state != "none" else ():
        shape = (len(Network(case).scans), case.hidden_size)
        described[name] = f'Data("{name}", shape={shape}, batch_dim_axis=1, time_dim_axis=None)'
    items = {name: f"[{case.input_names.index(name)}].numpy()" for name in described}
    feed = [f"{name}_data.placeholder: inputs{item}" for name, item in items.items()]
    feed.append(f"x_data.get_sequence_lengths(): {list(case.lengths or [case.steps] * case.batch)}")
    original = "model" if _is_bare(brief) else "model.rnn"
    convert = [
        *(f"{name} = drop_in.from_numpy({_example(brief)}{item})" for name, item in items.items()),
        *(f"{name}_data = naming.register_input({name}, {text})" for name, text in described.items()),
        f"lstm = {constructor(case).replace('torch.', 'drop_in.')}",
        *["# Nothing is packed here, since RETURNN's input carries its lengths."] * bool(case.lengths),
        f"y, (h_n, c_n) = lstm(x{', (h0, c0)' * ('h0' in described)})",
        "layer = naming.modules[lstm].calls[0].returnn_layer",
        f"lstm.import_params_torch_to_returnn(layer=layer, torch_module={original})",
        "entries = [naming.tensors[tensor] for tensor in (y, h_n, c_n)]",
        "orders = [[entry.returnn_axis_from_torch_axis[axis] for axis in range(3)] for entry in entries]",
        "fetches = [tf.transpose(one.returnn_data.placeholder, axes) for one, axes in zip(entries, orders)]",
    ]
    lines = [
        "# RETURNN of that time compiles its op as C++11, and TensorFlow's headers need C++14.",
        'OpCodeCompiler._transform_compiler_opts = lambda self, options: [*options, "-std=c++14"]',
        "session = tf.compat.v1.Session(graph=tf.Graph())",
        "instance = Naming.make_instance(wrap_to_returnn_enabled=True, keep_orig_module_io_tensors=True)",
        "with session.graph.as_default(), session.as_default(), instance as naming:",
        *indented(convert),
    ]
    return _program(
        brief, {"pytorch-to-returnn": lines}, enclosed("actual = session.run(fetches, {", feed, "})")
    )
