"""Build an ONNX model anew from a list of what may be published. Whatever is not named here is left behind.

Numbers are copied, and `onnx_numbers.py` finds each of them, so that they can be swapped.
"""

from __future__ import annotations

import functools
import re
import string
from collections import Counter
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from difftest.modelfiles.onnx_cuts import like
from difftest.modelfiles.onnx_file import all_nodes

# What becomes of the user's names and other texts.
GENERATED, PUNCTUATED, KEPT = NAMINGS = ("generated", "generated around their punctuation", "kept")
_RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime, which has run the model, knows its operators
_MOST_NAMED = 6


@functools.cache
def _attributes_by_operator() -> dict[tuple[str, str], set[str]]:
    found: dict[tuple[str, str], set[str]] = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        found.setdefault((schema.domain, schema.name), set()).update(schema.attributes)
    return found


@functools.cache
def _documented_values(attribute: str) -> set[str]:
    """In lower case, every word that the specification has for the operators with this attribute."""
    schemas = (one for one in onnx.defs.get_all_schemas_with_history() if attribute in one.attributes)
    texts = (f"{one.doc} {one.attributes[attribute].description}" for one in schemas)
    return {"", *re.findall(r"\w+", " ".join(texts).lower())}


def domain_of(node: Any) -> str:
    return "" if node.domain == "ai.onnx" else str(node.domain)


def is_public(node: Any, model: Any) -> bool:
    is_known = node.domain == _RUNTIME_DOMAIN or (domain_of(node), node.op_type) in _attributes_by_operator()
    return is_known and not _calls_a_function(node, model)


def _calls_a_function(node: Any, model: Any) -> bool:
    return any((one.domain, one.name) == (node.domain, node.op_type) for one in model.functions)


def has_custom_operators(model: Any) -> bool:
    return not all(is_public(node, model) or _calls_a_function(node, model) for node in all_nodes(model))


def operators_of(model: Any) -> str:
    """In words that may be published."""

    def kind(node: Any) -> str:
        if is_public(node, model):
            return str(node.op_type)
        return "a function" if _calls_a_function(node, model) else "a custom operator"

    names = [name for name in map(kind, all_nodes(model)) if name != "Constant"]
    if len(names) <= _MOST_NAMED:
        return ", ".join(names)
    return f"{len(names)} nodes, mostly {', '.join(name for name, _ in Counter(names).most_common(3))}"


def rebuilt(model: Any, naming: str) -> Any:
    """Its inputs and outputs keep their order."""
    builder = _Builder(used := like(model, model.graph), naming)
    return helper.make_model(
        builder.graph(used.graph),
        opset_imports=builder.opsets(used),
        functions=list(map(builder.function, used.functions)),
        ir_version=used.ir_version,
    )


class _Builder:
    def __init__(self, model: Any, naming: str) -> None:
        self._model, self._naming = model, naming
        self._names, self._counts = {"": ""}, Counter[str]()
        self._local_domains = {one.domain for one in model.functions} - {"", "ai.onnx"}
        graph = model.graph
        for stem, items in (("w", graph.initializer), ("x", graph.input), ("y", graph.output)):
            for item in items:
                self._name(item.name, stem)

    def _name(self, own: str, stem: str = "v") -> str:
        if own not in self._names:
            word = f"{stem}{self._counts[stem]}"
            self._counts[stem] += 1
            # A runtime may stumble over a colon, a slash or an accent.
            marks = re.sub(r"[^\x00-\x7f]+", "é", re.sub(r"[A-Za-z0-9]+", word, own))
            punctuated = marks if word in marks else marks + word
            self._names[own] = {GENERATED: word, PUNCTUATED: punctuated, KEPT: own}[self._naming]
        return self._names[own]

    def _text(self, own: bytes) -> bytes:
        return self._name(own.decode("latin-1"), "s").encode("latin-1" if self._naming == KEPT else "utf-8")

    def _domain(self, own: str) -> str:
        return self._name(own, "local") if own in self._local_domains else own

    def opsets(self, owner: Any) -> list[Any]:
        used = {"", "ai.onnx", *(node.domain for node in all_nodes(self._model))}
        kept = (one for one in owner.opset_import if one.domain in used)
        return [helper.make_opsetid(self._domain(one.domain), one.version) for one in kept]

    def graph(self, own: Any) -> Any:
        tensors = [
            *(self._tensor(one, one.name) for one in own.initializer),
            *(self._dense(one, one.values.name) for one in own.sparse_initializer),
        ]
        ports = (
            [helper.make_value_info(self._name(one.name), self._type(one.type)) for one in side]
            for side in (own.input, own.output)
        )
        return helper.make_graph(list(map(self._node, own.node)), "graph", *ports, tensors)

    def function(self, own: Any) -> Any:
        made = helper.make_function(
            self._domain(own.domain),
            self._name(own.name, "Function"),
            list(map(self._name, own.input)),
            list(map(self._name, own.output)),
            list(map(self._node, own.node)),
            self.opsets(own),
            [self._name(name, "a") for name in own.attribute],
        )
        made.attribute_proto.extend(self._attribute(one, is_named=False) for one in own.attribute_proto)
        if own.overload:
            made.overload = self._name(own.overload)
        return made

    def _node(self, own: Any) -> Any:
        is_call = _calls_a_function(own, self._model)
        made = helper.make_node(
            self._name(own.op_type, "Function") if is_call else own.op_type,
            list(map(self._name, own.input)),
            list(map(self._name, own.output)),
            self._name(own.name, "n"),
            domain=self._domain(own.domain) or None,
        )
        if is_call and own.overload:
            made.overload = self._name(own.overload)
        known = None if is_call else _attributes_by_operator().get((domain_of(own), own.op_type))
        for one in own.attribute:
            # Runtimes pass over an attribute whose name begins with an underscore.
            if is_call or (one.name in known if known is not None else not one.name.startswith("_")):
                made.attribute.append(self._attribute(one, is_named=not is_call))
        return made

    def _attribute(self, own: Any, is_named: bool) -> Any:
        """`is_named` says that its name is the operator's, and not the user's."""
        name = own.name if is_named else self._name(own.name, "a")
        made = AttributeProto(name=name, type=own.type)

        def text(value: bytes) -> bytes:
            if is_named and value.decode("latin-1").lower() in _documented_values(own.name):
                return value
            return _relettered(value) if is_named and name == "equation" else self._text(value)

        if own.ref_attr_name:
            made.ref_attr_name = self._name(own.ref_attr_name, "a")
        elif own.type == AttributeProto.SPARSE_TENSOR:
            return helper.make_attribute("value" if is_named else name, self._dense(own.sparse_tensor))
        elif own.type == AttributeProto.TENSOR:
            made.t.CopyFrom(self._tensor(own.t))
        elif own.type == AttributeProto.GRAPH:
            made.g.CopyFrom(self.graph(own.g))
        elif own.type == AttributeProto.TYPE_PROTO:
            made.tp.CopyFrom(self._type(own.tp))
        elif own.type == AttributeProto.STRING:
            made.s = text(own.s)
        elif own.type == AttributeProto.STRINGS:
            made.strings.extend(map(text, own.strings))
        elif own.type == AttributeProto.INT:
            made.i = own.i
        elif own.type == AttributeProto.INTS:
            made.ints.extend(own.ints)
        elif own.type == AttributeProto.FLOAT:
            made.f = own.f
        elif own.type == AttributeProto.FLOATS:
            made.floats.extend(own.floats)
        return made

    def _tensor(self, own: Any, name: str = "") -> Any:
        if own.data_type == onnx.TensorProto.STRING:
            texts = list(map(self._text, own.string_data))
            return helper.make_tensor(self._name(name), own.data_type, list(own.dims), texts)
        return numpy_helper.from_array(numpy_helper.to_array(own), self._name(name))

    def _dense(self, sparse: Any, name: str = "") -> Any:
        values, indices = map(numpy_helper.to_array, (sparse.values, sparse.indices))
        dense = np.full(tuple(sparse.dims), "" if values.dtype == object else 0, values.dtype)
        dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, dense.shape)] = values
        return self._tensor(numpy_helper.from_array(dense), name)

    def _type(self, own: Any) -> Any:
        kind = own.WhichOneof("value")
        if kind == "sequence_type":
            return helper.make_sequence_type_proto(self._type(own.sequence_type.elem_type))
        if kind == "optional_type":
            return helper.make_optional_type_proto(self._type(own.optional_type.elem_type))
        if kind != "tensor_type":
            return onnx.TypeProto()
        tensor = own.tensor_type
        sizes = [
            one.dim_value if one.HasField("dim_value") else self._name(one.dim_param, "size") or None
            for one in tensor.shape.dim
        ]
        return helper.make_tensor_type_proto(tensor.elem_type, sizes if tensor.HasField("shape") else None)


def _relettered(equation: bytes) -> bytes:
    """An Einsum's, with other letters in the same order, since that may decide the order of its axes."""
    letters = bytes(sorted({*equation} & {*string.ascii_letters.encode()}))
    others = bytes(sorted(string.ascii_letters.encode()[: len(letters)]))
    return bytes(
        one for one in equation.translate(bytes.maketrans(letters, others)) if one in others + b",.->"
    )
