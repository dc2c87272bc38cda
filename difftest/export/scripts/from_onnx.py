"""Scripts that start from an ONNX graph, for a runtime that gets a right graph wrong. None needs PyTorch."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from difftest.case.sources import ONNX, PYTORCH
from difftest.case.space import expressible
from difftest.export.scripts.program import Brief, Program, bound_dict, by_position, copies, literal
from difftest.network.description import Port
from difftest.network.onnx_graph import OPSET, Graph
from difftest.network.onnx_nodes import Node, Subgraph, Value
from difftest.network.text import enclosed, indented
from difftest.worker.validity import INVALID_GRAPH, check_graph

GRAPH_FILE = "model.onnx"
_SERIALIZED = "model.SerializeToString()"
_TYPES = {"float32": "FLOAT", "float64": "DOUBLE"}  # the others have NumPy's names
_IN_A_FOLDER = "with tempfile.TemporaryDirectory() as folder:"


class Loading(NamedTuple):
    stages: dict[str, list[str]]
    call: str  # with `feeds`
    feeding: tuple[str, ...] = ()  # lines before each call


Runtime = Callable[[str, str, Brief], Loading]  # is given a serialised model's source, and its proto's name


def on_reference(model: str, proto: str, brief: Brief) -> Loading:
    lines = [f"evaluator = ReferenceEvaluator({model})"]
    return Loading({"onnx.reference": lines}, "evaluator.run(None, feeds)")


def on_onnxruntime(model: str, proto: str, brief: Brief) -> Loading:
    lines = [f"session = onnxruntime.InferenceSession({model})"]
    if brief.declaration.name.startswith("onnx-to-") and not brief.options.get("optimize", True):
        lines = [
            "options = onnxruntime.SessionOptions()",
            "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL",
            f"session = onnxruntime.InferenceSession({model}, options)",
        ]
    return Loading({"ONNX Runtime": lines}, "session.run(None, feeds)")


def on_openvino(model: str, proto: str, brief: Brief) -> Loading:
    stages = {
        "openvino.convert_model": [f"converted = ov.convert_model(io.BytesIO({model}))"],
        "OpenVINO": ['compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})'],
    }
    return Loading(stages, "compiled(feeds).to_tuple()")


def _from_a_file(model: str, *lines: str) -> list[str]:
    saving = f'Path(path := folder + "/{GRAPH_FILE}").write_bytes({model})'
    return [_IN_A_FOLDER, *indented([saving, *lines])]


def on_tract(model: str, proto: str, brief: Brief) -> Loading:
    lines = _from_a_file(model, "runnable = tract.onnx().load(path).into_model().into_runnable()")
    return Loading({"tract": lines}, "[one.to_numpy() for one in runnable.run(list(feeds.values()))]")


def on_opencv(model: str, proto: str, brief: Brief) -> Loading:
    feeding = ("for name, array in feeds.items():", "    net.setInput(array, name)")
    lines = _from_a_file(model, "net = cv2.dnn.readNetFromONNX(path)")
    return Loading({"OpenCV": lines}, f"net.forward([port.name for port in {proto}.graph.output])", feeding)


def on_mnn(model: str, proto: str, brief: Brief) -> Loading:
    lines = _from_a_file(
        model,
        '_tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", path, "--MNNModel", path + ".mnn"])',
        f"names = [[port.name for port in ports] for ports in ({proto}.graph.input, {proto}.graph.output)]",
        'net = MNN.nn.load_module_from_file(path + ".mnn", *names)',
    )
    feeding = ["given = [MNN.expr.const(a, list(a.shape), MNN.expr.NCHW) for a in feeds.values()]"]
    if any(port.array.dtype.kind != "f" for port in brief.input_ports(brief.declaration.source)):
        feeding = [
            'typed = [(a, MNN.expr.float) if a.dtype.kind == "f" else (a.astype("int32"), MNN.expr.int)',
            "         for a in feeds.values()]",
            "given = [MNN.expr.const(a, list(a.shape), MNN.expr.NCHW, kind) for a, kind in typed]",
        ]
    return Loading({"MNN": lines}, "[one.read().copy() for one in net.forward(given)]", tuple(feeding))


def on_litert(model: str, proto: str, brief: Brief) -> Loading:
    names = f"[port.name for port in {proto}.graph.input]"
    options = {"keep_shape_absolutely_input_names": names}
    plain = ", experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    kernels = "" if brief.options["xnnpack"] else plain
    loading = f'interpreter = Interpreter(folder + "/model_float32.tflite"{kernels})'
    options |= {} if brief.options["onnxsim"] else {"not_use_onnxsim": "True"}
    # It prepares a file in more ways than a graph. Only in a file does it tell unnamed nodes apart.
    if brief.options["onnxsim"] or brief.ends_in_conversion or brief.case.layers > 1:
        lines = _from_a_file(model, "onnx2tf.convert(path, output_folder_path=folder, **options)", loading)
    else:
        converting = f"onnx2tf.convert(onnx_graph={proto}, output_folder_path=folder, **options)"
        lines = [_IN_A_FOLDER, *indented([converting, loading])]
    lines = [*bound_dict("options", options), *lines]
    resetting = ["interpreter.reset_all_variables()"] if len(brief.calls) > 1 else []
    feeding = ("results = interpreter.get_signature_runner()(**feeds)", *resetting)
    return Loading({"onnx2tf": lines}, f"[results[port.name] for port in {proto}.graph.output]", feeding)


def on_quantized(model: str, proto: str, brief: Brief) -> Loading:
    how = "per_channel=True, reduce_range=True" if brief.options["per_channel"] else "reduce_range=True"
    quantizing = (f"quantize_dynamic(path, path, {how})", "quantized = Path(path).read_bytes()")
    then = on_onnxruntime("quantized", proto, brief)
    return then._replace(stages={"quantize_dynamic": _from_a_file(model, *quantizing), **then.stages})


RUNTIMES: dict[str, Runtime] = {  # by backend
    "onnx-to-onnxruntime-int8": on_quantized,
    "onnx-to-onnxruntime": on_onnxruntime,
    "onnx-to-openvino": on_openvino,
    "onnx-to-reference": on_reference,
    "onnx-to-tract": on_tract,
    "onnx-to-opencv": on_opencv,
    "onnx-to-mnn": on_mnn,
    "onnx-to-litert": on_litert,
}


def validity_check(brief: Brief, graph: str) -> list[str]:
    """Where no runtime's error shows that the exported `graph` is invalid."""
    if not (brief.verdict.fault and brief.verdict.fault.exception == INVALID_GRAPH):
        return []
    source = inspect.getsource(check_graph).replace("    import onnx\n\n", "").replace(": list[Any]", "")
    return ["", *source.splitlines(), "", f"check_graph({graph})"]


def with_proto(graph: str, loading: Loading) -> dict[str, list[str]]:
    """The stages of a runtime that follows an exporter, and is told that the parsed `graph` is `proto`."""
    (first, lines), *others = loading.stages.items()
    return dict([(first, [f"proto = onnx.load_from_string({graph})", *lines]), *others])


def calling_with(inputs: str, loading: Loading) -> list[str]:
    """`inputs` is a dict of arrays, of which the exporter may have left out some."""
    feeds = "feeds = {port.name: named[port.name] for port in proto.graph.input}"
    return [f"named = {inputs}", feeds, *loading.feeding, f"actual = {loading.call}"]


def from_files(runtime: Runtime, brief: Brief, setup: list[str], feeds: Iterable[dict[str, str]]) -> Program:
    """For a graph that lies beside the script."""
    setup = [f'model = onnx.load("{GRAPH_FILE}")', *setup]
    return _program(brief, setup, runtime(_SERIALIZED, "model", brief), "actual", feeds)


def whole_graph(runtime: Runtime, brief: Brief) -> Program:
    """The graph that an ONNX backend is given."""
    graph, opset, weights = brief.graph, _opset(brief), {}
    if runtime is on_reference and not graph.nodes[1:] and all(graph.nodes[0].outputs) and opset == OPSET:
        setup, model = _node("node = ", graph.nodes[0]), "node"  # it takes a bare node
        weights = {name: brief.array(array) for name, array in graph.constants.items()}
    else:
        setup, model = model_lines(brief, graph), _SERIALIZED
    names = [port.name for port in graph.outputs]
    targets = ", ".join(names) if names[1:] else f"({names[0]},)"
    if "" in brief.wrong_outputs or brief.verdict.fault:  # their number may be wrong
        targets, names = "actual", [f"actual[{index}]" for index in range(len(names))]
    feeds = ({"X": one["X"], **weights, **one} for one in brief.feeds(ONNX, copies(names)))
    program = _program(brief, setup, runtime(model, "model", brief), targets, feeds)
    program.oracle = "the operator's equations, worked out in float64"
    return brief.expecting(program, ONNX, names)


def _program(
    brief: Brief, setup: list[str], loading: Loading, targets: str, feeds: Iterable[dict[str, str]]
) -> Program:
    first, *later = [[]] if brief.ends_in_conversion else (bound_dict("feeds", one) for one in feeds)
    call = [*loading.feeding, f"{targets} = {loading.call}"]
    return Program("onnx", [*setup, *first], loading.stages, call, later_inputs=later, given="feeds.values()")


def one_node(runtime: Runtime, brief: Brief) -> Program | None:
    """For a PyTorch case: the node that an exporter writes for it."""
    case = brief.case
    if case.layers > 1:
        return None
    case = dataclasses.replace(case, layout="time_major", returns="all", bias=case.bias and brief.exact)
    return whole_graph(runtime, brief.about(case)) if expressible(ONNX).admits(case) else None


def _opset(brief: Brief) -> int:
    return int(brief.options.get("opset", OPSET)) if brief.declaration.source == ONNX else OPSET


class _Source(str):
    def __repr__(self) -> str:
        return str(self)


def _node(start: str, node: Node, end: str = "") -> list[str]:
    keywords = (f"{name}={literal(value)}" for name, value in node.attributes.items())
    return enclosed(f"{start}helper.make_node(", [*map(literal, node[:3]), *keywords], ")" + end)


def _described(name: str, dtype: str, shape: str) -> str:
    return f"helper.make_tensor_value_info({name}, TensorProto.{_TYPES.get(dtype, dtype.upper())}, {shape})"


def _values(name: str, values: list[Value]) -> list[str]:
    items = [_described(literal(one.name), one.dtype, literal(one.shape)) for one in values]
    return enclosed(f"{name} = [", items, "]")


def _nodes(brief: Brief, nodes: list[Node], numbers: Iterator[int]) -> list[str]:
    """They define `nodes`, and before that each subgraph."""
    before, listed = list[str](), []
    for node in nodes:
        attributes = dict(node.attributes)
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = _Source(f"numpy_helper.from_array({brief.array(value)})")
            elif isinstance(value, Subgraph):
                attributes[name] = _Source(f"{name}_{next(numbers)}")
                before += [
                    *_nodes(brief, value.nodes, numbers),
                    *_values("inputs", value.inputs),
                    *_values("outputs", value.outputs),
                    f'{attributes[name]} = helper.make_graph(nodes, "{name}", inputs, outputs)',
                ]
        listed += _node("", node._replace(attributes=attributes), ",")
    return [*before, "nodes = [", *indented(listed), "]"]


def _ports(brief: Brief, graph: Graph) -> tuple[list[str], str]:
    """Lines that describe the inputs and outputs, and the two arguments that then give them."""
    shapes = {port.name: literal(port.shape(brief.case)) for port in (*graph.inputs, *graph.outputs)}

    def one_by_one(name: str, ports: list[Port]) -> list[str]:
        items = [_described(f'"{port.name}"', port.array.dtype.name, shapes[port.name]) for port in ports]
        return enclosed(f"{name} = [", items, "]")

    apart = [*one_by_one("inputs", graph.inputs), *one_by_one("outputs", graph.outputs)]
    together = [
        *bound_dict("shapes", shapes),
        f"ports = [{_described('name', brief.case.dtype, 'shapes[name]')} for name in shapes]",
    ]
    if len(together) < len(apart) and all(port.array.dtype == brief.case.dtype for port in graph.inputs):
        return together, f"ports[:{len(graph.inputs)}], ports[{len(graph.inputs)}:]"
    return apart, "inputs, outputs"


def model_lines(brief: Brief, graph: Graph) -> list[str]:
    """They define `model`."""
    ports, given = _ports(brief, graph)
    opset = f'helper.make_opsetid("", {_opset(brief)})'
    if graph.nodes[1:]:
        nodes, listed = _nodes(brief, graph.nodes, itertools.count(1)), "nodes"
    else:
        nodes, listed = _node("node = ", graph.nodes[0]), "[node]"
    if graph.constants:
        constants = "constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]"
        ports, given = [*brief.arrays("weights", graph.constants), *ports, constants], f"{given}, constants"
    return [
        *nodes,
        *ports,
        f'graph = helper.make_graph({listed}, "graph", {given})',
        f"model = helper.make_model_gen_version(graph, opset_imports=[{opset}])",
    ]


def attached(runtime: Runtime, graph: bytes, brief: Brief) -> Program:
    """`graph` is what the route made of the case, so `brief` must be exact."""
    case = brief.case
    # An exporter leaves out an input that no output depends on.
    unused = ("x",) if case.form == "decoder" and case.returns == "state" and case.steps == 1 else ()
    outputs = by_position(case)
    feeds = (
        {name: one[name] for name in one if name not in unused}
        for one in brief.feeds(PYTORCH, copies([*outputs.values()]))
    )
    loading = runtime(f'Path("{GRAPH_FILE}").read_bytes()', "proto", brief)
    program = _program(brief, [], loading, "actual", feeds)
    return dataclasses.replace(program, actual=outputs, expected=brief.outputs, files={GRAPH_FILE: graph})
