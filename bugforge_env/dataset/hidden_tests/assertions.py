"""Parses the equalities that an assert statement or a unittest assertion states."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from bugforge_env.analysis.names import get_called_name
from bugforge_env.source import parse_expression

_EQUALITY_METHODS = {f"assert{kind}Equal" for kind in ("", "List", "Tuple", "Set", "Dict", "Sequence", "MultiLine")}
_APPROXIMATE_TOLERANCE = 1e-6


class Equality(NamedTuple):
    left: ast.expr
    right: ast.expr
    tolerance: float = 0.0


def is_assertion(statement: ast.AST) -> bool:
    is_assert_call = isinstance(statement, ast.Expr) and get_called_name(statement.value).startswith("assert")
    return is_assert_call or isinstance(statement, ast.Assert)


def read_equalities(assertion: ast.stmt) -> Iterator[Equality]:
    """Yield the equalities in `assertion`. Other kinds of check, such as membership or order, yield none."""
    match assertion:
        case ast.Assert(condition):
            yield from _parse_condition(condition)
        case ast.Expr(ast.Call(ast.Attribute(attr=method), arguments, keywords)):
            yield from _parse_assertion_call(method, arguments, keywords)


def _parse_assertion_call(method: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> Iterator[Equality]:
    match method, arguments:
        case "assertTrue", [condition, *_]:
            yield from _parse_condition(condition)
        case "assertFalse", [condition, *_]:
            yield from _parse_condition(ast.UnaryOp(ast.Not(), condition))
        case "assertIsNone", [value, *_]:
            yield Equality(value, ast.Constant(None))
        case "assertCountEqual", [left, right, *_]:
            left, right = (parse_expression(f"sorted({ast.unparse(side)}, key=repr)") for side in (left, right))
            yield Equality(left, right)
        case "assertAlmostEqual", [left, right, *other_arguments]:
            precisions = [*other_arguments[:1], *(keyword.value for keyword in keywords if keyword.arg == "places")]
            deltas = _list_number_literals([keyword.value for keyword in keywords if keyword.arg == "delta"])
            rounding_tolerances = [10**-digit_count for digit_count in _list_number_literals(precisions)]
            yield Equality(left, right, max([_APPROXIMATE_TOLERANCE, *deltas, *rounding_tolerances]))
        case _, [left, right, *_] if method in _EQUALITY_METHODS or method == "assertIs":
            yield Equality(left, right)


def _parse_condition(condition: ast.expr) -> Iterator[Equality]:
    match condition:
        case ast.BoolOp(ast.And(), operands):
            for operand in operands:
                yield from _parse_condition(operand)
        case ast.Compare(left, [ast.Eq() | ast.Is()], [right]):
            approximations = [
                side for side in (left, right) if isinstance(side, ast.Call) and get_called_name(side) == "approx"
            ]
            yield Equality(left, right, _parse_tolerance(approximations[0], 1) if approximations else 0.0)
        case ast.Compare(
            ast.Call(ast.Name("abs"), [ast.BinOp(left, ast.Sub(), right)]), [ast.Lt() | ast.LtE()], bounds
        ):
            for tolerance in _list_number_literals(bounds):
                yield Equality(left, right, tolerance)
        case ast.Call(_, [left, right, *_]) if get_called_name(condition) in ("isclose", "allclose"):
            yield Equality(left, right, _parse_tolerance(condition, 2))
        case ast.UnaryOp(ast.Not(), ast.Call() | ast.Name() as value) | (ast.Call() | ast.Name() as value):
            yield Equality(ast.Call(ast.Name("bool"), [value]), ast.Constant(value is condition))


def _parse_tolerance(call: ast.Call, operand_count: int) -> float:
    """Return the largest number among the arguments of `call` that follow its `operand_count` operands."""
    options = [*call.args[operand_count:], *(keyword.value for keyword in call.keywords)]
    return max([_APPROXIMATE_TOLERANCE, *_list_number_literals(options)])


def _list_number_literals(nodes: list[ast.expr]) -> list[float]:
    values = [node.value for node in nodes if isinstance(node, ast.Constant)]
    return [value for value in values if isinstance(value, int | float) and not isinstance(value, bool)]
