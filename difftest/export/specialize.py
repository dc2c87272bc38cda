"""Rewrite an adapter's source for one case, so that a script and the backend are the same code.

Whatever follows from the case alone becomes a literal, branches not taken go, and the rest of `model` becomes
globals. Edits are made in the text, so comments and layout stay as they were written.
"""

from __future__ import annotations

import ast
import builtins
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

STATIC_NAMES = ("model", "case")
SCRIPT_GLOBALS = ("module", "weights", "example_args", "example_inputs")
_UNKNOWN = object()


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def specialize(source: str, scope: Mapping[str, Any]) -> str:
    """`scope` holds `model`, `case` and the pure helpers that expressions on them may call."""
    while edit := next(_Pass(source, scope).edits(), None):
        source = source[: edit.start] + edit.text + source[edit.end :]
    return re.sub(r":\n\n+(?= )", ":\n", source)  # what stood first in a block may be gone


def literal(value: Any) -> str:
    """`value` as source, with double quotes like the code around it."""
    text = repr(value)
    return text.replace("'", '"') if '"' not in text and "\\" not in text else text


def _only_declines(node: ast.Try) -> bool:
    """Whether a `try` only turns a refusal into `Unsupported`, which a script has no use for."""
    handling = (ast.unparse(handler.body[-1]) for handler in node.handlers)
    return not (node.orelse or node.finalbody) and all(
        "raise difftest.Unsupported" in text for text in handling
    )


class _Pass:
    def __init__(self, source: str, scope: Mapping[str, Any]) -> None:
        self._source = source
        self._scope = scope
        self._lines = source.splitlines(keepends=True)
        self._tree = ast.parse(source)

    def edits(self) -> Iterator[_Edit]:
        """Outermost first, so that a branch not taken is gone before anything in it is evaluated."""
        stack: list[tuple[ast.AST, ast.AST]] = [(self._tree, self._tree)]
        while stack:
            node, parent = stack.pop()
            if isinstance(node, ast.stmt):
                yield from self._statement_edits(node, parent)
            elif isinstance(node, ast.expr):
                yield from self._expression_edits(node, parent)
            elif isinstance(node, ast.comprehension):
                for test in node.ifs:
                    if self._value(test, constant=True) is True:
                        yield _Edit(self._source.rindex("if", 0, self._start(test)) - 1, self._end(test), "")
            if not isinstance(node, ast.JoinedStr):  # positions inside are unreliable before Python 3.12
                stack += [(child, node) for child in reversed(list(ast.iter_child_nodes(node)))]

    def _offset(self, line: int, column: int = 0) -> int:
        before = sum(map(len, self._lines[: line - 1]))
        return before + (len(self._lines[line - 1].encode()[:column].decode()) if column else 0)

    def _start(self, node: Any) -> int:
        return self._offset(node.lineno, node.col_offset)

    def _end(self, node: Any) -> int:
        return self._offset(node.end_lineno, node.end_col_offset)

    def _replace(self, node: ast.AST, text: str) -> _Edit:
        return _Edit(self._start(node), self._end(node), text)

    def _first_line(self, node: ast.stmt) -> int:
        """Of a statement together with the comment above it."""
        line = node.lineno
        while line > 1 and self._lines[line - 2].lstrip().startswith("#"):
            line -= 1
        return line

    def _value(self, node: ast.expr, constant: bool = False) -> Any:
        """The value of an expression on the case alone; with `constant`, also of one on literals alone."""
        names = {
            name.id
            for name in ast.walk(node)
            if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Load)
        }
        bound = {
            name.id
            for name in ast.walk(node)
            if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)
        }
        free = names - bound - (set() if constant else set(vars(builtins)))
        if not free <= set(self._scope) | set(vars(builtins)) or not (
            free & set(self._scope) or (constant and not free)
        ):
            return _UNKNOWN
        if any(isinstance(part, ast.Attribute) and part.attr in SCRIPT_GLOBALS for part in ast.walk(node)):
            return _UNKNOWN
        try:
            value = eval(compile(ast.Expression(node), "<adapter>", "eval"), dict(self._scope))
            ast.literal_eval(repr(value))
        except Exception:  # it is no literal, or it sits in a function that this case never reaches
            return _UNKNOWN
        return value

    def _statement_edits(self, node: ast.stmt, parent: ast.AST) -> Iterator[_Edit]:
        block = next(body for _, body in ast.iter_fields(parent) if isinstance(body, list) and node in body)
        if isinstance(node, ast.FunctionDef):
            yield from self._signature_edits(node)
        elif isinstance(node, ast.If) and (taken := self._value(node.test, constant=True)) is not _UNKNOWN:
            yield self._take_branch(node, node.body if taken else node.orelse, block)
        elif isinstance(node, ast.Assign) and [ast.unparse(target) for target in node.targets] == ["case"]:
            yield self._remove(node, block, with_comment=False)
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == ast.unparse(node.value):
            yield self._remove(node, block)
        elif isinstance(node, ast.Try) and _only_declines(node):
            yield self._take_branch(node, node.body, block)
        elif isinstance(node, ast.AnnAssign) and node.value:
            yield _Edit(self._end(node.target), self._end(node.annotation), "")
        elif isinstance(node, (ast.Return, ast.Raise)) and node is not block[-1]:
            yield _Edit(self._offset(node.end_lineno + 1), self._offset(block[-1].end_lineno + 1), "")  # type: ignore[operator]
        elif isinstance(node, ast.Pass) and len(block) > 1:
            yield self._remove(node, block)

    def _remove(self, node: Any, block: list[ast.stmt], with_comment: bool = True) -> _Edit:
        filler = " " * node.col_offset + "pass\n" if len(block) == 1 else ""
        first = self._first_line(node) if with_comment else node.lineno
        return _Edit(self._offset(first), self._offset(node.end_lineno + 1), filler)

    def _take_branch(self, node: Any, branch: list[Any], block: list[ast.stmt]) -> _Edit:
        start, end, indent = (
            self._offset(node.lineno),
            self._offset(node.end_lineno + 1),
            " " * node.col_offset,
        )
        is_elif = self._source.startswith("elif", self._start(node))
        if not branch:
            return _Edit(start, end, "") if is_elif else self._remove(node, block)
        text = self._source[
            self._offset(self._first_line(branch[0])) : self._offset(branch[-1].end_lineno + 1)
        ]
        if self._source.startswith("elif", self._start(branch[0])):
            return _Edit(start, self._start(branch[0]) + (0 if is_elif else len("el")), indent)
        return _Edit(
            start,
            end,
            f"{indent}else:\n{text}" if is_elif else textwrap.indent(textwrap.dedent(text), indent),
        )

    def _signature_edits(self, node: ast.FunctionDef) -> Iterator[_Edit]:
        arguments = node.args
        every = [*arguments.args, *arguments.kwonlyargs, *filter(None, (arguments.vararg, arguments.kwarg))]
        if node.decorator_list and ast.unparse(node.decorator_list[0]).startswith("difftest."):
            yield _Edit(self._offset(node.decorator_list[0].lineno), self._offset(node.lineno), "")
        elif node.returns or any(argument.annotation or argument.arg in STATIC_NAMES for argument in every):
            header_end = (
                self._source.index(":", self._end(node.returns))
                if node.returns
                else self._source.rindex(":", 0, self._offset(self._first_line(node.body[0])))
            )
            for argument in every:
                argument.annotation = None
            arguments.args = [argument for argument in arguments.args if argument.arg not in STATIC_NAMES]
            yield _Edit(self._start(node), header_end, f"def {node.name}({ast.unparse(arguments)})")

    def _expression_edits(self, node: ast.expr, parent: ast.AST) -> Iterator[_Edit]:
        if (
            isinstance(node, ast.Attribute)
            and ast.unparse(node.value) == "model"
            and node.attr in SCRIPT_GLOBALS
        ):
            yield self._replace(node, node.attr)
        elif ast.unparse(node) == "difftest.Unsupported":
            yield self._replace(node, "NotImplementedError")
        elif (
            isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
            and (value := self._value(node)) is not _UNKNOWN
        ):
            yield self._replace(node, literal(value))
        elif isinstance(node, ast.IfExp) and (taken := self._value(node.test, constant=True)) is not _UNKNOWN:
            yield self._keep_only(node, node.body if taken else node.orelse)
        elif isinstance(node, ast.BoolOp):
            yield from self._boolean_edits(node, is_test=getattr(parent, "test", None) is node)
        elif isinstance(node, ast.JoinedStr):
            yield from self._f_string_edits(node)
        elif isinstance(node, ast.Call):
            yield from self._call_edits(node)

    def _keep_only(self, node: ast.expr, part: ast.expr) -> _Edit:
        text = self._source[self._start(part) : self._end(part)]
        needs_brackets = isinstance(part, (ast.NamedExpr, ast.Lambda)) or (
            "\n" in text and not isinstance(part, (ast.Call, ast.Dict, ast.List))
        )
        return self._replace(node, f"({text})" if needs_brackets else text)

    def _boolean_edits(self, node: ast.BoolOp, is_test: bool) -> Iterator[_Edit]:
        deciding = isinstance(node.op, ast.Or)
        for position, operand in enumerate(node.values):
            if (value := self._value(operand, constant=True)) is _UNKNOWN:
                continue
            rest = (
                node.values[: position + 1]
                if bool(value) == deciding
                else [other for other in node.values if other is not operand]
            )
            if (
                bool(value) == deciding
                and is_test
                and all(isinstance(other, ast.Name) for other in rest[:-1])
            ):
                yield self._replace(node, repr(deciding))
            elif len(rest) < len(node.values) and (
                bool(value) == deciding or isinstance(value, bool) or operand is not node.values[-1]
            ):
                yield self._replace(
                    node, ast.unparse(rest[0] if len(rest) == 1 else ast.BoolOp(node.op, rest))
                )

    def _f_string_edits(self, node: ast.JoinedStr) -> Iterator[_Edit]:
        for position, part in enumerate(node.values):
            if (
                isinstance(part, ast.FormattedValue)
                and (value := self._value(ast.copy_location(ast.JoinedStr([part]), node))) is not _UNKNOWN
            ):
                node.values[position] = ast.Constant(value)
                yield self._replace(node, ast.unparse(node))

    def _call_edits(self, node: ast.Call) -> Iterator[_Edit]:
        every = [*node.args, *node.keywords]
        for position, argument in enumerate(every):
            if isinstance(argument, ast.Name) and argument.id in STATIC_NAMES:
                if position + 1 < len(every):
                    yield _Edit(self._start(argument), self._start(every[position + 1]), "")
                elif position:
                    yield _Edit(self._source.rindex(",", 0, self._start(argument)), self._end(argument), "")
                else:
                    yield _Edit(self._end(node.func), self._end(node), "()")
