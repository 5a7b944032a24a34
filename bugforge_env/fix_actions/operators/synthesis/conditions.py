"""Synthesis operators for incomplete, incorrect or missing conditions."""

import re
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.kinds import MAYBE_NUMBER
from bugforge_env.fix_actions.operators.blocks import (
    JUMP_TYPES,
    SIDE_EFFECT_TYPES,
    get_indent_unit,
    get_indentation,
    get_line_span,
    get_movable_statement,
    get_sibling,
    reindent_statement,
)
from bugforge_env.fix_actions.operators.synthesis.predicates import (
    generate_comparison_variants,
    generate_conditions,
    generate_safety_checks,
)
from bugforge_env.fix_actions.operators.synthesis.terms import select_top_terms
from bugforge_env.fix_actions.precedence import Precedence, format_operand
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.site_queries import CONDITIONAL_TYPES, is_boolean

_COMPARISON_OPERATOR = re.compile(r" *(?:[<>]=?|[=!]=) *")
_MAX_CONDITIONS = 36
_MAX_SUBCONDITIONS = 24
_MAX_FILTERS = 24
_MAX_STATEMENT_GUARDS = 12
_MAX_VARIANTS = 24
_MAX_SAFETY_CHECKS = 6
_MAX_VARIED_COMPARISONS = 3
_MAX_CONDITION_CHARS = 200


def _get_editable_condition(site: Site) -> Site | None:
    """Return the condition of the branch `site`, or the boolean expression that it returns, if it can be extended."""
    condition = site.get("value" if type(site.node) is cst.Return else "test")
    if condition is None or condition.end - condition.start > _MAX_CONDITION_CHARS or condition.is_in_fstring:
        return None
    if type(site.node) is cst.Return and type(condition.node) not in (cst.Comparison, cst.BooleanOperation):
        return None
    return None if any(marker in condition.text for marker in ("\n", "__name__", ":=", "yield")) else condition


def _split_operands(condition: str) -> tuple[str, ...]:
    """Return the sorted operands of `condition`.

    Two comparisons with equal operands are redundant: changing the comparison operator gives the same result.
    """
    return tuple(sorted(_COMPARISON_OPERATOR.split(condition.removeprefix("not "))))


@operator(
    *CONDITIONAL_TYPES,
    cst.Return,
    name="add_clause",
    prior=0.12,
    deep=True,
    examples=[
        ("def f(a, b):\n    if a > 0: g()", "def f(a, b):\n    if a > 0 and b > 0: g()"),
        ("def f(a, b):\n    if a > 0: g()", "def f(a, b):\n    if a > 0 or b == a: g()"),
    ],
)
def add_clause(site: Site) -> Iterator[Replacement]:
    """Add an `and` or `or` clause, built from the variables in scope or by varying an existing comparison."""
    condition = _get_editable_condition(site)
    if condition is None or is_boolean(condition):
        return
    previous_condition = site.parent.get("test") if site.parent and site.field == "orelse" else None
    source_conditions = (
        (condition, previous_condition)
        if previous_condition and site.parent and _get_editable_condition(site.parent)
        else (condition,)
    )
    comparisons = (
        expression
        for source in source_conditions
        for expression in source.iter_subtree()
        if type(expression.node) is cst.Comparison
    )
    variants = [
        term
        for expression in islice(comparisons, _MAX_VARIED_COMPARISONS)
        for term in generate_comparison_variants(expression)
    ]
    # An additional clause more often refers to a value that the condition already tests.
    tested_names = {expression.text for expression in condition.iter_subtree() if expression.variable}
    new_conditions = [
        term._replace(weight=term.weight * (0.6 if tested_names.isdisjoint(term.text.split()) else 0.9))
        for term in generate_conditions(condition, _MAX_CONDITIONS)
    ]
    clauses = (
        expression
        for expression in condition.iter_subtree()
        if expression is condition or expression.is_child_of(cst.BooleanOperation)
    )
    existing_operands = {_split_operands(clause.text) for clause in clauses}
    conjunct, disjunct = format_operand(condition, Precedence.AND), format_operand(condition, Precedence.OR)
    for term in (*select_top_terms(variants, _MAX_VARIANTS), *new_conditions):
        if _split_operands(term.text) not in existing_operands:
            yield Replacement(f"{conjunct} and {term.text}", term.weight, Precedence.AND, at=condition)
            yield Replacement(f"{disjunct} or {term.text}", 0.8 * term.weight, Precedence.OR, at=condition)


@operator(
    *CONDITIONAL_TYPES,
    cst.Return,
    name="protect_condition",
    prior=0.2,
    deep=True,
    examples=[
        ("while a[i] > 0: f()", "while i < len(a) and a[i] > 0: f()"),
        ("if a[-1] < b: f()", "if not a or a[-1] < b: f()"),
    ],
)
def guard_condition(site: Site) -> Iterator[Replacement]:
    """Prepend a bounds, emptiness or `None` check to a condition that could raise."""
    if condition := _get_editable_condition(site):
        conjunct, disjunct = format_operand(condition, Precedence.AND), format_operand(condition, Precedence.OR)
        for check in islice(generate_safety_checks(condition), _MAX_SAFETY_CHECKS):
            yield Replacement(f"{check.condition} and {conjunct}", check.weight, Precedence.AND, at=condition)
            yield Replacement(f"{check.negation} or {disjunct}", 0.7 * check.weight, Precedence.OR, at=condition)


@operator(
    *CONDITIONAL_TYPES,
    name="replace_condition",
    prior=0.08,
    deep=True,
    examples=[("def f(a, b):\n    if a == 0: g()", "def f(a, b):\n    if b < a: g()")],
)
def replace_condition(site: Site) -> Iterator[Replacement]:
    """Replace a condition, or one operand of its `and` or `or`, with one built from the variables in scope."""
    if condition := _get_editable_condition(site):
        is_compound = type(condition.node) is cst.BooleanOperation
        max_count = _MAX_SUBCONDITIONS if is_compound else _MAX_CONDITIONS
        for clause in (condition["left"], condition["right"]) if is_compound else (condition,):
            yield from (term.to_replacement(clause) for term in generate_conditions(clause, max_count))


@operator(
    cst.CompFor,
    name="add_filter",
    prior=0.1,
    deep=True,
    examples=[("[a for a in b]", "[a for a in b if a > 0]")],
)
def add_filter(site: Site) -> Iterator[Replacement]:
    """Add an `if` clause to a comprehension that has none."""
    if not site.get("ifs") and not site.is_in_fstring:
        end = site["iter"].outer_span[1]
        for term in generate_conditions(site["target"], _MAX_FILTERS):
            yield Replacement(f" if {term.text}", term.weight, at=(end, end))


@operator(
    *SIDE_EFFECT_TYPES,
    *JUMP_TYPES,
    name="make_conditional",
    prior=0.1,
    deep=True,
    examples=[("for a in b:\n    f(a)", "for a in b:\n    if a > 0:\n        f(a)")],
)
def wrap_in_if(site: Site) -> Iterator[Replacement]:
    """Wrap a statement in a new `if`."""
    statement = get_movable_statement(site)
    if statement is None or (type(site.node) in JUMP_TYPES and not site.loop_depth and not get_sibling(statement, 1)):
        return
    if any(descendant.is_first_binding for descendant in site.iter_subtree()):
        return
    indent = get_indentation(statement)
    if lines := reindent_statement(statement, indent + get_indent_unit(statement)):
        is_in_loop_body = site.loop_depth and statement.parent and statement.parent.is_child_of((cst.For, cst.While))
        scale, span = 1.0 if is_in_loop_body else 0.4, get_line_span(statement)
        max_count = _MAX_CONDITIONS if is_in_loop_body else _MAX_STATEMENT_GUARDS
        conditions = [(term.text, term.weight) for term in generate_conditions(site, max_count)]
        conditions += _generate_extremum_conditions(site)
        conditions += [(check.condition, check.weight) for check in islice(generate_safety_checks(site), 2)]
        for condition, weight in conditions:
            yield Replacement(f"{indent}if {condition}:\n{lines}", scale * weight, at=span)


def _generate_extremum_conditions(site: Site) -> Iterator[tuple[str, float]]:
    """Yield weighted conditions under which the assignment `site` tracks a running maximum or minimum."""
    if type(site.node) is cst.Assign and site.loop_depth and "\n" not in site.text:
        target, value = site.children[0]["target"], site["value"]
        if type(target.node) in (cst.Name, cst.Subscript, cst.Attribute) and target.kind in MAYBE_NUMBER:
            for symbol in "><":
                yield f"{format_operand(value, Precedence.BIT_OR)} {symbol} {target.text}", 0.9
