"""Converts doctest examples to equivalent assert statements."""

import ast
import doctest
import re
from contextlib import suppress

from bugforge_env.analysis.names import get_called_name
from bugforge_env.dataset.hidden_tests.assertions import is_assertion
from bugforge_env.patches.programs import dedent_code, try_parse_module

_DOCSTRING_OWNERS = (ast.Module, ast.ClassDef, ast.FunctionDef)


def read_examples(code: ast.Module, tests: str) -> list[doctest.Example]:
    """Return the examples in `tests`, and those in `code` if `tests` calls `testmod`.

    Return an empty list if `tests` has assertions.
    """
    text, tree = tests, try_parse_module(dedent_code(tests))
    if tree:
        if any(map(is_assertion, ast.walk(tree))):
            return []
        owners = [tree, code] if "testmod" in map(get_called_name, ast.walk(tree)) else [tree]
        nodes = (node for owner in owners for node in ast.walk(owner) if isinstance(node, _DOCSTRING_OWNERS))
        text = "\n\n".join(ast.get_docstring(node) or "" for node in nodes)
    with suppress(ValueError):
        return doctest.DocTestParser().get_examples(re.sub(r"(?m)^[ \t]*```.*$", "", text))
    return []


def convert_examples(examples: list[doctest.Example]) -> ast.Module:
    """Return a module with an assert for each of `examples` that expects a value.

    Expected values are omitted, since they are recomputed. Examples with options or an expected exception are skipped.
    """
    body: list[ast.stmt] = []
    for example in examples:
        tree = None if example.exc_msg or example.options else try_parse_module(example.source)
        match tree and tree.body:
            case [ast.Expr(ast.Call(ast.Name("print"), [value], []))] if example.want:
                body.append(_make_assert(ast.Call(ast.Name("str"), [value])))
            case [ast.Expr(value)] if example.want:
                body.append(_make_assert(value))
            case [*statements]:
                body += statements
    return ast.Module(body)


def _make_assert(value: ast.expr) -> ast.stmt:
    return ast.Assert(ast.Compare(value, [ast.Eq()], [ast.Constant(...)]))
