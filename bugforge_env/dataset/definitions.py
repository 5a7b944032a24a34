"""Finds and copies the top-level functions, classes and constants that code or tests depend on."""

import ast
from collections.abc import Iterable


def collect_names(tree: ast.AST) -> set[str]:
    """Return the identifier of every `ast.Name` in `tree`."""
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def get_defined_name(statement: ast.stmt) -> str | None:
    """Return the name that `statement` binds if it is a function, a class or a single assignment, or else None."""
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name)]):
            return name
    return None


def find_required_definitions(tree: ast.AST, statements: Iterable[ast.stmt]) -> list[ast.stmt]:
    """Return the definitions in `statements` that `tree` references, directly or transitively."""
    definitions = {name: node for node in statements if (name := get_defined_name(node))}
    required_names: set[str] = set()
    pending_nodes = [tree]
    while pending_nodes:
        referenced_names = collect_names(pending_nodes.pop()) & definitions.keys()
        pending_nodes += [definitions[name] for name in referenced_names - required_names]
        required_names |= referenced_names
    return [node for name, node in definitions.items() if name in required_names]


def unparse_statements(statements: Iterable[ast.stmt]) -> str:
    return "".join(f"{ast.unparse(statement)}\n" for statement in statements)
