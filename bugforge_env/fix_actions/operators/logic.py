"""Operators for boolean operations, negation and branch order."""

from collections.abc import Iterator

import libcst as cst

from bugforge_env.fix_actions.kinds import Kind
from bugforge_env.fix_actions.operators.replacements import (
    SubstitutionTable,
    negate_expression,
    substitute_operator,
    swap_expressions,
)
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.site_queries import is_boolean, is_condition, is_negation, is_result

_BOOLEAN_SUBSTITUTIONS: SubstitutionTable = {"and": {"or": 1.0}, "or": {"and": 1.0}}


@operator(cst.BooleanOperation, name="swap_boolean_operator", prior=0.75, examples=[("a and b", "a or b")])
def swap_boolean_operator(site: Site) -> Iterator[Replacement]:
    """Replace `and` with `or`, or the reverse."""
    return substitute_operator(site, _BOOLEAN_SUBSTITUTIONS)


@operator(
    cst.UnaryOperation,
    cst.Name,
    cst.Call,
    cst.Subscript,
    cst.Attribute,
    cst.BooleanOperation,
    name="toggle_not",
    prior=0.45,
    examples=[("a and b", "a and not b"), ("x = not a", "x = a")],
)
def toggle_not(site: Site) -> Iterator[Replacement]:
    """Add or remove `not` on a boolean value that is not an entire condition."""
    if is_condition(site) or is_boolean(site):
        return
    if is_negation(site):
        yield negate_expression(site)
    elif site.is_child_of(cst.BooleanOperation) and type(site.node) is not cst.BooleanOperation:
        yield negate_expression(site, 0.7)
    elif site.kind is Kind.BOOL and is_result(site):
        yield negate_expression(site, 0.6)


@operator(cst.IfExp, name="swap_branches", prior=0.5, examples=[("a if c else b", "b if c else a")])
def swap_branches(site: Site) -> Iterator[Replacement]:
    """Swap the two values of a conditional expression."""
    yield swap_expressions(site["body"], site["orelse"])


@operator(
    cst.BooleanOperation,
    name="swap_conditions",
    prior=0.2,
    examples=[("a[i] and i < n", "i < n and a[i]"), ("x = a or b", "x = b or a")],
)
def swap_conditions(site: Site) -> Iterator[Replacement]:
    """Swap the operands of `and` or `or`, where one may guard the other or the result is not a boolean."""
    left, right = site["left"], site["right"]
    if type(left.node) is not cst.BooleanOperation:
        can_raise = any(type(descendant.node) in (cst.Subscript, cst.Attribute) for descendant in left.iter_subtree())
        if can_raise or (is_result(site) and site.kind is not Kind.BOOL):
            yield swap_expressions(left, right)
