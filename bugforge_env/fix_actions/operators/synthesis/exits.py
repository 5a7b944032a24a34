"""Synthesis operators for missing guards, base cases and returns."""

from collections.abc import Iterator
from itertools import islice, pairwise

import libcst as cst

from bugforge_env.fix_actions.availability import is_copyable
from bugforge_env.fix_actions.kinds import COLLECTION_KINDS, KIND_SIMILARITY, Kind
from bugforge_env.fix_actions.operators.blocks import (
    LOOP_TYPES,
    SIDE_EFFECT_TYPES,
    STATEMENT_TYPES,
    get_body_statements,
    get_indent_unit,
    get_movable_statement,
    get_parent_clause,
    get_returning_function,
    get_sibling,
    insert_lines,
    is_docstring,
    is_in_try_star,
    is_jump,
)
from bugforge_env.fix_actions.operators.synthesis.predicates import generate_conditions, generate_safety_checks
from bugforge_env.fix_actions.operators.synthesis.terms import (
    Term,
    create_site_after,
    generate_terms,
    get_variable_terms,
    select_top_terms,
)
from bugforge_env.fix_actions.precedence import Precedence, get_precedence
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site, find_nearest_sites
from bugforge_env.fix_actions.site_queries import get_integer_value

_SEARCH_RADIUS = 40
_MAX_PARAMETERS = 3
_MAX_GUARDS = 120
_MAX_EXISTING_RETURNS = 6
_MAX_DEFAULT_VALUES = 12
_MAX_EXIT_CONDITIONS = 18
_MAX_FUNCTION_RETURNS = 24
_MAX_BRANCH_RETURNS = 6
_MAX_JUMP_RETURNS = 12
_DEFAULT_VALUES: dict[Kind, dict[str, float]] = {
    Kind.NUMBER: {"0": 1.0, "1": 0.6, "-1": 0.5, "None": 0.4},
    Kind.BOOL: {"False": 1.0, "True": 0.9},
    Kind.STRING: {'""': 1.0, "None": 0.4},
    Kind.LIST: {"[]": 1.0, "None": 0.4},
    Kind.TUPLE: {"()": 0.8, "None": 0.6},
    Kind.DICT: {"{}": 1.0, "None": 0.4},
    Kind.SET: {"set()": 1.0},
}
_UNTYPED_DEFAULT_VALUES = {"0": 0.8, "None": 0.6, "[]": 0.6, "False": 0.5, "True": 0.4, "1": 0.4, "-1": 0.4, '""': 0.4}
_COLLECTION_EDGE_CASES = {"not {}": 1.0, "len({}) == 1": 0.4, "len({}) < 2": 0.4, "{} is None": 0.15}
_NUMBER_EDGE_CASES = {"{} == 0": 0.9, "{} < 0": 0.6, "{} <= 0": 0.6, "{} == 1": 0.6, "{} < 2": 0.7, "{} == 2": 0.15}
_EDGE_CASE_TEMPLATES: dict[Kind, dict[str, float]] = {
    **dict.fromkeys(COLLECTION_KINDS, _COLLECTION_EDGE_CASES),
    Kind.NUMBER: _NUMBER_EDGE_CASES,
    Kind.UNKNOWN: {
        "not {}": 0.8,
        **{template: 0.6 * weight for template, weight in _NUMBER_EDGE_CASES.items()},
        "{} is None": 0.3,
    },
}


def _find_returned_values(site: Site) -> list[Site]:
    """Return the values that the function of `site` returns near `site` or near its own end."""
    scope = site.scope
    offsets = (site.start, scope.owner.end if scope.owner else site.end)
    nearby_expressions = (
        expression for offset in offsets for expression in find_nearest_sites(scope.expressions, offset, _SEARCH_RADIUS)
    )
    values = dict.fromkeys(expression for expression in nearby_expressions if expression.is_child_of(cst.Return))
    return list(values)[:_MAX_EXISTING_RETURNS]


def _generate_default_values(site: Site) -> list[Term]:
    """Return candidate results for an edge case at `site`: constants of the return kind, and existing return values."""
    returned_values = _find_returned_values(site)
    terms = [
        Term(
            value.text,
            value.kind,
            0.7 if value.kind is Kind.STRING or get_integer_value(value) else 0.55,
            get_precedence(value),
        )
        for value in returned_values
        if is_copyable(value, site)
        and get_precedence(value) is not Precedence.LOWEST
        and (type(value.node) is not cst.Call or value.kind is not Kind.UNKNOWN)
    ]
    for kind in dict.fromkeys(value.kind for value in returned_values) or (Kind.UNKNOWN,):
        terms += (
            Term(text, kind, weight) for text, weight in _DEFAULT_VALUES.get(kind, _UNTYPED_DEFAULT_VALUES).items()
        )
    return select_top_terms(terms, _MAX_DEFAULT_VALUES)


def _is_first_in_block(statement: Site) -> bool:
    previous = get_sibling(statement, -1)
    return previous is None or (is_docstring(previous) and not get_sibling(previous, -1))


def _insert_guard(condition: str, jump: str, statement: Site, plausibility: float) -> Replacement:
    return insert_lines(f"if {condition}:\n{get_indent_unit(statement)}{jump}", statement, plausibility)


@operator(
    *STATEMENT_TYPES,
    name="add_base_case",
    prior=0.2,
    deep=True,
    examples=[
        ("def f(a):\n    return a[0]", "def f(a):\n    if not a:\n        return None\n    return a[0]"),
        ("def f(n):\n    return f(n - 1)", "def f(n):\n    if n == 0:\n        return 1\n    return f(n - 1)"),
    ],
)
def add_base_case(site: Site) -> Iterator[Replacement]:
    """Insert an early return at the top of a function, for a parameter that is empty, small, negative or `None`."""
    statement = get_movable_statement(site)
    if (
        statement is None
        or not _is_first_in_block(statement)
        or get_parent_clause(statement) is not get_returning_function(site)
    ):
        return
    parameters = [term for term in get_variable_terms(site) if term.text in site.scope.own][:_MAX_PARAMETERS]
    defaults, indent_unit = _generate_default_values(site), get_indent_unit(statement)
    guards = []
    for name, kind, weight, _ in parameters:
        similarity = max(KIND_SIMILARITY[kind][default.kind] for default in defaults)
        values = [*defaults, Term(name, kind, 0.6 * similarity)]
        for template, template_weight in _EDGE_CASE_TEMPLATES.get(kind, {}).items():
            first_item = [Term(f"{name}[0]", Kind.UNKNOWN, 0.4)] if template == "len({}) == 1" else []
            for value in (*values, *first_item):
                text = f"if {template.format(name)}:\n{indent_unit}return {value.text}"
                guards.append(Term(text, kind, weight * template_weight * value.weight))
    for left, right in pairwise(parameters):
        are_collections = left.kind in COLLECTION_KINDS and right.kind in COLLECTION_KINDS
        for template in ("len({}) != len({})", "{} == {}") if are_collections else ("{} > {}", "{} < {}", "{} == {}"):
            for value in defaults[:3]:
                text = f"if {template.format(left.text, right.text)}:\n{indent_unit}return {value.text}"
                guards.append(Term(text, value.kind, 0.3 * KIND_SIMILARITY[left.kind][right.kind] * value.weight))
    yield from (insert_lines(guard.text, statement, guard.weight) for guard in select_top_terms(guards, _MAX_GUARDS))


@operator(
    *STATEMENT_TYPES,
    name="add_early_exit",
    prior=0.06,
    deep=True,
    examples=[
        ("for a in b:\n    f(a)", "for a in b:\n    if a < 0:\n        continue\n    f(a)"),
        (
            "def f(a):\n    b = g(a)\n    return a / b",
            "def f(a):\n    b = g(a)\n    if b == 0:\n        return 0\n    return a / b",
        ),
    ],
)
def add_early_exit(site: Site) -> Iterator[Replacement]:
    """Insert a conditional jump at the start of a loop, before the final `return`, or before code that could raise."""
    statement = get_movable_statement(site)
    if statement is None:
        return
    jumps = {"continue": 1.0, "break": 0.7} if site.loop_depth else {}
    if get_returning_function(site):
        scale = 0.5 if jumps else 1.0
        values = _generate_default_values(site)[: 2 if jumps else 3]
        jumps |= {f"return {value.text}": scale * value.weight for value in values}
    is_loop_start = _is_first_in_block(statement) and type(get_parent_clause(statement).node) in LOOP_TYPES
    is_final_return = (
        type(site.node) is cst.Return
        and not _is_first_in_block(statement)
        and get_parent_clause(statement) is site.scope.owner
    )
    conditions = (
        [(term.text, term.weight) for term in generate_conditions(site, _MAX_EXIT_CONDITIONS)]
        if is_loop_start or is_final_return
        else []
    )
    if expression := site.get("test") or site.get("value"):
        conditions += [(check.negation, check.weight) for check in islice(generate_safety_checks(expression), 2)]
    for condition, weight in conditions:
        for jump, jump_weight in jumps.items():
            yield _insert_guard(condition, jump, statement, weight * jump_weight)


@operator(
    *STATEMENT_TYPES,
    name="add_return",
    prior=0.3,
    deep=True,
    examples=[
        ("def f(a):\n    b = a * 2", "def f(a):\n    b = a * 2\n    return b"),
        ("def f(a):\n    if a: return True", "def f(a):\n    if a: return True\n    return False"),
    ],
)
def add_return(site: Site) -> Iterator[Replacement]:
    """Add a `return` at the end of a branch, or of a function that can fall through."""
    statement, function = get_movable_statement(site), get_returning_function(site)
    if statement is None or function is None or is_jump(statement) or get_sibling(statement, 1):
        return
    end_site = create_site_after(statement)
    defaults = _generate_default_values(end_site)
    if statement is get_body_statements(function)[-1]:
        return_kinds = [value.kind for value in _find_returned_values(end_site)]
        terms = [
            term._replace(
                weight=term.weight * max((KIND_SIMILARITY[kind][term.kind] for kind in return_kinds), default=1.0)
            )
            for term in generate_terms(end_site)
        ]
        values = select_top_terms([*terms, *defaults], _MAX_FUNCTION_RETURNS)
    elif type(site.node) is cst.Pass:
        values = select_top_terms([*get_variable_terms(end_site), *defaults], _MAX_FUNCTION_RETURNS)
    elif type(site.node) in SIDE_EFFECT_TYPES and type(get_parent_clause(statement).node) in (cst.If, cst.Else):
        terms = select_top_terms([*get_variable_terms(end_site)[:2], *defaults], _MAX_BRANCH_RETURNS)
        values = [term._replace(weight=0.15 * term.weight) for term in terms]
    else:
        return
    for value in values:
        if value.text != "None":
            text = f"return {value.text}"
            if type(site.node) is cst.Pass:
                yield Replacement(text, value.weight)
            else:
                yield insert_lines(text, statement, value.weight, after=True)


@operator(
    cst.Return,
    cst.Break,
    cst.Continue,
    name="change_exit",
    prior=0.1,
    deep=True,
    examples=[
        ("def f(a):\n    for b in a: return", "def f(a):\n    for b in a: continue"),
        (
            "def f(a):\n    for b in a: break\n    return True",
            "def f(a):\n    for b in a: return False\n    return True",
        ),
    ],
)
def change_exit(site: Site) -> Iterator[Replacement]:
    """Replace a `return` in a loop with `break` or `continue`, or the reverse, or add a value to a bare `return`."""
    if not get_returning_function(site) or is_in_try_star(site):
        return
    if type(site.node) is cst.Return and site.loop_depth:
        yield Replacement("break", 0.6)
        yield Replacement("continue", 0.6)
    if not site.children:
        for value in select_top_terms([*get_variable_terms(site), *_generate_default_values(site)], _MAX_JUMP_RETURNS):
            yield Replacement(f"return {value.text}", value.weight)
