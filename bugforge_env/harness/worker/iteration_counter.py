"""Limits the work of long tests by counting loop iterations and calls, with code that is compiled into the program.

Tracing lines makes a loop about six times slower, and this counter less than one and a half. Both are deterministic.
"""

from collections.abc import Callable
from importlib import import_module
from sys import _getframe, maxsize
from types import CodeType
from typing import Any

LINES_PER_ITERATION = 2
"""The work that an iteration or a call counts as. A loop executes at least its header and one statement."""

_TOKENS, _REFILL = "@tokens", "@refill"  # Python source cannot spell these names
_REFILL_COUNT = 256
_BLOCK_OWNERS = frozenset({"For", "AsyncFor", "While", "FunctionDef", "AsyncFunctionDef"})


class IterationCounter:
    """Each iteration pops a token from a list, so Python code runs only when the list is empty."""

    def __init__(self, on_limit_exceeded: Callable[[int], None]) -> None:
        self._on_limit_exceeded = on_limit_exceeded
        self._tokens: list[bool] = []
        self._remaining_count = maxsize
        self.hooks: dict[str, object] = {_TOKENS: self._tokens, _REFILL: self._refill_tokens}
        """The globals that the result of `compile_with_counter` needs."""

    def start_counting(self, max_lines: int) -> None:
        self._tokens.clear()
        self._remaining_count = max_lines // LINES_PER_ITERATION

    def _refill_tokens(self) -> bool:
        if self._remaining_count <= 0:
            self._on_limit_exceeded(_getframe(1).f_lineno)
        self._remaining_count -= _REFILL_COUNT
        self._tokens += [True] * (_REFILL_COUNT - 1)
        return True


def compile_with_counter(code: str, filename: str) -> CodeType:
    """Compile `code` so that each iteration of a loop or comprehension, and each call of a function, pops a token."""
    ast: Any = import_module("ast")  # few jobs need it, and it would slow every fork
    tree = compile(code, filename, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)

    def make_pop(position_node: Any) -> Any:
        """Return the expression `tokens.pop() if tokens else refill()`, which is always true."""
        location = {"lineno": position_node.lineno, "col_offset": 0}
        tokens, refill = ast.Name(_TOKENS, **location), ast.Name(_REFILL, **location)
        return ast.IfExp(
            tokens,
            ast.Call(ast.Attribute(tokens, "pop", **location), **location),
            ast.Call(refill, **location),
            **location,
        )

    for node in list(ast.walk(tree)):
        kind = type(node).__name__
        if kind in _BLOCK_OWNERS:
            index = int("Def" in kind and ast.get_docstring(node, clean=False) is not None)
            node.body.insert(index, ast.copy_location(ast.Expr(make_pop(node)), node))
        elif kind == "comprehension":
            node.ifs.insert(0, make_pop(node.iter))
        elif kind == "Lambda":
            node.body = ast.copy_location(ast.BoolOp(ast.And(), [make_pop(node), node.body]), node.body)
    compiled: CodeType = compile(tree, filename, "exec", dont_inherit=True)
    return compiled
