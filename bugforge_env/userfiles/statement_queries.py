"""Syntactic properties of statements and definitions that help to tell a file's tests from its code."""

import ast

from bugforge_env.analysis.functions import FunctionNode
from bugforge_env.analysis.names import NameUsage
from bugforge_env.analysis.script_classification import ClassifiedScript, StatementKind, is_main_guard
from bugforge_env.source import parse_unchecked

Definition = FunctionNode | ast.ClassDef


def unwrap_main_guard(node: ast.stmt) -> list[ast.stmt]:
    """Return the body of `node` if it is an `if __name__ == "__main__":` statement, and otherwise `[node]`."""
    return node.body if isinstance(node, ast.If) and is_main_guard(node) else [node]


def is_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def is_no_op(node: ast.stmt) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def is_code_definition(node: ast.stmt) -> bool:
    """Return whether `node` defines a function or a class, or assigns a lambda."""
    return isinstance(node, Definition) or (isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda))


def classify_statements(statements: list[ast.stmt]) -> ClassifiedScript:
    """Return the harness's classification of `statements` as a test script."""
    tree = ast.Module(statements, [])
    return ClassifiedScript(tree, NameUsage.from_trees([tree]))


def has_assertion(definition: Definition) -> bool:
    """Return whether the harness would classify a call to `definition` as a test, regardless of its name."""
    statements = parse_unchecked("def probe(): pass\nprobe()").body
    assert isinstance(statements[0], ast.FunctionDef)
    statements[0].body = definition.body
    kinds = [statement.kind for statement in classify_statements(statements).statements]
    return kinds != [StatementKind.SET_UP, StatementKind.SET_UP]


def has_return_value(definition: Definition) -> bool:
    """Return whether `definition` yields, or returns anything but None or the exit status 0."""
    pending_nodes: list[ast.AST] = list(definition.body)
    while pending_nodes:
        node = pending_nodes.pop()
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return True
        if isinstance(node, ast.Return) and node.value and ast.unparse(node.value) not in ("None", "0"):
            return True
        if not isinstance(node, Definition):
            pending_nodes += ast.iter_child_nodes(node)
    return False


def is_data_provider(function: FunctionNode) -> bool:
    """Return whether `function` has no parameters and only returns a list, tuple, dict or set display."""
    match [statement for statement in function.body if not is_no_op(statement)]:
        case [ast.Return(ast.List() | ast.Tuple() | ast.Dict() | ast.Set())]:
            return not function.args.args
    return False
