"""Scripts for the routes that start from a `torch.nn.Module`."""

from __future__ import annotations

import dataclasses

from difftest.case import Case
from difftest.export.scripts.from_onnx import Runtime, calling_with, validity_check, with_proto
from difftest.export.scripts.program import Brief, Program, literal
from difftest.export.scripts.torch_module import (
    ARRAYS,
    around_module,
    dynamic_shapes,
    example_name,
    exported,
    is_bare,
)
from difftest.network.description import Network
from difftest.network.pytorch.fused import constructor
from difftest.network.pytorch.state_list import carrying_source, unpacking_source
from difftest.network.text import enclosed, indented

_COMPILE_OPENVINO = 'compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})'


def _in_torch(brief: Brief, stages: dict[str, list[str]], module: str) -> Program:
    call = [f"actual = {module}(*inputs)"]
    program = around_module(brief, stages, call)
    if is_bare(brief) and "c_n" in program.actual:
        program.actual = {"y": "actual[0]", "h_n": "actual[1][0]", "c_n": "actual[1][1]"}
    return program


def eager(brief: Brief) -> Program | None:
    program = _in_torch(brief, {}, "model")
    if not (brief.exact or brief.verdict.fault):
        return None  # it cannot vouch for itself
    return dataclasses.replace(program, expected=brief.outputs, truth=[], oracle=Program.oracle)


def quantized(brief: Brief) -> Program | None:
    """`quantize_dynamic` replaces the layers inside a module, and not a bare one."""
    lines = ["quantized = torch.ao.quantization.quantize_dynamic(model, dtype=torch.qint8)"]
    return None if is_bare(brief) else _in_torch(brief, {"torch.ao.quantization": lines}, "quantized")


def _scripted(brief: Brief) -> str:
    return (
        "torch.jit.script(model)"
        if brief.options.get("scripted")
        else f"torch.jit.trace(model, {example_name(brief)})"
    )


def torchscript(brief: Brief) -> Program:
    reload = ["saved = io.BytesIO()", "torch.jit.save(script, saved)"]
    reload.append("script = torch.jit.load(io.BytesIO(saved.getvalue()))")
    return _in_torch(
        brief, {"TorchScript": [f"script = {_scripted(brief)}"], "torchscript": reload}, "script"
    )


def export(brief: Brief) -> Program:
    return _in_torch(brief, exported(brief), "program.module()")


def compiled(brief: Brief) -> Program:
    dynamic = ", dynamic=True" if brief.model.dynamic_axes else ""
    lines = ["torch._dynamo.config.allow_rnn = True"] if brief.options["allow_rnn"] else []
    lines += [f"compiled = torch.compile(model{dynamic})", f"compiled(*{example_name(brief)})"]
    return _in_torch(brief, {"torch.compile": lines}, "compiled")


def _with_dynamo(brief: Brief, more: list[str]) -> dict[str, list[str]]:
    arguments = ["model", example_name(brief), "dynamo=True", *dynamic_shapes(brief), *more]
    arguments += [f"opset_version={opset}"] if (opset := brief.options.get("opset")) else []
    return {"torch.onnx.export(dynamo=True)": enclosed("program = torch.onnx.export(", arguments, ")")}


def _to_onnx(brief: Brief, dynamo: bool = False) -> dict[str, list[str]]:
    """Binds `graph` to a file in memory."""
    checking = validity_check(brief, "graph.getvalue()")
    if dynamo or brief.options.get("dynamo"):
        named = [] if brief.ends_in_conversion else [f"input_names={literal(list(brief.case.input_names))}"]
        writing = ["graph = io.BytesIO(program.model_proto.SerializeToString())", *checking]
        return _with_dynamo(brief, named) | {"ONNX Script": writing}
    source = "torch.jit.script(model)" if brief.options.get("scripted") else "model"
    arguments = [
        source,
        example_name(brief),
        "graph",
        "dynamo=False",
        f"opset_version={brief.options.get('opset', 20)}",
    ]
    if not brief.ends_in_conversion or brief.model.dynamic_axes:
        arguments.append(f"input_names={literal(list(brief.case.input_names))}")
    arguments += [f"dynamic_axes={literal(axes)}"] if (axes := brief.model.dynamic_axes) else []
    return {
        "torch.onnx.export": [
            "graph = io.BytesIO()",
            *enclosed("torch.onnx.export(", arguments, ")"),
            *checking,
        ]
    }


def _feeds(case: Case) -> str:
    return (
        "{" + ", ".join(f'"{name}": inputs[{at}].numpy()' for at, name in enumerate(case.input_names)) + "}"
    )


def onnxruntime(brief: Brief) -> Program:
    session = {"ONNX Runtime": ["session = onnxruntime.InferenceSession(graph.getvalue())"]}
    return around_module(
        brief, _to_onnx(brief) | session, [f"actual = session.run(None, {_feeds(brief.case)})"]
    )


def onnx_reference(brief: Brief) -> Program:
    evaluator = {"onnx.reference": ["evaluator = ReferenceEvaluator(graph.getvalue())"]}
    return around_module(
        brief, _to_onnx(brief) | evaluator, [f"actual = evaluator.run(None, {_feeds(brief.case)})"]
    )


def via(exporter: str, runtime: Runtime, brief: Brief) -> Program:
    loading = runtime("graph.getvalue()", "proto", brief)
    stages = _to_onnx(brief, exporter == "dynamo") | with_proto("graph.getvalue()", loading)
    return around_module(brief, stages, calling_with(_feeds(brief.case), loading))


def dynamo(brief: Brief) -> Program:
    stages = {
        **_with_dynamo(brief, [] if brief.options.get("optimize", True) else ["optimize=False"]),
        "ONNX Script": validity_check(brief, "program.model_proto.SerializeToString()"),
        "ONNX Runtime": ["program.initialize_inference_session()"] if brief.ends_in_conversion else [],
    }
    return around_module(brief, stages, ["actual = program(*inputs)  # on ONNX Runtime"])


def _in_openvino(brief: Brief, stages: dict[str, list[str]], source: str) -> Program:
    stages = {**stages, "openvino.convert_model": [f"converted = ov.convert_model({source})"]}
    return around_module(brief, stages | {"OpenVINO": [_COMPILE_OPENVINO]}, [f"actual = compiled({ARRAYS})"])


def openvino(brief: Brief) -> Program:
    if brief.options["source"] == "exported":
        return _in_openvino(brief, exported(brief), "program")
    source = "torch.jit.script(model)" if brief.options["source"] == "scripted" else "model"
    return _in_openvino(brief, {}, f"{source}, example_input={example_name(brief)}")


def openvino_onnx(brief: Brief) -> Program:
    return _in_openvino(brief, _to_onnx(brief), "io.BytesIO(graph.getvalue())")


def relax(brief: Brief, more: str = "") -> Program:
    building = ['vm = tvm.relax.VirtualMachine(tvm.compile(mod, target="llvm"), tvm.cpu())']
    if brief.options["fuse_ops"]:
        building = [
            'pipeline = tvm.relax.get_default_pipeline(tvm.target.Target("llvm"))',
            'vm = tvm.relax.VirtualMachine(tvm.compile(mod, "llvm", relax_pipeline=pipeline), tvm.cpu())',
        ]
    stages = {
        **exported(brief),
        "TVM Relax importer": [f"mod = from_exported_program(program{more})"],
        "TVM Relax": building,
    }
    call = 'actual = [out.numpy() for out in vm["main"](*(tvm.runtime.tensor(x.numpy()) for x in inputs))]'
    return around_module(brief, stages, [call])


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
    program = around_module(brief, stages, [f"actual = run(*{ARRAYS})"])
    nested = is_bare(brief) and "c_n" in case.output_names and kind == "vm"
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
    original = "model" if is_bare(brief) else "model.rnn"
    convert = [
        *(f"{name} = drop_in.from_numpy({example_name(brief)}{item})" for name, item in items.items()),
        *(f"{name}_data = naming.register_input({name}, {text})" for name, text in described.items()),
        f"lstm = {constructor(case).replace('torch.', 'drop_in.')}",
        *(["# Nothing is packed here, since RETURNN's input carries its lengths."] if case.lengths else []),
        f"y, (h_n, c_n) = lstm(x{', (h0, c0)' if 'h0' in described else ''})",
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
    return around_module(
        brief, {"pytorch-to-returnn": lines}, enclosed("actual = session.run(fetches, {", feed, "})")
    )
