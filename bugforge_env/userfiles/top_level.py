"""Finds the top-level statements of a file that interact with the user, and those that depend on them."""

import ast
from collections.abc import Iterable, Iterator

from bugforge_env.analysis.functions import FunctionNode
from bugforge_env.harness.worker.obstacles import ARGUMENTS, STDIN
from bugforge_env.userfiles.data_flow import (
    get_bound_names,
    get_declared_globals,
    get_global_reads,
    get_line_range,
    get_read_names,
)

_DECLARATION_TYPES = (FunctionNode, ast.ClassDef, ast.Import, ast.ImportFrom)
_INPUT_KIND_BY_NAME = {"stdin": STDIN, "fileinput": STDIN, "argv": ARGUMENTS}


def find_process_inputs(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Yield the kind and node of each use of standard input or the command line, other than through `input`."""
    for descendant in ast.walk(node):
        match descendant:
            case ast.Attribute(ast.Name("sys"), name) | ast.Name(name, ast.Load()) if name in _INPUT_KIND_BY_NAME:
                yield _INPUT_KIND_BY_NAME[name], descendant
            case ast.Call(ast.Attribute(attr="parse_args" | "parse_known_args"), [], []):
                yield ARGUMENTS, descendant
            case ast.Call(ast.Name("open"), [ast.Constant(0), *_]):
                yield STDIN, descendant


class TopLevelAnalysis:
    """Data flow between the top-level statements of a module, including the functions that they call."""

    def __init__(self, tree: ast.Module) -> None:
        self._body = tree.body
        self.statements = [node for node in tree.body if not isinstance(node, _DECLARATION_TYPES)]
        self._definitions = {node.name: node for node in tree.body if isinstance(node, FunctionNode | ast.ClassDef)}
        self._read_names = {node: get_global_reads(node) for node in tree.body}
        self._bound_names = {node: get_bound_names(node) for node in tree.body}

    def has_user_input(self, node: ast.stmt) -> bool:
        """Return whether `node`, or a function that it may call, reads standard input or the command line."""
        return any(
            {"input", "getpass"} & self._read_names[callee] - self._definitions.keys()
            or any(find_process_inputs(callee))
            for callee in self._get_reachable_nodes(node)
        )

    def has_name_use(self, node: ast.stmt, name: str) -> bool:
        """Return whether `node`, or a function that it may call, reads the global or builtin `name`."""
        return any(name in self._read_names[callee] for callee in self._get_reachable_nodes(node))

    def find_called_names(self, executed_lines: set[int]) -> set[str]:
        """Return the names of the functions and classes that contain one of `executed_lines`."""
        return {name for name, node in self._definitions.items() if not executed_lines.isdisjoint(get_line_range(node))}

    def find_interactive_statements(self, seeds: set[ast.stmt], tested_names: Iterable[str]) -> set[ast.stmt]:
        """Return `seeds` and the statements that depend on them, except those that `tested_names` require."""
        required_statements, required_names = self._find_required_statements(tested_names)
        variable_names = set[str]().union(*(self._bound_names[node] for node in self.statements))
        interactive_statements, tainted_names = set[ast.stmt](), set[str]()
        for node in self.statements:
            reachable_nodes = self._get_reachable_nodes(node)
            read_names = set[str]().union(*(self._read_names[callee] for callee in reachable_nodes))
            if node not in required_statements and (node in seeds or read_names & tainted_names):
                interactive_statements.add(node)
                written_names = self._bound_names[node].union(*map(get_declared_globals, reachable_nodes))
                tainted_names |= (written_names | read_names & variable_names) - required_names
        return interactive_statements

    def _get_reachable_nodes(self, node: ast.stmt) -> list[ast.stmt]:
        """Return `node`, and the functions and classes that it may call."""
        reachable_nodes = {node: None}
        pending_nodes = [node]
        while pending_nodes:
            for name in self._read_names[pending_nodes.pop()]:
                if (callee := self._definitions.get(name)) and callee not in reachable_nodes:
                    reachable_nodes[callee] = None
                    pending_nodes.append(callee)
        return list(reachable_nodes)

    def _find_required_statements(self, tested_names: Iterable[str]) -> tuple[set[ast.stmt], set[str]]:
        """Return the statements that define or initialize `tested_names`, transitively, and the names involved."""
        initialized_names = {node: self._get_initialized_names(node) for node in self.statements}
        required_statements, names = set[ast.stmt](), list(tested_names)
        for name in names:
            bindings = [node for node in self._body if name in self._bound_names[node]]
            providers: list[ast.stmt] = [node for node in bindings if isinstance(node, _DECLARATION_TYPES)]
            if not providers:
                providers = bindings[:1] + [
                    node for node in self.statements if bindings and name in initialized_names[node]
                ]
            for node in providers:
                required_statements.add(node)
                names += self._read_names[node] - set(names)
        return required_statements, set(names)

    def _get_initialized_names(self, node: ast.stmt) -> set[str]:
        """Return the variables that `node` assigns or mutates as initialization. An input loop initializes none."""
        if not self.has_user_input(node):
            return self._bound_names[node].union(*map(_get_mutated_names, self._get_reachable_nodes(node)))
        is_input_loop = any(isinstance(descendant, ast.While) for descendant in ast.walk(node))
        return set() if is_input_loop else self._bound_names[node] | _get_mutated_names(node)


def _get_mutated_names(node: ast.stmt) -> set[str]:
    mutated_names = set[str]()
    for descendant in ast.walk(node):
        match descendant:
            case ast.Expr(ast.Call(ast.Attribute(target))):
                mutated_names |= get_read_names(target)
            case ast.Attribute(target, _, ast.Store()) | ast.Subscript(target, _, ast.Store()):
                mutated_names |= get_read_names(target)
    return mutated_names & get_global_reads(node) | get_declared_globals(node)
