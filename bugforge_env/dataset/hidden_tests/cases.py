"""Extracts each equality that the tests check as a self-contained case: its setup and the compared expression."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import islice, product
from typing import NamedTuple

from bugforge_env.analysis.names import get_called_name
from bugforge_env.dataset.definitions import collect_names, get_defined_name
from bugforge_env.dataset.hidden_tests.assertions import Equality, is_assertion, read_equalities
from bugforge_env.dataset.hidden_tests.tables import MAX_ROWS, list_rows, read_parametrize, unpack_row
from bugforge_env.source import parse_expression

_MAX_CASES = 60
_MAX_CASE_CHARS = 3000
_MAX_CALL_DEPTH = 3


class EqualityCase(NamedTuple):
    setup: tuple[ast.stmt, ...]
    expression: ast.expr
    tolerance: float = 0.0

    @property
    def nodes(self) -> tuple[ast.AST, ...]:
        return *self.setup, self.expression

    @property
    def text(self) -> str:
        return "\n".join(map(ast.unparse, self.nodes))


class CallableNames(NamedTuple):
    """The names by which the tests call the code under test."""

    functions: frozenset[str]
    """Includes methods."""
    classes: frozenset[str]

    @classmethod
    def from_modules(cls, code: ast.Module, tests: ast.Module) -> CallableNames:
        classes = {node.name for node in ast.walk(code) if isinstance(node, ast.ClassDef)}
        functions = {node.name for node in ast.walk(code) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
        functions |= {name for node in code.body if (name := get_defined_name(node))} - classes | {"run_script"}
        functions |= {
            node.asname
            for node in ast.walk(tests)
            if isinstance(node, ast.alias) and node.asname and node.name in functions
        }
        return cls(frozenset(functions), frozenset(classes))


@dataclass
class _VariableState:
    """The statements executed so far in a test, and what is known about its variables."""

    statements: list[ast.stmt] = field(default_factory=list)
    values: dict[str, ast.expr] = field(default_factory=dict)
    """The expression that each variable was last assigned."""
    aliases: dict[str, ast.expr] = field(default_factory=dict)
    """Variables bound to a function or a stateless object. Their uses are replaced by that expression."""

    def copy(self) -> _VariableState:
        return _VariableState(self.statements.copy(), self.values.copy(), self.aliases.copy())


def extract_cases(code: ast.Module, tests: ast.Module) -> list[EqualityCase]:
    """Return the distinct cases in `tests`. Tests that use a mock, a skip or a built-in pytest fixture yield none."""
    cases = islice(_CaseExtractor(code, tests).read_module(), 10 * _MAX_CASES)
    return list({text: case for case in cases if len(text := case.text) <= _MAX_CASE_CHARS}.values())[:_MAX_CASES]


class _CaseExtractor:
    def __init__(self, code: ast.Module, tests: ast.Module) -> None:
        self._code, self._tests, self._callable_names = code, tests, CallableNames.from_modules(code, tests)
        self._functions = {node.name: node for node in tests.body if isinstance(node, ast.FunctionDef)}
        attributes = (node for node in ast.walk(code) if isinstance(node, ast.Attribute))
        self._has_state = any(isinstance(node.ctx, ast.Store) for node in attributes) or any(
            node.decorator_list for node in code.body if isinstance(node, ast.ClassDef)
        )

    def read_module(self) -> Iterator[EqualityCase]:
        state, definition_types = _VariableState(), (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
        yield from self._read_block(
            [node for node in self._tests.body if not isinstance(node, definition_types)], state
        )
        called_names = set(map(get_called_name, ast.walk(self._tests)))
        for node in self._tests.body:
            if isinstance(node, ast.ClassDef) and not node.decorator_list:
                methods = [member for member in node.body if isinstance(member, ast.FunctionDef)]
                setup = [
                    statement
                    for method in methods
                    if method.name in ("setUp", "setup_method")
                    for statement in method.body
                ]
                for method in methods:
                    yield from self._read_test_function(method, state, setup)
            elif isinstance(node, ast.FunctionDef) and node.name == "check" and node.name not in called_names:
                yield from self._read_call(node, self._find_entry_point(), state, depth=0)
            elif isinstance(node, ast.FunctionDef):
                yield from self._read_test_function(node, state, [])

    def _find_entry_point(self) -> list[ast.expr]:
        """Return the arguments for a `check` function that the tests define but do not call."""
        functions = [node.name for node in self._code.body if isinstance(node, ast.FunctionDef) and node.name != "main"]
        return [ast.Name(name) for name in functions[-1:]]

    def _read_test_function(
        self, function: ast.FunctionDef, outer_state: _VariableState, setup: list[ast.stmt]
    ) -> Iterator[EqualityCase]:
        tables = [table for decorator in function.decorator_list if (table := read_parametrize(decorator))]
        parametrized = {"self"}.union(*(collect_names(target) for target, _ in tables))
        fixtures = [self._inline_fixture(arg.arg) for arg in function.args.args if arg.arg not in parametrized]
        if not function.name.startswith("test") or len(tables) < len(function.decorator_list) or not all(fixtures):
            return
        for rows in islice(product(*(list_rows(table, outer_state.values) for _, table in tables)), MAX_ROWS):
            state = outer_state.copy()
            for (target, _), row in zip(tables, rows, strict=True):
                self._assign(target, row, state)
            yield from self._read_block(
                [*(statement for body in fixtures for statement in body), *setup, *function.body], state
            )

    def _inline_fixture(self, name: str) -> list[ast.stmt]:
        """Return statements that assign the value of the fixture `name` to that variable.

        Return an empty list unless the tests define the fixture without parameters.
        """
        fixture = self._functions.get(name)
        for index, statement in enumerate(fixture.body if fixture and not fixture.args.args else ()):
            match statement:
                case ast.Return(ast.expr() as value) | ast.Expr(ast.Yield(ast.expr() as value)) if fixture:
                    return [*fixture.body[:index], _make_assignment(ast.Name(name, ast.Store()), value)]
        return []

    def _read_call(
        self, function: ast.FunctionDef, arguments: Sequence[ast.expr], outer_state: _VariableState, depth: int
    ) -> Iterator[EqualityCase]:
        state = outer_state.copy()
        for parameter, argument in zip(function.args.args, arguments, strict=False):
            self._assign(ast.Name(parameter.arg, ast.Store()), argument, state)
        yield from self._read_block(function.body, state, depth + 1)

    def _read_block(
        self, statements: Sequence[ast.stmt], state: _VariableState, depth: int = 0
    ) -> Iterator[EqualityCase]:
        for statement in statements:
            match statement:
                case ast.Expr(ast.Call(ast.Name(name), arguments)) if self._is_assertion_helper(name):
                    if depth < _MAX_CALL_DEPTH:
                        yield from self._read_call(self._functions[name], arguments, state, depth)
                case _ if is_assertion(statement):
                    for equality in read_equalities(statement):
                        yield from self._read_equality(equality, state)
                case ast.For(target, table, body) if _contains_assertion(statement):
                    for row in list_rows(table, state.values):
                        self._assign(target, row, row_state := state.copy())
                        yield from self._read_block(body, row_state, depth)
                case ast.With([item], body) if get_called_name(item.context_expr) == "subTest":
                    yield from self._read_block(body, state, depth)
                case ast.If(condition, body) if "__name__" in collect_names(condition):
                    yield from self._read_block(body, state.copy(), depth)
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, value, state)
                case ast.With() | ast.Try() | ast.Return():
                    pass
                case _ if not _contains_assertion(statement):
                    state.statements.append(_resolve_variables(statement, state))

    def _is_assertion_helper(self, name: str) -> bool:
        return name in self._functions and _contains_assertion(self._functions[name])

    def _assign(self, target: ast.expr, value: ast.expr, state: _VariableState) -> None:
        pairs = [
            (_resolve_variables(single_target, state), _resolve_variables(single_value, state))
            for single_target, single_value in unpack_row(target, value)
        ]
        for single_target, single_value in pairs:
            if isinstance(single_target, ast.Name):
                state.aliases.pop(single_target.id, None)
                if self._is_stateless(single_value):
                    state.aliases[single_target.id] = single_value
                    continue
                state.values[single_target.id] = single_value
            state.statements.append(_make_assignment(single_target, single_value))

    def _is_stateless(self, value: ast.expr) -> bool:
        """Return whether `value` is a function of the code, or a new instance of a class without state."""
        match value:
            case ast.Name(name) | ast.Attribute(attr=name):
                return name in self._callable_names.functions
            case ast.Call(_, [], []):
                return get_called_name(value) in self._callable_names.classes and not self._has_state
        return False

    def _read_equality(self, equality: Equality, state: _VariableState) -> Iterator[EqualityCase]:
        """Yield the case for the side of `equality` that depends on the code.

        Yield none if both sides call its functions, since no single value is then specified.
        """
        sides = [
            self._make_case(_resolve_variables(side, state), state, equality.tolerance)
            for side in (equality.left, equality.right)
        ]
        function_sides = [side for side in sides if _references_any(side.nodes, self._callable_names.functions)]
        dependent_sides = (
            function_sides or [side for side in sides if _references_any(side.nodes, self._callable_names.classes)][:1]
        )
        if len(dependent_sides) == 1:
            yield self._make_case(dependent_sides[0].expression, state, equality.tolerance, with_global_effects=True)
        # A later case on the same variables may depend on this call's effects.
        state.statements += [_AssertedCall(side.expression) for side in sides if get_called_name(side.expression)]

    def _make_case(
        self, expression: ast.expr, state: _VariableState, tolerance: float, *, with_global_effects: bool = False
    ) -> EqualityCase:
        """Return a case for `expression`, whose setup is the backward slice of `state.statements`.

        With `with_global_effects`, the slice includes calls of the code that use no variable.
        """
        variables = {name for statement in state.statements for name in list_bound_names(statement)}
        needed_names, sliced = collect_names(expression) & variables, list[ast.stmt]()
        for statement in reversed(state.statements):
            used_names, bound_names = collect_names(statement) & variables, list_bound_names(statement)
            is_global_effect = (
                type(statement) is ast.Expr
                and not used_names
                and _references_any([statement], self._callable_names.functions)
            )
            if (used_names | bound_names) & needed_names or (is_global_effect and with_global_effects):
                sliced.append(ast.Expr(statement.value) if isinstance(statement, _AssertedCall) else statement)
                needed_names |= used_names
                if isinstance(statement, ast.Assign):
                    needed_names -= bound_names - collect_names(statement.value)
        return EqualityCase(tuple(reversed(sliced)), expression, tolerance)


class _AssertedCall(ast.Expr):
    """An expression that an earlier assertion evaluated."""


def list_bound_names(statement: ast.AST) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _make_assignment(target: ast.expr, value: ast.expr) -> ast.stmt:
    return ast.Assign([target], value, lineno=0)


def _contains_assertion(statement: ast.stmt) -> bool:
    return any(map(is_assertion, ast.walk(statement)))


def _references_any(nodes: Sequence[ast.AST], names: frozenset[str]) -> bool:
    return any(getattr(node, "id", getattr(node, "attr", None)) in names for root in nodes for node in ast.walk(root))


def _resolve_variables[Node: ast.AST](node: Node, state: _VariableState) -> Node:
    """Return a copy of `node` with aliases inlined, `self.x` as a variable, and subscripts of literals evaluated."""

    class VariableResolver(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.expr:
            return name if isinstance(name.ctx, ast.Store) else deepcopy(state.aliases.get(name.id, name))

        def visit_Attribute(self, attribute: ast.Attribute) -> ast.AST:
            if isinstance(attribute.value, ast.Name) and attribute.value.id == "self":
                return self.visit_Name(ast.Name(f"self_{attribute.attr}", attribute.ctx))
            return self.generic_visit(attribute)

        def visit_Subscript(self, subscript: ast.Subscript) -> ast.AST:
            match subscript:
                case ast.Subscript(ast.Name(name), ast.Constant(key), ast.Load()) if (
                    name in state.values and not _is_possibly_mutated(name, state)
                ):
                    with suppress(ValueError, TypeError, LookupError):
                        return parse_expression(repr(ast.literal_eval(state.values[name])[key]))
            return self.generic_visit(subscript)

    return VariableResolver().visit(deepcopy(node))  # type: ignore[no-any-return]


def _is_possibly_mutated(name: str, state: _VariableState) -> bool:
    """Return whether a statement has used the variable `name` since its assignment."""
    uses = (statement for statement in reversed(state.statements) if name in collect_names(statement))
    return name not in list_bound_names(next(uses, ast.Pass()))
