"""Finds the function that a test suite calls, and rewrites the suite so that it can test any other function."""

import ast
from collections import Counter
from dataclasses import dataclass

from bugforge_env.dataset.definitions import find_required_definitions

ENTRY_POINT_ALIAS = "function_under_test"
_MAX_VARIADIC_ARITY = 255


@dataclass(frozen=True, slots=True)
class EntryPoint:
    name: str
    class_name: str | None
    """None for a module-level function."""
    parameters: tuple[str, ...]
    arities: range
    """The numbers of positional arguments that it accepts."""

    @property
    def callee(self) -> str:
        """The source of an expression that evaluates to the function or bound method."""
        return f"{self.class_name}().{self.name}" if self.class_name else self.name

    def append_alias(self, code: str) -> str:
        """Return `code` followed by a function named `ENTRY_POINT_ALIAS` that calls this entry point."""
        return f"{code}\n\ndef {ENTRY_POINT_ALIAS}(*arguments):\n    return {self.callee}(*arguments)\n"


def find_entry_point(code: ast.Module, tests: ast.Module) -> EntryPoint | None:
    """Return the callable of `code` that `tests` pass to `check`, or else the one that they reference most often."""
    check_arguments = [
        node.args[0]
        for node in ast.walk(tests)
        if isinstance(node, ast.Call) and _get_identifier(node.func) == "check" and node.args
    ]
    for nodes in (check_arguments, ast.walk(tests)):
        reference_counts = Counter(map(_get_identifier, nodes))
        if referenced := [entry_point for entry_point in _list_callables(code) if reference_counts[entry_point.name]]:
            return max(referenced, key=lambda entry_point: reference_counts[entry_point.name])
    return None


def make_tests_portable(tests: ast.Module, code: ast.Module, entry_point: EntryPoint) -> ast.Module:
    """Rewrite `tests` in place to call `ENTRY_POINT_ALIAS` with positional arguments, and return them.

    The imports of `code`, and the other definitions that `tests` use from it, are copied into `tests`.
    """
    _AliasRewriter(entry_point).visit(tests)
    imports = [
        node for node in code.body if isinstance(node, ast.Import | ast.ImportFrom) and node.names[0].name != "*"
    ]
    # The import gives the tests separate globals, so the copied definitions do not replace those of the tested program.
    tests.body[:0] = [
        ast.ImportFrom("solution", [ast.alias(ENTRY_POINT_ALIAS)], 0),
        *imports,
        *find_required_definitions(tests, code.body),
    ]
    return tests


class _AliasRewriter(ast.NodeTransformer):
    def __init__(self, entry_point: EntryPoint) -> None:
        self._entry_point = entry_point
        self._names = {entry_point.name}

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if node.name == "check" and node.args.args:
            self._names.add(node.args.args[0].arg)
            node.args.args[0].arg = ENTRY_POINT_ALIAS
        return self.generic_visit(node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        return ast.Pass() if any(alias.name == self._entry_point.name for alias in node.names) else node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name(ENTRY_POINT_ALIAS, node.ctx) if node.id in self._names else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_entry_point = self._entry_point.class_name and node.attr == self._entry_point.name
        return ast.Name(ENTRY_POINT_ALIAS, node.ctx) if is_entry_point else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if _get_identifier(node.func) == ENTRY_POINT_ALIAS:
            indexes = {name: index for index, name in enumerate(self._entry_point.parameters)}
            node.args += [
                keyword.value
                for keyword in sorted(node.keywords, key=lambda keyword: indexes.get(keyword.arg or "", 0))
            ]
            node.keywords = []
        return node


def _get_identifier(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
    return None


def _list_callables(code: ast.Module) -> list[EntryPoint]:
    entry_points = []
    for node in code.body:
        class_name, members = (node.name, node.body) if isinstance(node, ast.ClassDef) else (None, [node])
        for member in members:
            if isinstance(member, ast.FunctionDef):
                names = [argument.arg for argument in (*member.args.posonlyargs, *member.args.args)]
                parameters = tuple(names[1:] if class_name and names[:1] in (["self"], ["cls"]) else names)
                max_arity = _MAX_VARIADIC_ARITY if member.args.vararg else len(parameters)
                arities = range(len(parameters) - len(member.args.defaults), max_arity + 1)
                entry_points.append(EntryPoint(member.name, class_name, parameters, arities))
    return entry_points
