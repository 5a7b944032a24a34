"""Extracts the tests' calls of the code under test, each as a self-contained expression."""

import ast
import builtins
from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import islice
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.analysis.functions import FunctionNode
from bugforge_env.analysis.names import NameUsage, get_called_name
from bugforge_env.harness.suite import NoTestsError, read_suite

_MAX_TESTS_CHARS = 200_000
_MAX_CALLS = 60
_MAX_ROWS = 8
_MAX_EXPRESSION_NODES = 400

Bindings = dict[str, ast.expr]


class ExtractedCalls(NamedTuple):
    calls: list[ast.Call]
    setup_code: str
    """The imports and helper definitions from the tests that `calls` need."""


def extract_calls(tests: str, code: ast.Module) -> ExtractedCalls:
    """Return the shortest calls in `tests` of functions in `code`, the shortest first.

    Variables, table rows and `parametrize` values are inlined. A call with any other free variable is omitted.
    """
    body = _parse_tests(tests)
    helpers = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom | FunctionNode | ast.ClassDef)]
    known_names = {*vars(builtins), *(name for node in (*helpers, *code.body) for name in _get_defined_names(node))}
    functions = {node.name for node in ast.walk(code) if isinstance(node, FunctionNode)}
    calls_by_source: dict[str, ast.Call] = {}
    for call in islice(_find_calls(body, _bind_entry_point(body, code), functions), 4 * _MAX_CALLS):
        if NameUsage.from_trees([call]).free <= known_names:
            calls_by_source.setdefault(ast.unparse(call), call)
    calls = [calls_by_source[text] for text in sorted(calls_by_source, key=len)[:_MAX_CALLS]]
    return ExtractedCalls(calls, _format_setup_code(helpers, NameUsage.from_trees(calls).free))


def _parse_tests(tests: str) -> list[ast.stmt]:
    if len(tests) > _MAX_TESTS_CHARS:
        return []
    try:
        suite = read_suite(tests)
    except NoTestsError:  # `tests` only runs the doctests in the code
        return []
    examples = "".join(step.example.source for step in suite.steps if step.example)
    return source.parse_source(examples or suite.text, "tests").body


def _get_defined_names(node: ast.stmt) -> set[str]:
    return {node.name} if isinstance(node, FunctionNode | ast.ClassDef) else NameUsage.from_trees([node]).bound


def _bind_entry_point(body: list[ast.stmt], code: ast.Module) -> Bindings:
    """Return the binding of the parameter of `check(candidate)`, if `body` defines that function."""
    check = next((node for node in body if isinstance(node, FunctionNode) and node.name == "check"), None)
    if check is None or len(check.args.args) != 1:
        return {}
    parameter = check.args.args[0].arg
    for node in (inner for statement in body if statement is not check for inner in ast.walk(statement)):
        if isinstance(node, ast.Call) and get_called_name(node) == "check" and node.args:
            return {parameter: node.args[0]}
    functions = [node.name for node in code.body if isinstance(node, FunctionNode)]
    return {parameter: ast.Name(functions[-1], ast.Load())} if functions and parameter not in functions else {}


def _find_calls(nodes: Iterable[ast.AST], bindings: Bindings, functions: set[str]) -> Iterator[ast.Call]:
    for node in nodes:
        if isinstance(node, FunctionNode | ast.For):
            for row in _bind_rows(node, bindings) or [{}]:
                yield from _find_calls(node.body, bindings | row, functions)
            continue
        if isinstance(node, ast.Call):
            callee = bindings.get(node.func.id, node.func) if isinstance(node.func, ast.Name) else node.func
            is_code_under_test = get_called_name(ast.Call(callee, [], [])) in functions
            if is_code_under_test and isinstance(call := _inline_variables(node, bindings), ast.Call):
                yield call
        if not _is_constant_list(node):
            yield from _find_calls(ast.iter_child_nodes(node), bindings, functions)
        if isinstance(node, ast.Assign) and (value := _inline_variables(node.value, bindings)):
            bindings.update(_bind_target(node.targets[0], value))


def _is_constant_list(node: ast.AST) -> bool:
    return isinstance(node, ast.List) and all(isinstance(item, ast.Constant) for item in node.elts)


def _bind_rows(node: FunctionNode | ast.For, bindings: Bindings) -> list[Bindings]:
    """Return the bindings for the first rows of `node`, a loop over a table or a parametrized test."""
    match node:
        case ast.For(target=target, iter=table):
            pass
        case ast.FunctionDef(decorator_list=[ast.Call(args=[ast.Constant(str(names)), table]), *_]):
            targets: list[ast.expr] = [ast.Name(name.strip(), ast.Store()) for name in names.split(",")]
            target = ast.Tuple(targets, ast.Store()) if targets[1:] else targets[0]
        case _:
            return []
    rows = bindings.get(table.id) if isinstance(table, ast.Name) else table
    return (
        [_bind_target(target, row) for row in rows.elts[:_MAX_ROWS]] if isinstance(rows, ast.List | ast.Tuple) else []
    )


def _bind_target(target: ast.expr, value: ast.expr) -> Bindings:
    if isinstance(target, ast.Tuple | ast.List) and isinstance(value, ast.Tuple | ast.List):
        pairs = zip(target.elts, value.elts, strict=False)
        return {name: bound for pair in pairs for name, bound in _bind_target(*pair).items()}
    return {target.id: value} if isinstance(target, ast.Name) else {}


def _inline_variables(node: ast.expr, bindings: Bindings) -> ast.expr | None:
    """Return `node` with the variables in `bindings` inlined, or None if it exceeds `_MAX_EXPRESSION_NODES`."""

    class VariableInliner(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.expr:
            return bindings.get(name.id, name) if isinstance(name.ctx, ast.Load) else name

    if _is_too_large(node):
        return None
    has_variables = any(isinstance(inner, ast.Name) and inner.id in bindings for inner in ast.walk(node))
    inlined: ast.expr = VariableInliner().visit(deepcopy(node)) if has_variables else node
    return None if _is_too_large(inlined) else inlined


def _is_too_large(node: ast.expr) -> bool:
    return any(islice(ast.walk(node), _MAX_EXPRESSION_NODES, None))


def _format_setup_code(
    helpers: list[ast.Import | ast.ImportFrom | FunctionNode | ast.ClassDef], required_names: set[str]
) -> str:
    """Return the source of the `helpers` that define `required_names`, and of their transitive dependencies."""
    selected: set[ast.stmt] = set()
    while dependencies := [
        node for node in helpers if node not in selected and _get_defined_names(node) & {*required_names, "*"}
    ]:
        selected.update(dependencies)
        required_names = required_names | NameUsage.from_trees(dependencies).free
    return "".join(ast.unparse(node) + "\n" for node in helpers if node in selected)
