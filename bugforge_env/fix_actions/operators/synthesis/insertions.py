"""Synthesis operators for missing assignments and other statements."""

from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.kinds import Kind
from bugforge_env.fix_actions.operators.blocks import (
    CONTROL_FLOW_TYPES,
    LOOP_TYPES,
    STATEMENT_TYPES,
    get_body_statements,
    get_indent_unit,
    get_movable_statement,
    get_parent_clause,
    get_sibling,
    insert_lines,
    is_jump,
    iter_enclosing_statements,
)
from bugforge_env.fix_actions.operators.synthesis.predicates import generate_conditions
from bugforge_env.fix_actions.operators.synthesis.statements import generate_statements
from bugforge_env.fix_actions.operators.synthesis.terms import Term, create_site_after, select_top_terms
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site

_MAX_PREPENDED_STATEMENTS = 8
_MAX_APPENDED_STATEMENTS = 40
_MAX_ELSE_STATEMENTS = 24
_MAX_GUARDED_STATEMENTS = 8
_MAX_GUARD_CONDITIONS = 24
_MAX_ENCLOSING_BLOCKS = 3
_INITIAL_VALUES: dict[Kind, dict[str, float]] = {
    Kind.NUMBER: {"0": 1.0, "1": 0.5, "-1": 0.3, 'float("inf")': 0.2, 'float("-inf")': 0.15},
    Kind.BOOL: {"False": 1.0, "True": 0.8},
    Kind.STRING: {'""': 1.0},
    Kind.LIST: {"[]": 1.0},
    Kind.SET: {"set()": 1.0},
    Kind.DICT: {"{}": 1.0},
    Kind.COLLECTION: {"[]": 0.8, "{}": 0.8, "set()": 0.5},
}
_UNTYPED_INITIAL_VALUES = {"0": 0.8, "[]": 0.5, '""': 0.4, "None": 0.4, "1": 0.3, "-1": 0.2, "False": 0.2}


@operator(
    *STATEMENT_TYPES,
    name="add_step",
    prior=0.15,
    deep=True,
    examples=[
        ("def f(n):\n    while n > 0:\n        g(n)", "def f(n):\n    while n > 0:\n        g(n)\n        n -= 1"),
        ("s = set()\nfor a in b:\n    g(a, s)", "s = set()\nfor a in b:\n    g(a, s)\n    s.add(a)"),
        ("def f(a: list):\n    return a[0]", "def f(a: list):\n    a.sort()\n    return a[0]"),
        ("for a in b:\n    if a:\n        g(a)", "for a in b:\n    if a:\n        g(a)\n        break"),
    ],
)
def insert_statement(site: Site) -> Iterator[Replacement]:
    """Insert a statement that counts, accumulates, resets, sorts or exits a loop, or a copy of a nearby statement."""
    statement = get_movable_statement(site)
    if statement is None:
        return
    is_placeholder = type(site.node) is cst.Pass
    is_last_in_block = not get_sibling(statement, 1)
    is_nested = get_parent_clause(statement) is not site.scope.owner
    if not is_placeholder:
        is_likely = is_last_in_block and (is_jump(statement) or bool(site.loop_depth))
        max_count = _MAX_PREPENDED_STATEMENTS * (2 if is_likely else 1)
        scale = 0.7 if is_likely or not get_sibling(statement, -1) else 0.5
        for candidate in select_top_terms(generate_statements(statement), max_count):
            yield insert_lines(candidate.text, statement, candidate.weight * scale)
    if (is_last_in_block and is_nested and not is_jump(statement)) or is_placeholder:
        candidates = list(generate_statements(create_site_after(statement)))
        if site.loop_depth and type(get_parent_clause(statement).node) in (cst.If, cst.Else):
            candidates += (Term("break", Kind.NONE, 0.7), Term("continue", Kind.NONE, 0.3))
        for candidate in select_top_terms(candidates, _MAX_APPENDED_STATEMENTS):
            if is_placeholder:
                yield Replacement(candidate.text, candidate.weight)
            else:
                yield insert_lines(candidate.text, statement, 0.8 * candidate.weight, after=True)


@operator(
    cst.If,
    name="add_else",
    prior=0.15,
    deep=True,
    examples=[
        (
            "n = 0\nfor b in a:\n    if b:\n        n += 1",
            "n = 0\nfor b in a:\n    if b:\n        n += 1\n    else:\n        n = 0",
        )
    ],
)
def add_else(site: Site) -> Iterator[Replacement]:
    """Add a one-statement `else` to an `if` that has none."""
    body = get_body_statements(site)
    if (
        body
        and not site.get("orelse")
        and get_movable_statement(body[-1])
        and not site["test"].text.startswith("__name__")
    ):
        candidates = list(generate_statements(site, is_branch=True))
        if site.loop_depth:
            candidates.append(Term("break", Kind.NONE, 0.6))
        for candidate in select_top_terms(candidates, _MAX_ELSE_STATEMENTS):
            text = f"else:\n{get_indent_unit(body[-1])}{candidate.text}"
            yield insert_lines(text, site, candidate.weight, after=True)


@operator(
    *STATEMENT_TYPES,
    name="add_conditional_step",
    prior=0.1,
    deep=True,
    examples=[
        (
            "def f(a):\n    n = 0\n    for b in a:\n        g(n)",
            "def f(a):\n    n = 0\n    for b in a:\n        g(n)\n        if b > 0:\n            n += 1",
        )
    ],
)
def insert_conditional_update(site: Site) -> Iterator[Replacement]:
    """Append to a loop a conditional update of a variable that is initialized to a constant and never changed."""
    statement = get_movable_statement(site)
    if statement is None or get_sibling(statement, 1) or is_jump(statement):
        return
    if type(get_parent_clause(statement).node) in LOOP_TYPES:
        end_site = create_site_after(statement)
        updates = select_top_terms(generate_statements(end_site, constants_only=True), _MAX_GUARDED_STATEMENTS)
        for condition in generate_conditions(end_site, _MAX_GUARD_CONDITIONS) if updates else ():
            for update in updates:
                text = f"if {condition.text}:\n{get_indent_unit(statement)}{update.text}"
                yield insert_lines(text, statement, condition.weight * update.weight, after=True)


@operator(
    cst.Name,
    name="add_initialisation",
    prior=0.15,
    deep=True,
    examples=[("def f(a):\n    if a: n = a\n    return n", "def f(a):\n    n = 0\n    if a: n = a\n    return n")],
)
def add_initialization(site: Site) -> Iterator[Replacement]:
    """Initialize a variable that is bound only inside a loop or branch and is read after it."""
    variable = site.variable
    if variable is None or not site.is_first_binding or variable.scope is not site.scope or not variable.reads:
        return
    blocks = (
        block
        for block in iter_enclosing_statements(site)
        if type(block.node) in CONTROL_FLOW_TYPES and get_movable_statement(block)
    )
    for block in islice(blocks, _MAX_ENCLOSING_BLOCKS):
        if block.end < variable.reads[-1]:
            for value, weight in _INITIAL_VALUES.get(variable.kind, _UNTYPED_INITIAL_VALUES).items():
                yield insert_lines(f"{variable.name} = {value}", block, weight)
