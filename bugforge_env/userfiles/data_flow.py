"""Name-based data flow analysis: which parts of a module read the names that other parts write."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class CodeUnit(NamedTuple):
    """A statement in a class body, or any other top-level statement."""

    node: ast.stmt
    written_names: set[str]
    read_names: set[str]
    """Both sets contain global names, and attribute names prefixed with a dot."""


def get_read_names(*nodes: ast.AST) -> set[str]:
    """Return every variable name in `nodes`, regardless of its scope and of whether it is loaded or stored."""
    return {descendant.id for node in nodes for descendant in ast.walk(node) if isinstance(descendant, ast.Name)}


def get_bound_names(node: ast.AST) -> set[str]:
    """Return the names that `node` binds in its own scope."""
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
            return {name}
        case ast.alias(name, alias):
            return {alias or name.partition(".")[0]}
        case ast.comprehension() | ast.Lambda():
            return set()
    return set().union(*map(get_bound_names, ast.iter_child_nodes(node)))


def get_written_names(node: ast.AST) -> set[str]:
    """Return the names that `node` binds, or whose objects it may mutate."""
    written_names = get_bound_names(node)
    for descendant in ast.walk(node):
        match descendant:
            case ast.Attribute(target, _, ast.Store() | ast.Del()) | ast.Subscript(target, _, ast.Store() | ast.Del()):
                written_names |= get_read_names(target)
            case ast.Call(ast.Attribute(target)):
                written_names |= get_read_names(target)
        match descendant:
            case ast.Expr(ast.Call(ast.Name() | ast.Attribute(ast.Name("heapq" | "bisect" | "random")), [target, *_])):
                written_names |= get_read_names(target)
    return written_names


def get_global_reads(node: ast.AST) -> set[str]:
    """Return the global names that `node` reads when it runs, or when a function in it is called."""
    read_names = set().union(*map(get_global_reads, ast.iter_child_nodes(node)))
    match node:
        case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
            return read_names | {name}
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
            local_names = {descendant.arg for descendant in ast.walk(node.args) if isinstance(descendant, ast.arg)}
            local_names = local_names.union(*map(get_bound_names, node.body if isinstance(node.body, list) else ()))
            return read_names - (local_names - get_declared_globals(node)) | get_global_reads(node.args)
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return read_names - get_read_names(*(generator.target for generator in node.generators))
    return read_names


def get_declared_globals(node: ast.AST) -> set[str]:
    return {name for descendant in ast.walk(node) if isinstance(descendant, ast.Global) for name in descendant.names}


def get_line_range(node: ast.stmt | ast.expr) -> range:
    """Return the one-based line numbers that `node` spans."""
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def split_code_units(tree: ast.Module) -> Iterator[CodeUnit]:
    """Yield each top-level statement of `tree`, with a class replaced by the statements of its body."""
    for statement in tree.body:
        is_class = isinstance(statement, ast.ClassDef)
        for node in statement.body if isinstance(statement, ast.ClassDef) else [statement]:
            attributes = [descendant for descendant in ast.walk(node) if isinstance(descendant, ast.Attribute)]
            written_names = {"." * is_class + name for name in get_bound_names(node)} | get_declared_globals(node)
            written_names |= {f".{attribute.attr}" for attribute in attributes if isinstance(attribute.ctx, ast.Store)}
            read_names = get_global_reads(node) | {f".{attribute.attr}" for attribute in attributes}
            yield CodeUnit(node, written_names, read_names)


def find_dependents(seeds: Iterable[CodeUnit], units: list[CodeUnit]) -> list[CodeUnit]:
    """Return `seeds` and, transitively, the `units` that read a name that they write."""
    dependents = list(seeds)
    for writer in dependents:
        dependents += [unit for unit in units if unit.read_names & writer.written_names and unit not in dependents]
    return dependents
