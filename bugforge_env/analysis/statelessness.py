"""Whether the functions of a program can keep state from one call to the next."""

import ast

from bugforge_env import source
from bugforge_env.analysis.functions import FunctionNode

_STATEFUL_MODULES = frozenset({"random", "decimal", "logging", "numpy", "sys"})


def is_stateless(code: str) -> bool:
    """Return True only if `code` is imports, constants and plain functions, which assign no global or attribute."""
    try:
        tree = source.parse_source(code, "code")
    except SyntaxError:
        return False
    return all(map(_creates_no_state, tree.body)) and not any(map(_changes_shared_state, source.list_nodes(tree)))


def _creates_no_state(statement: ast.stmt) -> bool:
    if isinstance(statement, FunctionNode):
        defaults = (*statement.args.defaults, *statement.args.kw_defaults)
        return not statement.decorator_list and all(isinstance(value, ast.Constant | None) for value in defaults)
    if isinstance(statement, ast.Expr | ast.Assign):
        return isinstance(statement.value, ast.Constant)
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _changes_shared_state(node: ast.AST) -> bool:
    match node:
        case ast.Global() | ast.Attribute(ctx=ast.Store() | ast.Del()):
            return True
        case ast.alias(name=str(module)) | ast.ImportFrom(module=str(module)):
            return module.partition(".")[0] in _STATEFUL_MODULES
    return False
