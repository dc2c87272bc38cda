"""Scripts around a Keras model. A route is held against the plain model, and that against its equations."""

from __future__ import annotations

import dataclasses

from difftest.case.calls import is_reset_before
from difftest.case.sources import KERAS
from difftest.export.scripts.from_onnx import Runtime, calling_with, validity_check, with_proto
from difftest.export.scripts.program import Brief, Program, by_origin, copies
from difftest.judging.int8 import INT8
from difftest.network.keras_model import model_source, model_weights
from difftest.network.terms import output_ports
from difftest.network.text import enclosed, indented

_ENGINES = {"keras-jax": "jax", "keras-torch": "torch"}
_DIRECT = "model({})"
_RESET = [
    "for layer in model.layers:",
    '    if getattr(layer, "stateful", False):',
    "        layer.reset_state()",
]


def model_lines(brief: Brief) -> list[str]:
    """They define `model`, with the weights of `brief`."""
    arrays = list(map(brief.array, model_weights(brief.case, brief.weights)))
    unroll = "True" if brief.options.get("unroll") else ""
    return model_source(brief.case, unroll, enclosed("model.set_weights([", arrays, "])"))


def _program(brief: Brief, call: str, stages: dict[str, list[str]] | None = None) -> Program:
    """`call` has a place for the list of inputs."""
    case, unroll = brief.case, bool(brief.options.get("unroll"))
    ports = output_ports(KERAS, case, brief.outputs)
    engine = _ENGINES.get(brief.declaration.name, "tensorflow")

    def calling(name: str, how: str) -> str:
        result = how.format("inputs")
        result = result if ports[1:] else f"keras.tree.flatten({result})"  # it may come bare, or in a list
        return f"{name} = " + (
            f"[one.detach() for one in {result}]" if engine == "torch" and how == _DIRECT else result
        )

    names = [f"actual[{index}]" for index in range(len(ports))]
    first, *later = (
        enclosed("inputs = [", [*one.values()], "]") for one in brief.feeds(KERAS, copies(names))
    )
    later = [
        [*_RESET, *lines] if is_reset_before(case, which) else lines
        for which, lines in zip(brief.calls[1:], later, strict=True)
    ]
    setup = [] if brief.ends_in_conversion and not stages else first
    program = Program("keras", setup, {}, [calling("actual", call)], later_inputs=later, given="inputs")
    program.before_imports = [f'os.environ["KERAS_BACKEND"] = "{engine}"']
    if (engine, brief.case.dtype) == ("torch", "float64"):
        program.before_imports.append('os.environ["KERAS_X64_MODE"] = "explicit_x64"')
    if brief.exact or (not brief.verdict.fault and (case.stateful or (call == _DIRECT and not unroll))):
        program.stages = {"Keras": model_lines(brief), **(stages or {})}
        return brief.expecting(program, KERAS, names)
    built, program.truth = model_source(case, "True" if unroll else ""), [calling("expected", _DIRECT)]
    program.oracle = "the Keras model, called directly"
    if call == _DIRECT and not brief.verdict.fault:
        built = [
            "def build(unroll):",
            *indented([*model_source(case, "unroll"), "return model"]),
            "",
            "model = build(True)",
        ]
        program.truth = [
            "rolled = build(False)",
            "rolled.set_weights(model.get_weights())",
            calling("expected", "rolled({})"),
        ]
        program.oracle = "the same model with `unroll=False`"
    seeding = [] if brief.verdict.fault else ["keras.utils.set_random_seed(0)"]
    program.stages = {"Keras": [*seeding, *built], **(stages or {})}
    program.actual = by_origin(ports, names)
    program.expected = by_origin(ports, [name.replace("actual", "expected") for name in names])
    return program


def as_built(brief: Brief) -> Program:
    """The model that a converter was given."""
    return _program(brief, _DIRECT)


def called(brief: Brief) -> Program:
    if brief.options.get("predict"):
        program = _program(brief, f"model.predict({{}}, batch_size={brief.case.batch}, verbose=0)")
        if brief.case.dtype == "float64":
            program.stages["Keras"].append('keras.config.set_floatx("float64")')
        return program
    if brief.options.get("signature"):
        return _program(brief, "traced({})", {"tf.function": _with_signature("traced")})
    return _program(brief, "tf.function(model)({})" if brief.options.get("graph") else _DIRECT)


def _with_signature(name: str, more: str = "") -> list[str]:
    return [
        "specs = [tf.TensorSpec(one.shape, one.dtype) for one in model.inputs]",
        f"{name} = tf.function(model, input_signature=[specs]{more})",
    ]


def xla(brief: Brief) -> Program:
    lines = ["compiled = tf.function(model, jit_compile=True)"]
    if brief.options.get("signature"):
        lines = _with_signature("compiled", ", jit_compile=True")
    return _program(brief, "compiled({})", {"XLA": lines})


def _by_name(brief: Brief) -> str:
    return ", ".join(f'"{port.name}"' for port in brief.input_ports(KERAS))


def tflite(brief: Brief) -> Program:
    interpreter = "Interpreter" if "ai-edge-litert" in brief.verdict.versions else "tf.lite.Interpreter"
    converting = ["converted = tf.lite.TFLiteConverter.from_keras_model(model).convert()"]
    if brief.case.precision == INT8:
        converting = [
            "converter = tf.lite.TFLiteConverter.from_keras_model(model)",
            "converter.optimizations = [tf.lite.Optimize.DEFAULT]",
            "converted = converter.convert()",
        ]
    stages = {
        "TFLite converter": converting,
        "TFLite": [f"runner = {interpreter}(model_content=converted).get_signature_runner()"],
    }
    count = len(output_ports(KERAS, brief.case, brief.outputs))
    outputs = f"runner(**dict(zip([{_by_name(brief)}], {{}})))"
    return _program(brief, f'list(map({outputs}.get, [f"output_{{{{n}}}}" for n in range({count})]))', stages)


def to_onnx(brief: Brief, runtime: Runtime | None = None) -> Program:
    exporting = [
        'model.export(folder + "/model.onnx", format="onnx")',
        'graph = Path(folder, "model.onnx").read_bytes()',
    ]
    lines = ["model(inputs)", "with tempfile.TemporaryDirectory() as folder:", *indented(exporting)]
    stages = {"Keras ONNX export": [*lines, *validity_check(brief, "graph")]}
    feeds = f"dict(zip([{_by_name(brief)}], {{}}))"
    if runtime is None:
        stages["ONNX Runtime"] = ["session = onnxruntime.InferenceSession(graph)"]
        return _program(brief, f"session.run(None, {feeds})", stages)
    loading = runtime("graph", "proto", brief)
    program = _program(brief, "{}", stages | with_proto("graph", loading))
    return dataclasses.replace(program, call=calling_with(feeds.format("inputs"), loading))
