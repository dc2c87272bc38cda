"""Scripts that start from an ONNX graph, for a runtime that gets a right graph wrong. None needs PyTorch."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from difftest.case.sources import ONNX
from difftest.case.space import expressible
from difftest.export.scripts.program import Brief, Program, by_position, literal
from difftest.network.description import Port
from difftest.network.onnx_graph import OPSET, Graph, Node, graph_of
from difftest.network.terms import arrays_of
from difftest.network.text import enclosed, indented

GRAPH_FILE = "model.onnx"
_SERIALIZED = "model.SerializeToString()"
_TYPES = {"float32": "FLOAT", "float64": "DOUBLE", "int32": "INT32"}
_OUTPUT_NAMES = "[port.name for port in model.graph.output]"

# From the source of a serialised model: the stages that load it, and the call with `feeds`.
Loading = tuple[dict[str, list[str]], str]
Runtime = Callable[[str, Brief], Loading]


def on_reference(model: str, brief: Brief) -> Loading:
    return {"onnx.reference": [f"evaluator = ReferenceEvaluator({model})"]}, "evaluator.run(None, feeds)"


def on_onnxruntime(model: str, brief: Brief) -> Loading:
    lines = [f"session = onnxruntime.InferenceSession({model})"]
    if brief.declaration.source == ONNX and not brief.options.get("optimize", True):
        lines = [
            "options = onnxruntime.SessionOptions()",
            "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL",
            f"session = onnxruntime.InferenceSession({model}, options)",
        ]
    return {"ONNX Runtime": lines}, "session.run(None, feeds)"


def on_openvino(model: str, brief: Brief) -> Loading:
    stages = {
        "openvino.convert_model": [f"converted = ov.convert_model(io.BytesIO({model}))"],
        "OpenVINO": ['compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})'],
    }
    return stages, "compiled(feeds).to_tuple()"


def _from_a_file(model: str, *lines: str) -> list[str]:
    saving = f'Path(path := folder + "/{GRAPH_FILE}").write_bytes({model})'
    return ["with tempfile.TemporaryDirectory() as folder:", *indented([saving, *lines])]


def on_tract(model: str, brief: Brief) -> Loading:
    lines = _from_a_file(model, "runnable = tract.onnx().load(path).into_model().into_runnable()")
    return {"tract": lines}, "[one.to_numpy() for one in runnable.run(list(feeds.values()))]"


def on_opencv(model: str, brief: Brief) -> Loading:
    feeding = ["for name, array in feeds.items():", "    net.setInput(array, name)"]
    lines = [
        *_from_a_file(model, "net = cv2.dnn.readNetFromONNX(path)"),
        *feeding * (not brief.ends_in_conversion),
    ]
    return {"OpenCV": lines}, f"net.forward({_OUTPUT_NAMES})"


def on_mnn(model: str, brief: Brief) -> Loading:
    lines = _from_a_file(
        model,
        '_tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", path, "--MNNModel", path + ".mnn"])',
        "names = [[port.name for port in ports] for ports in (model.graph.input, model.graph.output)]",
        'net = MNN.nn.load_module_from_file(path + ".mnn", *names)',
    )
    kind = ', MNN.expr.int if a.dtype == "int32" else MNN.expr.float' * (brief.case.masking != "none")
    given = f"given = [MNN.expr.const(a, list(a.shape), MNN.expr.NCHW{kind}) for a in feeds.values()]"
    return {
        "MNN": [*lines, *[given] * (not brief.ends_in_conversion)]
    }, "[one.read().copy() for one in net.forward(given)]"


def whole_graph(runtime: Runtime, brief: Brief) -> Program:
    """The graph that an ONNX backend is given."""
    graph, opset = graph_of(brief.case, brief.weights), _opset(brief)
    feeds = arrays_of(brief.input_ports(ONNX))
    if runtime is on_reference and not graph.nodes[1:] and all(graph.nodes[0].outputs) and opset == OPSET:
        setup, model = _node("node = ", graph.nodes[0]), "node"  # it takes a bare node
        feeds = {"X": feeds["X"], **graph.constants, **feeds}
    else:
        setup, model = model_lines(brief, graph), _SERIALIZED
    setup += [] if brief.ends_in_conversion else brief.arrays("feeds", feeds)
    stages, call = runtime(model, brief)
    names = [port.name for port in graph.outputs]
    program = Program(
        "onnx", setup, stages, [f"{', '.join(names) if names[1:] else f'({names[0]},)'} = {call}"]
    )
    if "" in brief.wrong_outputs or brief.verdict.fault:  # their number may be wrong
        program.call, names = [f"actual = {call}"], [f"actual[{index}]" for index in range(len(names))]
    program.oracle = "the operator's equations, worked out in float64"
    return brief.expecting(program, ONNX, names)


def one_node(runtime: Runtime, brief: Brief) -> Program | None:
    """For a PyTorch case: the node that an exporter writes for it."""
    case = brief.case
    if case.layers > 1:
        return None
    case = dataclasses.replace(case, layout="time_major", returns="all", bias=case.bias and brief.exact)
    return whole_graph(runtime, brief.about(case)) if expressible(ONNX).admits(case) else None


def _opset(brief: Brief) -> int:
    return int(brief.options.get("opset", OPSET)) if brief.declaration.source == ONNX else OPSET


def _node(start: str, node: Node, end: str = "") -> list[str]:
    attributes = (f"{name}={literal(value)}" for name, value in node.attributes.items())
    return enclosed(f"{start}helper.make_node(", [*map(literal, node[:3]), *attributes], ")" + end)


def model_lines(brief: Brief, graph: Graph) -> list[str]:
    """They define `model`."""

    def described(name: str, ports: list[Port]) -> list[str]:
        arguments = (
            f'"{port.name}", TensorProto.{_TYPES[port.array.dtype.name]}, {literal(port.shape(brief.case))}'
            for port in ports
        )
        return enclosed(f"{name} = [", [f"helper.make_tensor_value_info({one})" for one in arguments], "]")

    opset = f'helper.make_opsetid("", {_opset(brief)})'
    nodes, listed = _node("node = ", graph.nodes[0]), "[node]"
    if graph.nodes[1:]:
        listed = "nodes"
        nodes = ["nodes = [", *indented([line for node in graph.nodes for line in _node("", node, ",")]), "]"]
    return [
        *nodes,
        *brief.arrays("weights", graph.constants),
        *described("inputs", graph.inputs),
        *described("outputs", graph.outputs),
        "constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]",
        f'graph = helper.make_graph({listed}, "graph", inputs, outputs, constants)',
        f"model = helper.make_model_gen_version(graph, opset_imports=[{opset}])",
    ]


def attached(runtime: Runtime, graph: bytes, brief: Brief) -> Program:
    """`graph` is what the route made of the case, so `brief` must be exact."""
    case = brief.case
    # An exporter leaves out an input that no output depends on.
    unused = ("x",) if case.form == "decoder" and case.returns == "state" and case.steps == 1 else ()
    feeds = {name: array for name, array in brief.inputs.items() if name not in unused}
    stages, call = runtime(f'Path("{GRAPH_FILE}").read_bytes()', brief)
    setup = [] if brief.ends_in_conversion else brief.arrays("feeds", feeds)
    program = Program("onnx", setup, stages, [f"actual = {call}"], by_position(case), brief.outputs)
    return dataclasses.replace(program, files={GRAPH_FILE: graph})
