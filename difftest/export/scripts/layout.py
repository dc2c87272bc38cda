"""A syntax tree as lines that fit a report."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from difftest.network.text import WIDTH, indented


def lines_of(statements: Sequence[ast.stmt], width: int = WIDTH) -> list[str]:
    return [
        line for statement in statements for line in _statement(ast.fix_missing_locations(statement), width)
    ]


def _statement(node: ast.stmt, width: int) -> list[str]:
    match node:
        case ast.Assign([target], value):
            return _broken(f"{_text(target).removeprefix('(').removesuffix(')')} = ", value, "", width)
        case ast.Expr(ast.Constant()):
            return []
        case ast.Expr(value):
            return _broken("", value, "", width)
        case ast.With() | ast.For() | ast.If(orelse=[]) | ast.FunctionDef(decorator_list=[]):
            head = ast.unparse(type(node)(**{**vars(node), "body": [ast.Pass()]})).splitlines()[0]
            lines = [_double_quoted(head), *indented(lines_of(node.body, width - 4))]
            return ["", *lines, ""] if isinstance(node, ast.FunctionDef) else lines
    lines = list(map(_double_quoted, ast.unparse(node).splitlines()))
    return ["", *filter(None, lines), ""] if isinstance(node, ast.ClassDef) else lines


def _broken(start: str, node: ast.expr, end: str, width: int) -> list[str]:
    if len(line := start + _text(node) + end) <= width:
        return [line]
    match node:
        case ast.Call(function, arguments, keywords) if arguments or keywords:
            opening, closing = f"{_text(function)}(", ")"
            items = [("", one) for one in arguments]
            items += [(f"{one.arg}=" if one.arg else "**", one.value) for one in keywords]
        case ast.Dict(keys, values):
            opening, closing = "{", "}"
            items = [(f"{_text(key)}: " if key else "**", one) for key, one in zip(keys, values, strict=True)]
        case ast.List(values):
            opening, closing, items = "[", "]", [("", one) for one in values]
        case _:
            return [line]
    inner = [", ".join(name + _text(one) for name, one in items) + ","]
    if len(inner[0]) > width - 4:
        inner = [line for name, one in items for line in _broken(name, one, ",", width - 4)]
    return [start + opening, *indented(inner), closing + end]


def _text(node: ast.expr) -> str:
    return _double_quoted(ast.unparse(node))


def _double_quoted(code: str) -> str:
    """Where `ast.unparse` has needed no double quote, each single one delimits a string."""
    return code if '"' in code else code.replace("'", '"')
