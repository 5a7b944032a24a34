"""Rewrites the comparisons in tests as calls of the worker's hooks, which evaluate them with the same result."""

import ast
import builtins
import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from bugforge_env.analysis.names import NameUsage, get_called_name
from bugforge_env.harness.worker.protocol import CONTAINS, EQUAL, NEAR, ORDER
from bugforge_env.source import CHILD_FIELDS, list_nodes

# A pattern cannot contain a call, and an annotation may be stored as text.
_INSTRUMENTED_FIELDS = {
    kind: tuple(field for field in fields if field not in ("pattern", "annotation", "returns"))
    for kind, fields in CHILD_FIELDS.items()
}
_EXPECTED_TEMPLATES = {
    "Eq": "{}",
    "Is": "{}",
    "NotEq": "anything but {}",
    "IsNot": "anything but {}",
    "Lt": "less than {}",
    "LtE": "at most {}",
    "Gt": "more than {}",
    "GtE": "at least {}",
    "In": "something in {}",
    "NotIn": "something not in {}",
}
_MIRRORED_OPERATORS = {"Lt": "Gt", "Gt": "Lt", "LtE": "GtE", "GtE": "LtE"}
_POSITION_FIELDS = ("lineno", "col_offset", "end_lineno", "end_col_offset")
_get_position = attrgetter(*_POSITION_FIELDS)
_MATCHERS = {"ANY", "approx"}
_NO_SITE = (0, 0, "", False, False, False)
_COMPARING_CALL = re.compile(
    r"assert(?!Raises|Warns|Logs|NoLogs|True|False|_?called|_has_calls|IsInstance)|.*close$|eq$"
)
_EQUALITY_CALL = re.compile(r"(?!.*Not)(?:.*(?:[Ee]quals?|close)|eq|assertIs)$")
_SEARCH_METHODS = {"count", "index", "remove"}
_EXPECTED_NAME = re.compile(r"(?i)exp|want")
# Operand ranks, in ascending order of the likelihood that the operand is the value under test.
_LITERAL, _NAMED_EXPECTED, _OTHER, _CALL, _CANDIDATE_CALL = range(5)


def call_hook(name: str, position_node: ast.AST, *arguments: object) -> ast.Call:
    """Return a call of the worker's hook `name` with `arguments`, at the source position of `position_node`."""
    location: dict[str, Any] = dict(zip(_POSITION_FIELDS, _get_position(position_node), strict=True))
    values = [item if isinstance(item, ast.expr) else ast.Constant(item, **location) for item in arguments]  # type: ignore[arg-type]
    return ast.Call(ast.Name(f"@{name}", **location), values, [], **location)


class Instrumenter:
    """Instruments the statements of a test suite whose name usage is `names`.

    It works as an `ast.NodeTransformer` does, but does not visit leaves, which are most of the nodes of tests.
    """

    def __init__(self, names: NameUsage) -> None:
        self._names = names
        self._has_matchers = bool(_MATCHERS & (names.read | names.attributes)) or "dirty_equals" in names.imports
        self._assertion: ast.stmt | ast.expr | None = None

    def _rank_operand(self, operand: ast.expr) -> int:
        if isinstance(operand, ast.Constant):
            return _LITERAL
        if isinstance(operand, ast.Call) and isinstance(operand.func, ast.Name):
            name = operand.func.id
            if name not in self._names.bound and not hasattr(builtins, name):
                return _CANDIDATE_CALL
        nodes = list_nodes(operand)
        names = {node.id for node in nodes if type(node) is ast.Name}
        if not names or _MATCHERS & (names | {node.attr for node in nodes if isinstance(node, ast.Attribute)}):
            return _LITERAL
        if any(isinstance(node, ast.Call) for node in nodes):
            return _CALL
        return _NAMED_EXPECTED if any(map(_EXPECTED_NAME.match, names)) else _OTHER

    def _describe_site(
        self, left: ast.expr, right: ast.expr, operator: str, assertion: ast.stmt | ast.expr | None
    ) -> object:
        """Return the worker's `Site` tuple for the comparison `left operator right` inside `assertion`."""
        ranks = self._rank_operand(left), self._rank_operand(right)
        is_swapped = ranks[0] < ranks[1]
        template = _EXPECTED_TEMPLATES.get(_MIRRORED_OPERATORS.get(operator, operator) if is_swapped else operator, "")
        if is_swapped and operator.endswith("In"):
            template = "something that holds {}" if operator == "In" else "something without {}"
        may_hold_matcher = [self._has_matchers and own <= other for own, other in (ranks, ranks[::-1])]
        lines = (assertion.lineno, assertion.end_lineno) if assertion else (0, 0)
        return (*lines, template if assertion else "", is_swapped, *may_hold_matcher)

    def _visit_assert(self, node: ast.Assert) -> ast.AST:
        is_negated = isinstance(node.test, ast.UnaryOp) and isinstance(node.test.op, ast.Not)
        self._assertion = None if is_negated else node
        subject = node.test.operand if is_negated else node.test  # type: ignore[attr-defined]
        is_bare_call = isinstance(subject, ast.Call) and not _COMPARING_CALL.match(get_called_name(subject))
        node.test = self.visit(node.test)
        self._assertion = None
        if is_bare_call:
            site = (node.lineno, node.end_lineno, "a false value" if is_negated else "a true value", *_NO_SITE[3:])
            if isinstance(node.test, ast.UnaryOp):
                node.test.operand = call_hook("truth", node, node.test.operand, False, site)
            else:
                node.test = call_hook("truth", node, node.test, True, site)
        node.msg = node.msg and self.visit(node.msg)
        return node

    def _visit_compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1:
            operands = [self._wrap_operand(operand, EQUAL | ORDER) for operand in (node.left, *node.comparators)]
            node.left, *node.comparators = operands
            return node
        operator, left, right = type(node.ops[0]).__name__, node.left, node.comparators[0]
        if operator in ("Is", "IsNot") and not self._assertion:
            return self._visit_children(node)
        if operator in ("Lt", "LtE", "Gt", "GtE") and (pair := _find_absolute_difference(left)):
            # `abs(a - b) < tolerance` compares a with b.
            site = self._describe_site(pair.left, pair.right, "Eq", self._assertion if "L" in operator else None)
            left.args[0] = call_hook("subtract", pair, self.visit(pair.left), self.visit(pair.right), site)  # type: ignore[attr-defined]
            return call_hook("compare", node, operator, left, self.visit(right), _NO_SITE)
        site = self._describe_site(left, right, operator, self._assertion)
        return call_hook("compare", node, operator, self.visit(left), self.visit(right), site)

    def _visit_match(self, node: ast.Match) -> ast.AST:
        subject, node.subject = node.subject, ast.Constant(None)
        self._visit_children(node)
        node.subject = self._wrap_operand(subject, EQUAL)
        return node

    def _visit_call(self, node: ast.Call) -> ast.AST:
        name, library_name = get_called_name(node), self._names.resolve_expression(node.func)
        if library_name == "pytest.main":  # the harness runs the collected tests afterwards
            return ast.copy_location(ast.Constant(0), node)
        if library_name in ("doctest.testmod", "doctest.testfile"):
            return call_hook("doctests", node, self._visit_children(node))
        is_comparing = bool(_COMPARING_CALL.match(name)) and self._rank_operand(node) != _CANDIDATE_CALL
        if is_comparing and len(pair := node.args[:2]) == 2 and ast.Starred not in map(type, pair):
            site = self._describe_site(pair[0], pair[1], "Eq" if _EQUALITY_CALL.match(name) else "", node)
            self._visit_children(node)
            call = call_hook("call", node, node.func, site, _get_relations(name), *node.args)
            call.keywords = node.keywords
            return call
        if not is_comparing and name not in _SEARCH_METHODS:
            return self._visit_children(node)
        node.func = self.visit(node.func)
        node.args = [
            self.visit(item) if isinstance(item, ast.Starred) else self._wrap_operand(item, EQUAL) for item in node.args
        ]
        for keyword in node.keywords:
            keyword.value = self._wrap_operand(keyword.value, EQUAL)
        return node

    def _wrap_operand(self, operand: ast.expr, relations: int) -> ast.expr:
        if isinstance(operand, ast.Constant):
            return operand
        return call_hook("operand", operand, self.visit(operand), relations, self._has_matchers)

    def visit(self, node: ast.AST) -> Any:
        visit_node = _VISITORS.get(type(node))
        return visit_node(self, node) if visit_node else self._visit_children(node)

    def _visit_children(self, node: ast.AST) -> ast.AST:
        for field in _INSTRUMENTED_FIELDS[type(node)]:
            value: Any = getattr(node, field, None)
            if type(value) is list:
                value[:] = [self.visit(item) if _INSTRUMENTED_FIELDS.get(type(item)) else item for item in value]
            elif _INSTRUMENTED_FIELDS.get(type(value)):
                setattr(node, field, self.visit(value))
        return node


_VISITORS: dict[type, Callable[[Instrumenter, Any], ast.AST]] = {
    ast.Assert: Instrumenter._visit_assert,
    ast.Compare: Instrumenter._visit_compare,
    ast.Match: Instrumenter._visit_match,
    ast.Call: Instrumenter._visit_call,
}


def _get_relations(function_name: str) -> int:
    """Return the bit mask of the relations that the assertion function `function_name` may test."""
    if function_name.endswith("In"):
        return EQUAL if "Not" in function_name else EQUAL | CONTAINS
    if "Less" in function_name or "Greater" in function_name:
        return ORDER | EQUAL
    if function_name in ("assertIs", "assertIsNot"):
        return 0
    return EQUAL | NEAR if "lmost" in function_name or "close" in function_name else EQUAL


def _find_absolute_difference(node: ast.expr) -> ast.BinOp | None:
    """Return the subtraction in `node` if it has the form `abs(a - b)`."""
    match node:
        case ast.Call(args=[ast.BinOp(op=ast.Sub()) as difference]) if get_called_name(node) in ("abs", "fabs"):
            return difference
    return None
