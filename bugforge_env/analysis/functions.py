"""The line spans of the functions and methods in a module."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from bugforge_env import source

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef


class FunctionSpan(NamedTuple):
    """The 1-based, inclusive line numbers of a function that is not nested in another function."""

    name: str
    class_name: str
    """The name of the enclosing class, or "" for a module-level function."""
    first_line: int
    """The line of the first decorator, or of `def` if there is no decorator."""
    header_line: int
    """The line of `def`."""
    first_body_line: int
    last_line: int

    @property
    def body_lines(self) -> range:
        return range(self.first_body_line, self.last_line + 1)


@lru_cache(maxsize=64)
def list_functions(code: str) -> tuple[FunctionSpan, ...]:
    """Return the spans of the functions and methods in `code`, in source order, or () if `code` does not parse."""
    try:
        return tuple(_walk_functions(source.parse_source(code, "code"), ""))
    except SyntaxError:
        return ()


def _walk_functions(parent: ast.AST, class_name: str) -> Iterator[FunctionSpan]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, FunctionNode):
            first_line, body_line = get_first_line(node), get_first_line(node.body[0])
            yield FunctionSpan(node.name, class_name, first_line, node.lineno, body_line, node.end_lineno or body_line)
        elif not isinstance(node, ast.expr):
            yield from _walk_functions(node, node.name if isinstance(node, ast.ClassDef) else class_name)


def get_first_line(statement: ast.stmt) -> int:
    """Return the first line number of `statement`, including its decorators."""
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
