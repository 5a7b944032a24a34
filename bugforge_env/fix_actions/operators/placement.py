"""Operators for statements at the wrong nesting level or in the wrong order."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.operators.blocks import (
    CONTROL_FLOW_TYPES,
    JUMP_TYPES,
    LOOP_TYPES,
    SIDE_EFFECT_TYPES,
    get_body_statements,
    get_movable_statement,
    get_parent_clause,
    get_sibling,
    is_docstring,
    is_jump,
    iter_enclosing_statements,
    relocate_statement,
    swap_lines,
    unwrap_statement,
)
from bugforge_env.fix_actions.registry import Replacement, Tag, operator
from bugforge_env.fix_actions.site import SITE_START, Site
from bugforge_env.fix_actions.site_queries import is_mutating_use

_MAX_DEDENT_LEVELS = 2
_MAX_SWAPPED_CHARS = 400


@operator(
    *SIDE_EFFECT_TYPES,
    *JUMP_TYPES,
    *CONTROL_FLOW_TYPES,
    name="move_out_of_block",
    tags=[Tag.REPAIR_ONLY],
    prior=0.3,
    examples=[
        (
            "def f(a):\n    for b in a:\n        g(b)\n        return a",
            "def f(a):\n    for b in a:\n        g(b)\n    return a",
        ),
        (
            "def f(a):\n    for b in a:\n        if b: return 1\n        else:\n            return 0",
            "def f(a):\n    for b in a:\n        if b: return 1\n    return 0",
        ),
    ],
)
def move_out_of_block(site: Site) -> Iterator[Replacement]:
    """Move the last statement of a loop or branch after it, or an `else: return` after its loop."""
    is_last_in_block = any(ancestor.end == site.end for ancestor in islice(site.iter_ancestors(), 1, 2))
    statement = get_movable_statement(site) if is_last_in_block else None
    if statement is None or get_sibling(statement, 1):
        return
    is_return = type(site.node) is cst.Return
    for level, ancestor in enumerate(islice(iter_enclosing_statements(statement), _MAX_DEDENT_LEVELS)):
        if (
            type(ancestor.node) not in CONTROL_FLOW_TYPES
            or ancestor.end != statement.end
            or not get_movable_statement(ancestor)
        ):
            return
        if is_return and type(ancestor.node) in LOOP_TYPES:
            yield from relocate_statement(statement, ancestor, 0.4 if get_sibling(ancestor, 1) else 1.0, after=True)
        elif level == 0 and type(get_parent_clause(statement).node) is not cst.Else:
            yield from relocate_statement(statement, ancestor, 0.4, after=True)


@operator(
    *SIDE_EFFECT_TYPES,
    *JUMP_TYPES,
    *CONTROL_FLOW_TYPES,
    name="move_into_block",
    tags=[Tag.REPAIR_ONLY],
    prior=0.2,
    examples=[
        (
            "def f(i):\n    while i:\n        g(i)\n    i -= 1",
            "def f(i):\n    while i:\n        g(i)\n        i -= 1",
        )
    ],
)
def move_into_block(site: Site) -> Iterator[Replacement]:
    """Move the statement that follows a loop or branch to the end of its body."""
    statement = get_movable_statement(site)
    clause = get_sibling(statement, -1) if statement else None
    if statement is None or clause is None or type(clause.node) not in CONTROL_FLOW_TYPES:
        return
    is_while = type(clause.node) is cst.While
    while next_clause := clause.get("orelse"):
        clause = next_clause
    body = get_body_statements(clause)
    if body and not is_jump(body[-1]) and get_movable_statement(body[-1]):
        plausibility = 0.2 if is_jump(statement) else 1.0 if is_while else 0.6
        yield from relocate_statement(statement, body[-1], plausibility, after=True)


@operator(
    *SIDE_EFFECT_TYPES,
    *CONTROL_FLOW_TYPES,
    name="swap_statements",
    tags=[Tag.REPAIR_ONLY],
    prior=0.2,
    examples=[("def f(a):\n    a -= 1\n    g(a)", "def f(a):\n    g(a)\n    a -= 1")],
)
def swap_statements(site: Site) -> Iterator[Replacement]:
    """Swap two adjacent statements, where one mutates a variable that the other uses."""
    first = get_movable_statement(site)
    second = get_sibling(first, 1) if first else None
    if (
        first is None
        or second is None
        or type(unwrap_statement(second).node) not in (*SIDE_EFFECT_TYPES, *CONTROL_FLOW_TYPES)
    ):
        return
    if is_docstring(second) or not get_movable_statement(second):
        return
    if second.end - first.start <= _MAX_SWAPPED_CHARS and _has_data_dependency(first, second):
        yield from swap_lines(first, second, 0.8 if site.loop_depth else 0.4)


def _has_data_dependency(first: Site, second: Site) -> bool:
    """Return whether `first` or `second` mutates a variable that both use, and swapping them leaves it bound."""
    uses = first.scope.variable_uses
    offsets = (first.start, second.start, second.end)
    start, middle, end = (bisect_left(uses, offset, key=SITE_START) for offset in offsets)
    shared_variables = {use.variable for use in uses[start:middle]} & {use.variable for use in uses[middle:end]}
    if any(use.is_first_binding and use.variable in shared_variables for use in uses[start:middle]):
        return False  # after the swap, `second` would read an unbound variable
    return any(use.variable in shared_variables and is_mutating_use(use) for use in uses[start:end])
