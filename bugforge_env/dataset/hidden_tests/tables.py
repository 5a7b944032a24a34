"""Parses test tables: loops over literals, and `pytest.mark.parametrize`."""

import ast
from collections.abc import Mapping
from typing import NamedTuple

from bugforge_env.analysis.names import get_called_name

MAX_ROWS = 40


class Parametrization(NamedTuple):
    target: ast.expr
    """The variable or tuple of variables that each row is assigned to."""
    table: ast.expr


def list_rows(table: ast.expr, values: Mapping[str, ast.expr]) -> list[ast.expr]:
    """Return up to `MAX_ROWS` rows of `table`, or none if they are not literal.

    `values` maps each variable to the expression that it was last assigned.
    """
    rows: list[ast.expr] = []
    match values.get(table.id) if isinstance(table, ast.Name) else table:
        case ast.List(items) | ast.Tuple(items):
            rows = list(map(_unwrap_parameter_set, items))
        case ast.Call(ast.Name("zip"), columns):
            rows = [
                ast.Tuple(list(row)) for row in zip(*(list_rows(column, values) for column in columns), strict=False)
            ]
        case ast.Call(ast.Name("enumerate"), [inner, *_]):
            rows = [ast.Tuple([ast.Constant(index), row]) for index, row in enumerate(list_rows(inner, values))]
        case ast.Call(ast.Attribute(owner, "items"), []):
            if isinstance(mapping := values.get(owner.id) if isinstance(owner, ast.Name) else owner, ast.Dict):
                rows = [ast.Tuple([key, value]) for key, value in zip(mapping.keys, mapping.values, strict=True) if key]
    return rows[:MAX_ROWS]


def _unwrap_parameter_set(row: ast.expr) -> ast.expr:
    if isinstance(row, ast.Call) and get_called_name(row) == "param" and row.args:
        return ast.Tuple(row.args) if row.args[1:] else row.args[0]
    return row


def read_parametrize(decorator: ast.expr) -> Parametrization | None:
    """Return the table of a `parametrize` decorator, or None if `decorator` is of another kind."""
    if not (isinstance(decorator, ast.Call) and get_called_name(decorator) == "parametrize"):
        return None
    match decorator.args:
        case [ast.Constant(str(text)), table]:
            names = text.replace(",", " ").split()
        case [ast.List(items) | ast.Tuple(items), table]:
            names = [str(item.value) for item in items if isinstance(item, ast.Constant)]
        case _:
            return None
    targets: list[ast.expr] = [ast.Name(name, ast.Store()) for name in names]
    return Parametrization(targets[0] if len(targets) == 1 else ast.Tuple(targets, ast.Store()), table)


def unpack_row(target: ast.expr, row: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    """Split `target = row` into single assignments, so that an input can be kept without its expected value."""
    if (
        isinstance(target, ast.Tuple | ast.List)
        and isinstance(row, ast.Tuple | ast.List)
        and len(target.elts) == len(row.elts)
    ):
        return [pair for parts in zip(target.elts, row.elts, strict=True) for pair in unpack_row(*parts)]
    return [(target, row)]
