"""Seeded models with a marked word or number in every field that can hold one."""

import base64
import json
import re
import zipfile

import numpy as np
import onnx
from google.protobuf.descriptor import FieldDescriptor
from onnx import TensorProto, helper, numpy_helper

from tests.models import generated, graphs

WORD = "zqxsecret"
WHOLE = 7_391_000  # and the 99 after it
_FLOATS = np.float32(np.random.default_rng(29).uniform(0.12, 0.9, 48))
node = helper.make_node


def numbers(random, *shape):
    return np.float32(random.choice(_FLOATS, shape) * random.choice([-1, 1], shape))


def is_marked(array):
    return np.isin(np.abs(array), _FLOATS).any() if array.dtype.kind == "f" else False


def _forms():
    for number in (*_FLOATS, *-_FLOATS):
        yield from (number.tobytes(), np.float64(number).tobytes())
    for whole in range(WHOLE, WHOLE + 100):
        varint = TensorProto(int64_data=[whole]).SerializeToString()[2:]
        yield from (str(whole).encode(), np.int32(whole).tobytes(), np.float32(whole).tobytes(), varint)
    for text in (WORD, WORD.upper(), WORD.title()):
        yield from (text.encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-32-le"))
    yield from (base64.b64encode(f"{'.' * offset}{WORD}".encode())[4:12] for offset in range(3))


def _decimals():
    """Rounded or cut after five digits, with or without an exponent."""
    for digits in {f"{number:.{count}f}"[2:7] for number in _FLOATS for count in (5, 9)}:
        yield rf"0\.{digits}|{digits[0]}\.{digits[1:]}\d*[eE]-0*1".encode()


_MARKS = re.compile(b"|".join([*map(re.escape, _forms()), *_decimals()]))


def marks_in(content):
    """Each with what stands around it."""
    return [content[max(0, one.start() - 30) : one.end() + 30] for one in _MARKS.finditer(content)]


def _function(random, size):
    weight = numpy_helper.from_array(numbers(random, size))
    slope = onnx.AttributeProto(name="alpha", ref_attr_name=f"{WORD}_slope", type=onnx.AttributeProto.FLOAT)
    body = [
        node("Constant", [], ["weight"], "first", value=weight),
        node("Sub", ["a", "weight"], ["b"], "second"),
        node("Elu", ["b"], ["c"], "third"),
    ]
    body[-1].attribute.append(slope)
    default = helper.make_attribute(f"{WORD}_slope", float(numbers(random)))
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_function(WORD, f"{WORD}Head", ["a"], ["c"], body, opsets, attribute_protos=[default])


def _tails(random, size):
    """Ways from `scores` to `last` that keep numbers in different places. Each is its nodes and constants."""

    def floats():
        return numbers(random, size)

    def sparse():
        values, places = numpy_helper.from_array(floats(), "sparse"), np.arange(size)
        return helper.make_sparse_tensor(values, numpy_helper.from_array(places), [size])

    def less(*making, **constants):
        return [*making, node("Sub", ["scores", "amount"], ["last"])], constants

    def cast(*making, **constants):
        return less(*making, node("Cast", ["stored"], ["amount"], to=TensorProto.FLOAT), **constants)

    def branch(name):
        nodes = [node("Sub", ["scores", f"{name}_weight"], [name])]
        weights = [numpy_helper.from_array(floats(), f"{name}_weight")]
        return helper.make_graph(nodes, name, [], [graphs.port(name, None)], weights)

    wholes = WHOLE + random.integers(100, size=size)
    words = [f"{WORD}{place}" for place in range(size)]
    tree = {"domain": "ai.onnx.ml"}
    return [
        less(amount=floats()),
        less(amount=numbers(random)),
        less(node("Constant", [], ["amount"], value_floats=floats().tolist())),
        less(node("Constant", [], ["amount"], value_float=float(numbers(random)))),
        less(node("Constant", [], ["amount"], sparse_value=sparse())),
        less(
            node("ConstantOfShape", ["n"], ["amount"], value=numpy_helper.from_array(floats()[:1])), n=[size]
        ),
        cast(stored=np.float64(floats())),
        cast(stored=wholes),
        cast(stored=np.int32(wholes[0])),
        cast(node("Constant", [], ["stored"], value_ints=wholes.tolist())),
        cast(node("Constant", [], ["stored"], value_int=int(wholes[0]))),
        cast(
            node(
                "LabelEncoder",
                ["words"],
                ["stored"],
                keys_strings=words,
                values_int64s=wholes.tolist(),
                **tree,
            ),
            words=np.array(words, object),
        ),
        ([node("LeakyRelu", ["scores"], ["last"], alpha=float(numbers(random)))], {}),
        (
            [
                node(
                    "Scaler",
                    ["scores"],
                    ["last"],
                    offset=floats()[:1].tolist(),
                    scale=floats()[:1].tolist(),
                    **tree,
                )
            ],
            {},
        ),
        ([node("If", ["yes"], ["last"], then_branch=branch("a"), else_branch=branch("b"))], {"yes": True}),
        ([node(f"{WORD}Head", ["scores"], ["last"], domain=WORD)], {}),
    ]


# What a runtime needs as it is, or reads as a tensor's data. Any other text is the user's.
_NOT_FREE = ("op_type", "domain", "overload", "ref_attr_name", "attribute", "s", "strings")
_NOT_FREE += ("raw_data", "string_data")
# Made where they are missing. The others would change what the model computes, or are there already.
_REMARKS = ("metadata_props", "quantization_annotation", "quant_parameter_tensor_names", "configuration")


def _mark_texts(message, punctuation):
    for field in message.DESCRIPTOR.fields:
        value, kind = getattr(message, field.name), message.DESCRIPTOR.name
        is_list = hasattr(value, "extend")
        if field.type == FieldDescriptor.TYPE_MESSAGE:
            if field.name in _REMARKS:
                value.add()
            for inner in value if is_list else [value] * message.HasField(field.name):
                _mark_texts(inner, punctuation)
        elif field.type == FieldDescriptor.TYPE_STRING:
            is_fixed = field.name == "name" and kind in ("AttributeProto", "FunctionProto")
            if is_fixed or (field.name in _NOT_FREE and kind != "ModelProto"):
                continue
            if is_list:
                value[:] = [f"{WORD}{punctuation}{text}" for text in value]
            elif value or field.name != "dim_param":
                setattr(message, field.name, f"{WORD}{punctuation}{value}")


def in_onnx(seed, folder):
    random, design = np.random.default_rng([seed, 3]), generated.design_of(seed)._replace(ending="none")
    weights = {name: numbers(random, *shape) for name, shape in generated.onnx_shapes(design).items()}
    model, tails = generated.onnx_graph(design, weights), _tails(random, design.classes)
    nodes, constants = tails[seed % len(tails)]
    model.graph.node.extend(nodes)
    model.graph.output[0].name = "last"
    constants |= {"unused": numbers(random, 3)}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.array(one), name) for name, one in constants.items()
    )
    model.opset_import.extend([helper.make_opsetid("ai.onnx.ml", 2), helper.make_opsetid(WORD, WHOLE)])
    model.functions.append(_function(random, design.classes))
    for place, one in enumerate(model.graph.node):
        one.name = str(place)
    model.graph.node[0].attribute.append(helper.make_attribute(f"__{WORD}", WORD))
    model.training_info.add().initialization.initializer.append(numpy_helper.from_array(numbers(random, 4)))
    model.graph.value_info.append(graphs.port("product", [None, design.sides, None, design.classes]))
    model.model_version, model.ir_version = WHOLE, 9
    _mark_texts(model, punctuation := str(random.choice(["_", "/", ":", " é"])))
    onnx.save(model, folder / f"{WORD}.onnx", save_as_external_data=seed % 5 == 0, size_threshold=200)
    x = numbers(random, design.steps, design.batch, design.features)
    return f"{WORD}.onnx", {f"{WORD}{punctuation}x": x}


_MODULE = '''
"""{word}"""
import numpy as np, torch
from tests.models.marked import numbers

class {Word}Head(torch.nn.Module):
    """{word}"""
    is_unusual = True

    def __init__(self, size):
        super().__init__()
        self.{word}_scale = torch.nn.Parameter(torch.empty(size))
        self.register_buffer("{word}_counts", torch.arange(size) + {whole})
        self.{word}_slope, self.{word}_inner = {number}, torch.nn.Softsign()

    def extra_repr(self):
        return "{word} {number}"

    def forward(self, {word}_y):
        y = self.{word}_inner({word}_y * self.{word}_scale)
        return torch.nn.functional.leaky_relu(y, self.{word}_slope) * self.{word}_counts

class {Word}Layer(torch.nn.{design.cell}):
    pass

class {Word}Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.{word}_memory = {Word}Layer({design.features}, {design.units}, bidirectional={design.sides} == 2)
        self.{word}_heads = torch.nn.ModuleDict({{"{word}": {Word}Head({design.sides} * {design.units})}})

    def forward(self, {word}_x):
        return {{"{word}": self.{word}_heads["{word}"](self.{word}_memory({word}_x)[0])}}

def {word}_model():
    module, random = {Word}Net().requires_grad_(False), np.random.default_rng({seed})
    for weight in module.parameters():
        weight.copy_(torch.from_numpy(numbers(random, *weight.shape)))
    return module, torch.from_numpy(numbers(random, {design.steps}, {design.batch}, {design.features}))
'''


def in_pytorch(seed, folder):
    from tests.support import ROOT

    number = float(abs(numbers(np.random.default_rng(seed))))
    fields = {"word": WORD, "Word": WORD.title(), "whole": WHOLE, "number": number, "seed": seed}
    source = _MODULE.format(design=generated.design_of(seed), **fields)
    (folder / f"{WORD}_{seed}.py").write_text(f"import sys\nsys.path.insert(0, {str(ROOT)!r})\n{source}")
    return f"{WORD}_{seed}.py:{WORD}_model", None


def in_keras(seed, folder):
    import h5py
    import keras
    from keras import layers

    random, design = np.random.default_rng([seed, 3]), generated.design_of(seed)
    size = design.sides * design.units
    kind = getattr(layers, design.cell.replace("RNN", "SimpleRNN"))
    memory = kind(design.units, return_sequences=True, seed=WHOLE, name=f"{WORD}_memory")
    start = keras.initializers.Constant(float(numbers(random)))
    tails = [
        layers.LeakyReLU(abs(float(numbers(random))), name=f"{WORD}_tail"),
        layers.Rescaling(numbers(random, size).tolist(), WHOLE, name=f"{WORD}_tail"),
        layers.Normalization(mean=numbers(random, size), variance=abs(numbers(random, size)), name=WORD),
        keras.Sequential([layers.PReLU(start, name=f"{WORD}_inner")], name=f"{WORD}_tail"),
    ]
    x = keras.Input((design.steps, design.features), name=f"{WORD}_x")
    y = (layers.Bidirectional(memory, name=f"{WORD}_both") if design.sides == 2 else memory)(x)
    model = keras.Model(x, {WORD: tails[seed % len(tails)](y)}, name=f"{WORD}_model")
    for weight in model.trainable_weights:
        weight.assign(numbers(random, *weight.shape))
    model.compile(keras.optimizers.SGD(abs(float(numbers(random))), name=WORD), "mse")
    model.save(folder / "saved.keras")
    with (
        zipfile.ZipFile(folder / "saved.keras") as saved,
        zipfile.ZipFile(folder / f"{WORD}.keras", "w") as marked,
    ):
        with h5py.File(weights := saved.extract("model.weights.h5", folder), "a") as file:
            file.attrs[WORD] = WORD
        marked.write(weights, "model.weights.h5")
        marked.writestr("config.json", saved.read("config.json"))
        marked.writestr("metadata.json", json.dumps(json.loads(saved.read("metadata.json")) | {WORD: WORD}))
        marked.writestr(f"{WORD}.txt", WORD)
        marked.comment = WORD.encode()
    return f"{WORD}.keras", {f"{WORD}_x": numbers(random, design.batch, design.steps, design.features)}


MAKERS = {"onnx": in_onnx, "pytorch": in_pytorch, "keras": in_keras}
