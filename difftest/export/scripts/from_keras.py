"""Scripts around a Keras model. A route is held against the plain model, and that against its equations."""

from __future__ import annotations

from difftest.case.sources import KERAS
from difftest.export.scripts.program import Brief, Program, by_origin, copies
from difftest.network.keras_model import model_source, model_weights
from difftest.network.terms import output_ports
from difftest.network.text import enclosed, indented

_ENGINES = {"keras-jax": "jax", "keras-torch": "torch"}
_DIRECT = "model({})"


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
    return _program(brief, "tf.function(model)({})" if brief.options.get("graph") else _DIRECT)


def xla(brief: Brief) -> Program:
    return _program(brief, "compiled({})", {"XLA": ["compiled = tf.function(model, jit_compile=True)"]})


def _by_name(brief: Brief) -> str:
    return ", ".join(f'"{port.name}"' for port in brief.input_ports(KERAS))


def tflite(brief: Brief) -> Program:
    interpreter = "Interpreter" if "ai-edge-litert" in brief.verdict.versions else "tf.lite.Interpreter"
    stages = {
        "TFLite converter": ["converted = tf.lite.TFLiteConverter.from_keras_model(model).convert()"],
        "TFLite": [f"runner = {interpreter}(model_content=converted).get_signature_runner()"],
    }
    count = len(output_ports(KERAS, brief.case, brief.outputs))
    outputs = f"runner(**dict(zip([{_by_name(brief)}], {{}})))"
    return _program(brief, f'list(map({outputs}.get, [f"output_{{{{n}}}}" for n in range({count})]))', stages)


def to_onnx(brief: Brief) -> Program:
    exporting = [
        'model.export(folder + "/model.onnx", format="onnx")',
        'graph = Path(folder, "model.onnx").read_bytes()',
    ]
    stages = {
        "Keras ONNX export": [
            "model(inputs)",
            "with tempfile.TemporaryDirectory() as folder:",
            *indented(exporting),
        ],
        "ONNX Runtime": ["session = onnxruntime.InferenceSession(graph)"],
    }
    return _program(brief, f"session.run(None, dict(zip([{_by_name(brief)}], {{}})))", stages)
