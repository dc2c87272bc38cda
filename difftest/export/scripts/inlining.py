"""Straight-line code for one case, from a built-in adapter's own functions.

Calls are replaced by their bodies, branches that the case decides are taken, loops over known values are
written out, and whatever only turns an error into a refusal is dropped. So a script is the code that the
backend ran, and reads as if it had been written for that case.

A `Constant` may hold any known value here. It is written out when its statement is emitted.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from difftest.case import Case
from difftest.case.hashed import Array
from difftest.export.scripts.adapter_source import REFUSAL, AdapterSource
from difftest.export.scripts.known_values import (
    Evaluator,
    KnownModel,
    Unknown,
    can_be_written,
    stored_names,
    written,
)
from difftest.worker.second_opinion import CHECKER
from difftest.worker.validity import check_graph

_LONGEST_IN_PLACE = 60  # characters of a known value that gets no variable
Variables = dict[str, ast.expr]  # what stands for each of a function's names


class StageEnded(Exception):
    """The script has all that it needs."""


@dataclass
class Closure:
    function: ast.FunctionDef | ast.Lambda
    variables: Variables
    attributes: Variables = field(default_factory=dict)


@dataclass
class _Frame:
    """One call."""

    variables: Variables
    mutated: set[str] = field(default_factory=set)  # its lists and dicts that change in place
    own: dict[str, str] = field(default_factory=dict)  # the script's variable for each that it has set
    result_name: str = "result"
    may_skip: bool = False  # the statements at hand may run any number of times


def known(value: Any) -> ast.Constant:
    return ast.Constant(value)


def variable(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


class Inliner:
    def __init__(
        self, source: AdapterSource, array: Callable[[Array], str], reserved: Iterable[str], last_stage: str
    ) -> None:
        """It raises StageEnded after `last_stage`, and Unknown for code that it cannot write."""
        self._source, self._array, self._last_stage = source, array, last_stage
        self._evaluator = Evaluator(source)
        self._taken = {*reserved, *source.imports, *source.definitions}
        self._block: list[ast.stmt] = []
        self._values: dict[int, tuple[Any, str]] = {}  # the known values that have a variable, by their id
        self._active: list[ast.AST] = []
        self._frame = _Frame({})
        self._exported: ast.expr | None = None  # the bytes of `proto`

    def run(self, text: str, variables: Variables, block: list[ast.stmt]) -> None:
        """Add the statements of `text` to `block`. `variables` gets those that it sets."""
        self._block, self._frame = block, _Frame(variables, own={"actual": "actual"})
        self._statements(ast.parse(text).body)

    def without_unused(self, *blocks: list[ast.stmt]) -> None:
        """Drop the variables that were set in case something would read them, and that nothing has."""
        nodes = [node for block in blocks for statement in block for node in ast.walk(statement)]
        read = {one.id for one in nodes if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Load)}
        unused = {"proto", *(name for _, name in self._values.values())} - read
        for block in (*blocks, *(one.body for one in nodes if isinstance(one, (ast.With, ast.FunctionDef)))):
            block[:] = [
                one for one in block if not (isinstance(one, ast.Assign) and stored_names(one) & unused)
            ]

    def _statements(self, statements: Sequence[ast.stmt]) -> ast.expr | None:
        """What they return, if they do."""
        return next(filter(None, map(self._statement, statements)), None)

    def _statement(self, node: ast.stmt) -> ast.expr | None:
        match node:
            case ast.Return(value):
                if self._frame.may_skip:
                    raise Unknown("an early return")
                return self._value_or_closure(value) if value else known(None)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self._value_or_closure(value, getattr(target, "id", "result")))
            case ast.Assign(targets, value):
                self._emit(ast.Assign(list(map(self._expression, targets)), self._expression(value)))
            case ast.FunctionDef(name):
                self._frame.variables[name] = known(Closure(node, self._frame.variables))
            case ast.Expr(value):
                if not isinstance(result := self._parts(value), (ast.Constant, ast.Name)):
                    self._emit(ast.Expr(result))
            case ast.If(_, [*_, ast.Raise(ast.Call(ast.Name(name)))], []) if name == REFUSAL:
                pass
            case ast.Try(body, handlers, [], []) if all(
                isinstance(one.body[-1], ast.Raise) for one in handlers
            ):
                return self._statements(body)
            case ast.If():
                return self._branch(node)
            case ast.For():
                self._loop(node)
            case ast.With():
                return self._with(node)
            case ast.Raise() | ast.Import() | ast.ImportFrom():
                self._emit(self._children(node))
            case _:
                raise Unknown(type(node).__name__)
        return None

    def _branch(self, node: ast.If) -> ast.expr | None:
        if isinstance(test := self._expression(node.test), ast.Constant):
            return self._statements(node.body if test.value else node.orelse)
        self._emit(written_if := ast.If(test, [], []))
        self._fill(written_if.body, node.body)
        self._fill(written_if.orelse, node.orelse)
        return None

    def _loop(self, node: ast.For) -> None:
        if (items := self._items(node.iter)) is None:
            items_read = self._expression(node.iter)
            self._emit(loop := ast.For(self._expression(node.target), items_read, [], []))
            self._fill(loop.body, node.body)
        for item in items or ():
            self._assign(node.target, known(item))
            self._statements(node.body)

    def _fill(self, block: list[ast.stmt], statements: list[ast.stmt]) -> None:
        frame, outer = self._frame, self._frame.may_skip
        with self._inside(block):
            frame.may_skip = True
            self._statements(statements)
            frame.may_skip = outer

    def _with(self, node: ast.With) -> ast.expr | None:
        self._emit(opened := ast.With([self._children(item) for item in node.items], []))
        with self._inside(opened.body):
            result = self._statements(node.body)
            return result and self._named("result", result)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        frame = self._frame
        match target, value:
            case ast.Tuple(targets), ast.Tuple(values):
                for one, own in zip(targets, values, strict=True):
                    self._assign(one, own)
            case ast.Tuple(targets), ast.Constant(values):
                self._assign(target, ast.Tuple(list(map(known, values))))  # type: ignore[arg-type]
            case ast.Attribute(_, name), ast.Constant(Closure()):
                self._evaluator.value(target.value, frame.variables).attributes[name] = value
            case ast.Name(name), ast.Constant(own) if not frame.may_skip and not (
                name in frame.mutated and isinstance(own, (list, dict))
            ):
                frame.variables[name] = self._named(name, value)
            case ast.Name(name), ast.Name() if name not in frame.own and not frame.may_skip:
                frame.variables[name] = value
            case _:
                if frame.may_skip and stored_names(target) & (frame.variables.keys() - frame.own.keys()):
                    raise Unknown("a value that is only sometimes replaced")
                self._emit(ast.Assign([self._expression(target)], value))

    def _named(self, name: str, value: ast.expr) -> ast.expr:
        """`value`, so that it is computed once and can be read often."""
        if isinstance(value, ast.Name):
            return value
        if isinstance(value, ast.Constant):
            is_long = can_be_written(value.value) and len(repr(value.value)) > _LONGEST_IN_PLACE
            if not is_long or id(value.value) in self._values:
                return value
        self._emit(ast.Assign([ast.Name(name := self._fresh(name), ast.Store())], value))
        if isinstance(value, ast.Constant):
            self._values[id(value.value)] = value.value, name
            return value
        return variable(name)

    def _value_or_closure(self, node: ast.expr, result_name: str = "") -> ast.expr:
        if isinstance(node, ast.Lambda):
            return known(Closure(node, self._frame.variables))
        return self._expression(node, result_name or self._frame.result_name)

    def _expression(self, node: ast.expr, result_name: str = "result") -> ast.expr:
        variables = self._frame.variables
        if isinstance(node, (ast.Name, ast.Tuple)) and isinstance(node.ctx, ast.Store):
            return self._children(node) if isinstance(node, ast.Tuple) else self._stored(node.id)
        if isinstance(node, ast.Name) and node.id in variables:
            return variables[node.id]
        with contextlib.suppress(Unknown):
            if not isinstance(getattr(node, "ctx", None), ast.Store):
                value = self._evaluator.value(node, variables)
                if can_be_written(value) or isinstance(value, (Case, KnownModel)):
                    return known(value)
        return self._parts(node, result_name)

    def _parts(self, node: ast.expr, result_name: str = "result") -> ast.expr:
        """An expression whose value is not known."""
        match node:
            case ast.Call():
                return self._call(node, result_name)
            case ast.Attribute(owner, name):
                match self._expression(owner):
                    case ast.Constant(model) if isinstance(model, KnownModel) and name in model.variables:
                        return variable(model.variables[name])
                    case ast.Constant(run) if isinstance(run, Closure) and name in run.attributes:
                        return run.attributes[name]
                    case other:
                        return ast.Attribute(other, name, node.ctx)
            case ast.IfExp() if isinstance(test := self._expression(node.test), ast.Constant):
                return self._expression(node.body if test.value else node.orelse, result_name)
            case ast.ListComp() | ast.GeneratorExp() | ast.DictComp() | ast.SetComp():
                return self._comprehension(node)
            case ast.Lambda():
                return self._lambda(node)
            case ast.List(items):
                return ast.List(_spread(map(self._expression, items)))
        return cast(ast.expr, self._children(node))

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp | ast.DictComp | ast.SetComp) -> ast.expr:
        loop, *inner = node.generators
        items = None if inner or loop.ifs else self._items(loop.iter)
        if items is None:
            outermost = self._expression(loop.iter)  # as in Python, it is outside the scope of the rest
            with self._shadowing(stored_names(node)), self._inside([]) as statements:
                rest = copy.copy(node)
                rest.generators = [ast.comprehension(loop.target, known(None), loop.ifs, 0), *inner]
                result: Any = self._children(rest)
            result.generators[0].iter = outermost
            if statements:
                raise Unknown("statements in a comprehension")
            return cast(ast.expr, result)
        rows = []
        for item in items:
            with self._shadowing(()):
                self._assign(loop.target, known(item))
                parts = (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,)
                rows.append(list(map(self._expression, parts)))
        values = [row[-1] for row in rows]
        return (
            ast.Dict([row[0] for row in rows], values) if isinstance(node, ast.DictComp) else ast.List(values)
        )

    def _lambda(self, node: ast.Lambda) -> ast.expr:
        """It becomes a function if what it calls has statements."""
        names = [one.arg for one in ast.walk(node.args) if isinstance(one, ast.arg)]
        with self._shadowing(names), self._inside([]) as statements:
            result = self._expression(node.body)
        if not statements:
            return ast.Lambda(node.args, result)
        with self._inside(statements):
            self._emit(ast.Return(result))
        name = ast.unparse(getattr(node.body, "func", node.body))
        self._block.append(ast.FunctionDef(name, node.args, statements, []))
        return variable(name)

    def _items(self, node: ast.expr) -> list[Any] | None:
        with contextlib.suppress(Unknown):
            return list(self._evaluator.value(node, self._frame.variables))
        return None

    def _call(self, node: ast.Call, result_name: str) -> ast.expr:
        function = self._expression(node.func)
        closure = self._closure_of(function)
        names = [one.arg for one in closure.function.args.args] if closure else []
        result_names = itertools.chain(names, itertools.repeat("result"))
        arguments = _spread(map(self._expression, node.args, result_names))
        keywords: list[ast.keyword] = []
        for keyword in map(self._children, node.keywords):
            match keyword:
                case ast.keyword(None, ast.Constant(dict(given))):
                    keywords += (ast.keyword(key, known(value)) for key, value in given.items())
                case ast.keyword(None, ast.Dict(keys, values)):
                    keywords += (ast.keyword(key.value, one) for key, one in zip(keys, values, strict=True))  # type: ignore[union-attr]
                case _:
                    keywords.append(keyword)
        call = ast.Call(function, arguments, keywords)
        if ast.unparse(node.func) == "run_exported":
            return self._on_exported_graph(call)
        if self._exported and ast.unparse(function) == "proto.SerializeToString":
            return self._exported
        if closure:
            start, taken = len(self._block), set(self._taken)
            with contextlib.suppress(Unknown):
                return self._inlined(closure, call, result_name)
            self._block[start:], self._taken = [], taken  # the script defines the function instead
        return call

    def _closure_of(self, function: ast.expr) -> Closure | None:
        match function:
            case ast.Constant(Closure() as closure):
                return closure
            case ast.Name(name) if isinstance(found := self._source.definitions.get(name), ast.FunctionDef):
                return None if found.decorator_list or found in self._active else Closure(found, {})
        return None

    def _inlined(self, closure: Closure, call: ast.Call, result_name: str) -> ast.expr:
        function, outer = closure.function, self._frame
        body = function.body if isinstance(function, ast.FunctionDef) else [ast.Return(function.body)]
        self._frame = _Frame(dict(closure.variables), _mutated_in(function), result_name=result_name)
        self._active.append(function)
        try:
            for name, value in _bound(function.args, call):
                self._frame.variables[name] = (
                    value if _is_packed(function, name) else self._named(name, value)
                )
            result = self._statements(body) or known(None)
        finally:
            self._frame = outer
            self._active.pop()
        if self._source.stages.get(getattr(function, "name", "")) == self._last_stage:
            self._named(result_name, result)
            raise StageEnded
        return result

    def _on_exported_graph(self, call: ast.Call) -> ast.expr:
        """As `run_exported` does, but that the graph is taken to have all the inputs."""
        convert, model, graph = call.args
        own: KnownModel = model.value  # type: ignore[attr-defined]
        self._exported = self._named("serialized", graph)
        loading = ast.Call(ast.Attribute(variable("onnx"), "load_from_string"), [self._exported], [])
        self._emit(ast.Assign([ast.Name("proto", ast.Store())], loading))
        if self._last_stage == CHECKER:
            self._emit(ast.Expr(ast.Call(variable(check_graph.__name__), [self._exported], [])))
            raise StageEnded
        given_options: Any = {one.arg: cast(ast.Constant, one.value).value for one in call.keywords}
        options = {**own.options, **given_options}
        given = dataclasses.replace(own, options=options, variables={**own.variables, "onnx": "proto"})
        closure = self._closure_of(convert)
        assert closure is not None
        return self._inlined(closure, ast.Call(convert, [known(given)], []), "run")

    def _children(self, node: Any) -> Any:
        def rewritten(child: Any) -> Any:
            if isinstance(child, list):
                return list(map(rewritten, child))
            if isinstance(child, ast.expr):
                return self._expression(child)
            return self._children(child) if isinstance(child, ast.AST) else child

        return type(node)(**{name: rewritten(child) for name, child in ast.iter_fields(node)})

    def _stored(self, name: str) -> ast.expr:
        frame = self._frame
        if name not in frame.own:
            frame.own[name] = name if name == "_" else self._fresh(name)
        frame.variables[name] = variable(frame.own[name])
        return ast.Name(frame.own[name], ast.Store())

    def _fresh(self, name: str) -> str:
        names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        self._taken.add(name := next(one for one in names if one not in self._taken))
        return name

    def _emit(self, statement: ast.stmt) -> None:
        inliner = self

        class Writing(ast.NodeTransformer):
            def visit_Constant(self, node: ast.Constant) -> ast.expr:
                named = inliner._values.get(id(node.value))
                return variable(named[1]) if named else written(node.value, inliner._array)

        for name, child in ast.iter_fields(statement):  # each by itself, so that an empty body stays the same
            if isinstance(child, ast.AST):
                setattr(statement, name, Writing().visit(_copied(child)))
            elif isinstance(child, list):
                child[:] = [Writing().visit(_copied(one)) for one in child]
        self._block.append(statement)

    @contextlib.contextmanager
    def _inside(self, block: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
        outer, self._block = self._block, block
        try:
            yield block
        finally:
            self._block = outer

    @contextlib.contextmanager
    def _shadowing(self, names: Iterable[str]) -> Iterator[None]:
        outer, own = self._frame, {name: name for name in names}
        self._frame = _Frame(outer.variables | {name: variable(name) for name in own}, own=own)
        try:
            yield
        finally:
            self._frame = outer


def _spread(expressions: Iterable[ast.expr]) -> list[ast.expr]:
    """With the items of what is starred in its place, where those are known."""
    items: list[ast.expr] = []
    for expression in expressions:
        match expression:
            case ast.Starred(ast.Constant(values)):
                items += map(known, cast(Iterable[Any], values))
            case ast.Starred(ast.Tuple(own) | ast.List(own)):
                items += own
            case _:
                items.append(expression)
    return items


def _copied(node: ast.AST) -> ast.AST:
    """With the very same known values."""
    return copy.deepcopy(node, {id(one): one for one in ast.walk(node) if isinstance(one, ast.Constant)})


def _mutated_in(function: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(function):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))) | ast.Subscript(
                ast.Name(name), _, ast.Store()
            ):
                names.add(name)
    return names


def _is_packed(function: ast.FunctionDef | ast.Lambda, name: str) -> bool:
    return name in (one.arg for one in (function.args.vararg, function.args.kwarg) if one)


def _bound(parameters: ast.arguments, call: ast.Call) -> Iterator[tuple[str, ast.expr]]:
    names = [one.arg for one in parameters.args]
    keywords = {one.arg: one.value for one in call.keywords}
    defaults = dict(zip(names[::-1], parameters.defaults[::-1], strict=False))
    given = dict(zip(names, call.args, strict=False))
    for name in names:
        yield name, given.get(name) or keywords.pop(name, None) or defaults[name]
    if parameters.vararg:
        yield parameters.vararg.arg, ast.Tuple(call.args[len(names) :])
    if parameters.kwarg:
        whole = keywords.get(None) or ast.Dict(list(map(known, keywords)), list(keywords.values()))
        yield parameters.kwarg.arg, whole
