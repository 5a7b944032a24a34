"""Synthesis operators for misplaced statements and branches."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import libcst as cst

from bugforge_env.fix_actions.operators.blocks import (
    CONTROL_FLOW_TYPES,
    JUMP_TYPES,
    SIDE_EFFECT_TYPES,
    get_body_statements,
    get_indentation,
    get_line_span,
    get_movable_statement,
    get_sibling,
    is_docstring,
    is_jump,
    is_rewritable,
    iter_enclosing_statements,
    reindent_statement,
    relocate_statement,
    swap_lines,
    unwrap_statement,
)
from bugforge_env.fix_actions.operators.replacements import swap_expressions
from bugforge_env.fix_actions.registry import Replacement, Tag, operator
from bugforge_env.fix_actions.site import Site

_MAX_DISTANCE = 3
_MAX_BRANCHES = 4


class _Destination(NamedTuple):
    anchor: Site
    plausibility: float
    is_after_anchor: bool


def _iter_branches(site: Site) -> Iterator[Site]:
    """Yield `site` and its `elif` and `else` clauses, at most `_MAX_BRANCHES` in total."""
    clause: Site | None = site
    for _ in range(_MAX_BRANCHES):
        if clause:
            yield clause
            clause = clause.get("orelse")


@operator(
    *SIDE_EFFECT_TYPES,
    *JUMP_TYPES,
    cst.If,
    name="move_statement",
    prior=0.1,
    deep=True,
    examples=[
        (
            "def f(a):\n    for b in a:\n        n = 0\n        g(n)",
            "def f(a):\n    n = 0\n    for b in a:\n        g(n)",
        ),
        (
            "def f(a):\n    n = 0\n    for b in a:\n        g(n)",
            "def f(a):\n    for b in a:\n        n = 0\n        g(n)",
        ),
    ],
)
def move_statement(site: Site) -> Iterator[Replacement]:
    """Move a statement within its block, out of the enclosing loops and branches, or into a nearby one."""
    if statement := get_movable_statement(site):
        for anchor, plausibility, after in _find_destinations(statement):
            has_unreachable_code = is_jump(anchor) if after else is_jump(statement)
            if not has_unreachable_code and not is_docstring(anchor) and get_movable_statement(anchor):
                yield from relocate_statement(statement, anchor, plausibility, after=after)


def _find_destinations(statement: Site) -> Iterator[_Destination]:
    for level, ancestor in enumerate(islice(iter_enclosing_statements(statement), 2), 1):
        yield _Destination(ancestor, (0.5 if get_sibling(statement, -1) else 1.0) / level, is_after_anchor=False)
        yield _Destination(ancestor, 0.6 / level, is_after_anchor=True)
    for distance in range(-_MAX_DISTANCE, _MAX_DISTANCE + 1):
        sibling = get_sibling(statement, distance) if distance else None
        if sibling is None:
            continue
        plausibility = (0.6 if statement.loop_depth else 0.25) / abs(distance)
        yield _Destination(sibling, plausibility, is_after_anchor=distance > 0)
        if type(sibling.node) in CONTROL_FLOW_TYPES:
            for body in filter(None, map(get_body_statements, _iter_branches(sibling))):
                yield _Destination(body[0], (0.8 if distance > 0 else 0.3) / abs(distance), is_after_anchor=False)
                yield _Destination(body[-1], 0.4 / abs(distance), is_after_anchor=not is_jump(body[-1]))


@operator(
    cst.If,
    name="reorder_branches",
    tags=[Tag.REVERSIBLE],
    prior=0.15,
    deep=True,
    examples=[
        ("if a:\n    f()\nelif b:\n    g()", "if b:\n    f()\nelif a:\n    g()"),
        ("if a:\n    f()\nelif b:\n    g()", "if b:\n    g()\nelif a:\n    f()"),
        ("if a:\n    f()\nelse:\n    g()", "if a:\n    g()\nelse:\n    f()"),
    ],
)
def reorder_branches(site: Site) -> Iterator[Replacement]:
    """Swap the conditions of two branches of an `if`, their bodies, or both."""
    code, body = site.code, get_body_statements(site)
    for distance, branch in enumerate(islice(_iter_branches(site), 1, None), 1):
        branch_body = get_body_statements(branch)
        if not is_rewritable(code, site.start, branch["body"].end) or site["test"].text.startswith("__name__"):
            return
        is_aligned = body and branch_body and get_indentation(body[0]) == get_indentation(branch_body[0])
        if is_aligned:
            first, second = (replace(block[0], end=block[-1].end) for block in (body, branch_body))
            yield from swap_lines(first, second, 0.7 / distance)
        if condition := branch.get("test"):
            yield swap_expressions(site["test"], condition, 0.7 / distance)
            if is_aligned:
                start, middle = code.index("if", site.start) + 2, get_line_span(body[-1])[1]
                second_start, end = code.index("if", branch.start) + 2, get_line_span(branch_body[-1])[1]
                text = code[second_start:end] + code[middle:second_start] + code[start:middle]
                yield Replacement(text, 1.0 / distance, at=(start, end))


@operator(
    cst.If,
    cst.Else,
    cst.For,
    name="drop_clause",
    prior=0.12,
    deep=True,
    examples=[
        ("def f(a):\n    if a:\n        g()", "def f(a):\n    g()"),
        ("if a:\n    f()\nelse:\n    g()", "if a:\n    f()\ng()"),
        ("if a:\n    f()\nelif b:\n    g()", "if a:\n    f()\nelse:\n    g()"),
        ("if a:\n    f()\nelse:\n    g()", "if a:\n    f()"),
    ],
)
def drop_clause(site: Site) -> Iterator[Replacement]:
    """Delete a branch or loop, with or without its body, or replace a final `elif` with `else`."""
    code, (start, end) = site.code, get_line_span(site)
    is_elif_or_else, body = site.field == "orelse", get_body_statements(site)
    if not body or not is_rewritable(code, start, end) or "__name__" in site.text:
        return
    if site.is_child_of((cst.Try, cst.TryStar)):
        return
    next_clause = site.get("orelse")
    if is_elif_or_else:
        yield Replacement("", 0.6, at=(start - 1, get_line_span(body[-1])[1]))
        if not next_clause and type(site.node) is cst.If:
            yield Replacement("else", 0.6, at=(site.start, site["test"].outer_span[1]))
    elif next_clause and type(site.node) is type(next_clause.node) is cst.If:
        yield Replacement("", 0.5, at=(site.start, next_clause.start + len("el")))
    elif get_sibling(site, 1) or get_sibling(site, -1):
        yield Replacement("", 0.3, at=(start, min(end + 1, len(code))))
    if not next_clause and type(site.node) is not cst.For and not (is_elif_or_else and type(site.node) is cst.If):
        dedented_statements = [reindent_statement(statement, get_indentation(site)) for statement in body]
        if all(dedented_statements):
            yield Replacement("\n".join(filter(None, dedented_statements)), 1.0, at=(start, end))


@operator(
    *SIDE_EFFECT_TYPES,
    name="drop_two_statements",
    prior=0.1,
    deep=True,
    examples=[("def f(a):\n    b = a\n    a = b + 1\n    return a", "def f(a):\n    return a")],
)
def drop_two_statements(site: Site) -> Iterator[Replacement]:
    """Delete two adjacent statements in one edit."""
    first = get_movable_statement(site)
    second = get_sibling(first, 1) if first else None
    if (
        first
        and second
        and type(unwrap_statement(second).node) in (*SIDE_EFFECT_TYPES, cst.If, cst.Break)
        and get_movable_statement(second)
    ):
        start, end = get_line_span(first)[0], get_line_span(second)[1]
        if is_rewritable(site.code, start, end) and (get_sibling(first, -1) or get_sibling(second, 1)):
            yield Replacement("", 0.6, at=(start - 1, end))
