"""Represents a suite as a flat list of statements, so that it can be truncated after any test."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy

from bugforge_env.dataset.definitions import (
    collect_names,
    find_required_definitions,
    get_defined_name,
    unparse_statements,
)
from bugforge_env.errors import InputError

Statements = list[ast.stmt]


def flatten_check_function(tests: ast.Module, callee: str) -> Statements:
    """Return the body of HumanEval's `check(candidate)` as top-level statements that call `callee`.

    LLMEval redefines `check` to call the original and additional checks. These are inlined too.
    """
    checks: dict[str, ast.FunctionDef] = {}
    other_statements: Statements = []
    for node in tests.body:
        match node:
            case ast.FunctionDef(name, ast.arguments(args=[first])) if name == "check" or first.arg == "candidate":
                checks[name] = node
            case ast.Assign([ast.Name(name)], ast.Name(original_name)) if original_name in checks:
                checks[name] = checks[original_name]
            case ast.Assign([ast.Name("METADATA")]) | ast.Expr(ast.Call(ast.Name("check"))):
                pass
            case _:
                other_statements.append(node)
    body = [*other_statements, *(_inline_check("check", checks, callee) if "check" in checks else ())]
    helpers = {name: check for name, check in checks.items() if name == check.name != "check"}
    return [*find_required_definitions(ast.Module(body, []), helpers.values()), *filter(_has_effect, body)]


def _inline_check(name: str, checks: Mapping[str, ast.FunctionDef], callee: str) -> Iterator[ast.stmt]:
    other_checks = {other: check for other, check in checks.items() if other != name}
    for node in rename_variable(checks[name].body, checks[name].args.args[0].arg, callee):
        match node:
            case ast.Expr(ast.Call(ast.Name(inner), [ast.Name()])) if inner in other_checks:
                yield from _inline_check(inner, other_checks, callee)
            case _:
                yield node


def _has_effect(node: ast.stmt) -> bool:
    match node:
        case ast.Assert(ast.Constant(True)) | ast.Expr(ast.Constant() | ast.Name()) | ast.Pass():
            return False
    return True


def rename_variable(statements: Statements, old: str, new: str) -> Statements:
    """Return copies of `statements` with the variable `old` renamed to `new`."""
    copies = deepcopy(statements)
    for node in ast.walk(ast.Module(copies, [])):
        if isinstance(node, ast.Name) and node.id == old:
            node.id = new
    return copies


def prepend_helpers(tests: Statements, code: Sequence[ast.stmt], entry_point: str) -> Statements:
    """Return `tests` preceded by the helpers that they use from `code`, so that a solution cannot alter them."""
    helpers = [node for node in code if get_defined_name(node) != entry_point]
    statements = [*find_required_definitions(ast.Module(tests, []), helpers), *tests]
    return [*find_required_imports(statements, code), *statements]


def find_required_imports(statements: Statements, code: Sequence[ast.stmt]) -> Statements:
    """Return the imports in `code` whose names `statements` use."""
    used_names = collect_names(ast.Module(statements, []))
    return [
        node
        for node in code
        if isinstance(node, ast.Import | ast.ImportFrom)
        and any((alias.asname or alias.name).partition(".")[0] in used_names for alias in node.names)
    ]


def list_suite_prefixes(statements: Statements) -> list[str]:
    """Return the source of `statements` up to the first test, up to the second test, and so on."""
    ends = [end for end, node in enumerate(statements, 1) if _is_test(node)]
    if not ends:
        raise InputError("its tests contain no assert")
    lines = [unparse_statements([node]) for node in statements]
    return ["".join(lines[:end]) for end in ends]


def _is_test(node: ast.stmt) -> bool:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return node.name.lower().startswith("test")
    return any(isinstance(inner, ast.Assert) for inner in ast.walk(node))
