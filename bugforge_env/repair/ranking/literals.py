"""Evaluates the literals in a syntax tree."""

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple


class LiteralNode(NamedTuple):
    node: ast.expr
    value: Any


def evaluate_literal(node: ast.expr) -> LiteralNode | None:
    """Return `node` with its value, or None if it is not a literal."""
    try:
        return LiteralNode(node, ast.literal_eval(node))
    except ValueError, TypeError, OverflowError:
        return None


def find_literal_arguments(call: ast.Call) -> Iterator[LiteralNode]:
    """Yield the literal arguments of `call`, including those of nested calls, as in `f(linked_list([1, 2]))`."""
    for node in (*call.args, *(keyword.value for keyword in call.keywords)):
        if literal := evaluate_literal(node):
            yield literal
        elif isinstance(node, ast.Call):
            yield from find_literal_arguments(node)
