"""Selects the function of an answer that the tests call, if the description renamed the function or named none."""

import ast
from collections.abc import Iterator, Sequence

from bugforge_env.dataset.definitions import collect_names
from bugforge_env.dataset.entry_points import ENTRY_POINT_ALIAS
from bugforge_env.patches.programs import try_parse_module

_MAX_ENTRY_POINTS = 5


def bind_entry_points(code: str, expected: Sequence[str]) -> list[str]:
    """Return copies of `code` that each bind a different function to `ENTRY_POINT_ALIAS`, the most likely first.

    The answer passes if any copy does. If some functions have an `expected` name, only those are bound. Otherwise
    all are, starting with those that no other function uses.
    """
    functions = list(_find_functions(tree)) if (tree := try_parse_module(code)) else []
    callees = {name: callee for name, callee, _ in functions}
    non_test_functions = [(name, node) for name, _, node in functions if name != "main" and not name.startswith("test")]
    used_names = {other for name, node in non_test_functions for other in _collect_references(node) - {name}}
    unused_names = [name for name, _ in reversed(non_test_functions) if name not in used_names]
    matching_names = [name for name in expected if name in callees]
    names = dict.fromkeys(matching_names or [*unused_names, *reversed(callees)])
    return [f"{code}\n{ENTRY_POINT_ALIAS} = {callees[name]}\n" for name in list(names)[:_MAX_ENTRY_POINTS]] or [code]


def _find_functions(tree: ast.Module) -> Iterator[tuple[str, str, ast.stmt]]:
    """Yield the name of each function in `tree`, an expression that evaluates to it, and its definition."""
    for node in tree.body:
        match node:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)], ast.Lambda() | ast.Name()):
                yield name, name, node
            case ast.ClassDef(owner, body=members):
                for member in members:
                    if isinstance(member, ast.FunctionDef) and not member.name.startswith("_"):
                        yield member.name, f"lambda *a, **k: {owner}().{member.name}(*a, **k)", member


def _collect_references(node: ast.stmt) -> set[str]:
    return collect_names(node) | {inner.attr for inner in ast.walk(node) if isinstance(inner, ast.Attribute)}
