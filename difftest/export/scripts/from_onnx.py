"""Scripts that start from an ONNX graph, for a runtime that gets a right graph wrong. None needs PyTorch."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import NamedTuple

from difftest.case.sources import ONNX, PYTORCH
from difftest.case.space import expressible
from difftest.export.scripts.program import Brief, Program, bound_dict, by_position, copies, literal
from difftest.network.description import Port
from difftest.network.onnx_graph import OPSET, Graph, graph_of
from difftest.network.onnx_nodes import Branch, Node
from difftest.network.text import enclosed, indented

GRAPH_FILE = "model.onnx"
_SERIALIZED = "model.SerializeToString()"
_TYPES = {"float32": "FLOAT", "float64": "DOUBLE", "int32": "INT32", "int64": "INT64"}
_IN_A_FOLDER = "with tempfile.TemporaryDirectory() as folder:"
_OUTPUT_NAMES = "[port.name for port in model.graph.output]"


class Loading(NamedTuple):
    stages: dict[str, list[str]]
    call: str  # with `feeds`
    feeding: tuple[str, ...] = ()  # lines before each call


Runtime = Callable[[str, Brief], Loading]  # is given the source of a serialised model


def on_reference(model: str, brief: Brief) -> Loading:
    lines = [f"evaluator = ReferenceEvaluator({model})"]
    return Loading({"onnx.reference": lines}, "evaluator.run(None, feeds)")


def on_onnxruntime(model: str, brief: Brief) -> Loading:
    lines = [f"session = onnxruntime.InferenceSession({model})"]
    if brief.declaration.source == ONNX and not brief.options.get("optimize", True):
        lines = [
            "options = onnxruntime.SessionOptions()",
            "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL",
            f"session = onnxruntime.InferenceSession({model}, options)",
        ]
    return Loading({"ONNX Runtime": lines}, "session.run(None, feeds)")


def on_openvino(model: str, brief: Brief) -> Loading:
    stages = {
        "openvino.convert_model": [f"converted = ov.convert_model(io.BytesIO({model}))"],
        "OpenVINO": ['compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})'],
    }
    return Loading(stages, "compiled(feeds).to_tuple()")


def _from_a_file(model: str, *lines: str) -> list[str]:
    saving = f'Path(path := folder + "/{GRAPH_FILE}").write_bytes({model})'
    return [_IN_A_FOLDER, *indented([saving, *lines])]


def on_tract(model: str, brief: Brief) -> Loading:
    lines = _from_a_file(model, "runnable = tract.onnx().load(path).into_model().into_runnable()")
    return Loading({"tract": lines}, "[one.to_numpy() for one in runnable.run(list(feeds.values()))]")


def on_opencv(model: str, brief: Brief) -> Loading:
    feeding = ("for name, array in feeds.items():", "    net.setInput(array, name)")
    lines = _from_a_file(model, "net = cv2.dnn.readNetFromONNX(path)")
    return Loading({"OpenCV": lines}, f"net.forward({_OUTPUT_NAMES})", feeding)


def on_mnn(model: str, brief: Brief) -> Loading:
    lines = _from_a_file(
        model,
        '_tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", path, "--MNNModel", path + ".mnn"])',
        "names = [[port.name for port in ports] for ports in (model.graph.input, model.graph.output)]",
        'net = MNN.nn.load_module_from_file(path + ".mnn", *names)',
    )
    kind = ', MNN.expr.int if a.dtype == "int32" else MNN.expr.float' if brief.case.masking != "none" else ""
    given = f"given = [MNN.expr.const(a, list(a.shape), MNN.expr.NCHW{kind}) for a in feeds.values()]"
    return Loading({"MNN": lines}, "[one.read().copy() for one in net.forward(given)]", (given,))


def on_litert(model: str, brief: Brief) -> Loading:
    names = "[port.name for port in model.graph.input]" if brief.ends_in_conversion else "list(feeds)"
    options = {"keep_shape_absolutely_input_names": names}
    plain = ", experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    kernels = "" if brief.options["xnnpack"] else plain
    loading = f'interpreter = Interpreter(folder + "/model_float32.tflite"{kernels})'
    options |= {} if brief.options["onnxsim"] else {"not_use_onnxsim": "True"}
    # It prepares a file in more ways than a graph. Only in a file does it tell unnamed nodes apart.
    if brief.options["onnxsim"] or brief.ends_in_conversion or brief.case.layers > 1:
        lines = _from_a_file(model, "onnx2tf.convert(path, output_folder_path=folder, **options)", loading)
    else:
        converting = "onnx2tf.convert(onnx_graph=model, output_folder_path=folder, **options)"
        lines = [_IN_A_FOLDER, *indented([converting, loading])]
    lines = [*bound_dict("options", options), *lines]
    resetting = ["interpreter.reset_all_variables()"] if len(brief.calls) > 1 else []
    feeding = ("results = interpreter.get_signature_runner()(**feeds)", *resetting)
    return Loading({"onnx2tf": lines}, "[results[port.name] for port in model.graph.output]", feeding)


RUNTIMES: dict[str, Runtime] = {  # by backend
    "onnx-to-onnxruntime": on_onnxruntime,
    "onnx-to-openvino": on_openvino,
    "onnx-to-reference": on_reference,
    "onnx-to-tract": on_tract,
    "onnx-to-opencv": on_opencv,
    "onnx-to-mnn": on_mnn,
    "onnx-to-litert": on_litert,
}


def from_files(runtime: Runtime, brief: Brief, setup: list[str], feeds: Iterable[dict[str, str]]) -> Program:
    """For a graph that lies beside the script."""
    setup = [f'model = onnx.load("{GRAPH_FILE}")', *setup]
    program = _program(brief, setup, runtime(_SERIALIZED, brief), "actual", feeds)
    return dataclasses.replace(program, imports={"onnx": "import onnx"})


def whole_graph(runtime: Runtime, brief: Brief) -> Program:
    """The graph that an ONNX backend is given."""
    graph, opset, weights = graph_of(brief.case, brief.weights), _opset(brief), {}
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
    program = _program(brief, setup, runtime(model, brief), targets, feeds)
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


def _node(start: str, node: Node, end: str = "") -> list[str]:
    attributes = (
        f"{name}={name if isinstance(value, Branch) else literal(value)}"
        for name, value in node.attributes.items()
    )
    return enclosed(f"{start}helper.make_node(", [*map(literal, node[:3]), *attributes], ")" + end)


def _nodes(nodes: list[Node]) -> list[str]:
    return ["nodes = [", *indented([line for node in nodes for line in _node("", node, ",")]), "]"]


def _branches(graph: Graph, dtype: str) -> list[str]:
    """They define each under the name of its attribute."""
    lines = []
    for name, branch in (pair for node in graph.nodes for pair in node.attributes.items()):
        if isinstance(branch, Branch):
            described = f"helper.make_tensor_value_info(name, TensorProto.{_TYPES[dtype]}, None)"
            lines += [
                *_nodes(branch.nodes),
                f"names = {literal(branch.outputs)}",
                f"outputs = [{described} for name in names]",
                f'{name} = helper.make_graph(nodes, "{name}", [], outputs)',
            ]
    return lines


def _ports(brief: Brief, graph: Graph) -> tuple[list[str], str]:
    """Lines that describe the inputs and outputs, and the two arguments that then give them."""

    def described(name: str, dtype: str, shape: str) -> str:
        return f"helper.make_tensor_value_info({name}, TensorProto.{_TYPES[dtype]}, {shape})"

    shapes = {port.name: literal(port.shape(brief.case)) for port in (*graph.inputs, *graph.outputs)}

    def one_by_one(name: str, ports: list[Port]) -> list[str]:
        items = [described(f'"{port.name}"', port.array.dtype.name, shapes[port.name]) for port in ports]
        return enclosed(f"{name} = [", items, "]")

    apart = [*one_by_one("inputs", graph.inputs), *one_by_one("outputs", graph.outputs)]
    together = [
        *bound_dict("shapes", shapes),
        f"ports = [{described('name', brief.case.dtype, 'shapes[name]')} for name in shapes]",
    ]
    if len(together) < len(apart) and all(port.array.dtype == brief.case.dtype for port in graph.inputs):
        return together, f"ports[:{len(graph.inputs)}], ports[{len(graph.inputs)}:]"
    return apart, "inputs, outputs"


def model_lines(brief: Brief, graph: Graph) -> list[str]:
    """They define `model`."""
    ports, given = _ports(brief, graph)
    opset = f'helper.make_opsetid("", {_opset(brief)})'
    nodes, listed = _node("node = ", graph.nodes[0]), "[node]"
    if graph.nodes[1:]:
        nodes, listed = [*_branches(graph, brief.case.dtype), *_nodes(graph.nodes)], "nodes"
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
    program = _program(brief, [], runtime(f'Path("{GRAPH_FILE}").read_bytes()', brief), "actual", feeds)
    return dataclasses.replace(program, actual=outputs, expected=brief.outputs, files={GRAPH_FILE: graph})
