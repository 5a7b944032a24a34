"""Operators for common misuses of Python idioms."""

from collections.abc import Iterator

import libcst as cst

from bugforge_env.fix_actions.kinds import Kind
from bugforge_env.fix_actions.operators.blocks import get_movable_statement, get_sibling, unwrap_statement
from bugforge_env.fix_actions.operators.replacements import replace_with_atom
from bugforge_env.fix_actions.precedence import Precedence, format_operand
from bugforge_env.fix_actions.registry import Replacement, Tag, operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.site_queries import (
    get_callee_name,
    get_comparison_operands,
    get_enclosing_call,
    get_operator_text,
    get_positional_arguments,
)

_LITERAL_TYPES = (cst.Integer, cst.Float, cst.SimpleString, cst.List, cst.Tuple)
_TARGET_TYPES = (cst.Name, cst.Subscript, cst.Attribute)
_MAX_LINE_CHARS = 200


def _is_short_line(site: Site) -> bool:
    return site.end - site.start <= _MAX_LINE_CHARS and not any(
        marker in site.text for marker in ("\n", ":=", "yield", "await")
    )


@operator(
    cst.BooleanOperation,
    name="repeat_comparison",
    tags=[Tag.REPAIR_ONLY],
    prior=0.6,
    examples=[("a == 1 or 2", "a == 1 or a == 2")],
)
def repeat_comparison(site: Site) -> Iterator[Replacement]:
    """Expand a bare constant after `or` or `and` into a comparison like the preceding one."""
    comparison, constant = site["left"], site["right"]
    if type(constant.node) in _LITERAL_TYPES and not constant.is_parenthesized:
        comparison = comparison["right"] if type(comparison.node) is cst.BooleanOperation else comparison
        target = comparison.children[-1] if type(comparison.node) is cst.Comparison else None
        if (
            target
            and (operands := get_comparison_operands(target))
            and _is_short_line(comparison)
            and not get_operator_text(target).startswith("is")
        ):
            text = f"{operands[0].outer_text} {get_operator_text(target)} {constant.text}"
            yield Replacement(text, 1.0, Precedence.COMPARISON, at=constant)


@operator(
    cst.BinaryOperation,
    name="separate_rows",
    tags=[Tag.REPAIR_ONLY],
    prior=0.6,
    examples=[("a = [[0] * m] * n", "a = [[0] * m for _ in range(n)]")],
)
def separate_rows(site: Site) -> Iterator[Replacement]:
    """Replace a list that repeats one mutable row with a comprehension that creates distinct rows."""
    rows = site["left"]
    if (
        type(rows.node) is cst.List
        and len(rows.children) == 1
        and get_operator_text(site) == "*"
        and _is_short_line(site)
    ):
        row = rows.children[0]
        if type(row.node) is cst.Element and row["value"].kind in (Kind.LIST, Kind.DICT, Kind.SET):
            yield replace_with_atom(f"[{row['value'].text} for _ in range({site['right'].text})]")


@operator(
    cst.Assign,
    name="assign_together",
    tags=[Tag.REPAIR_ONLY],
    prior=0.3,
    examples=[("def f(a, b):\n    a = b\n    b = a + b", "def f(a, b):\n    a, b = b, a + b")],
)
def merge_assignments(site: Site) -> Iterator[Replacement]:
    """Merge two assignments into a tuple assignment, where the second reads the variable that the first overwrites."""
    next_line = get_sibling(site.parent, 1) if site.parent and site.is_child_of(cst.SimpleStatementLine) else None
    next_statement = unwrap_statement(next_line) if next_line else None
    if (
        next_statement is None
        or type(next_statement.node) is not cst.Assign
        or site.children[0].text.rstrip("= ") not in next_statement.text
    ):
        return
    if not all(
        len(assignment.children) == 2 and get_movable_statement(assignment) and _is_short_line(assignment)
        for assignment in (site, next_statement)
    ):
        return
    first_target, second_target = (assignment.children[0]["target"] for assignment in (site, next_statement))
    if type(first_target.node) not in _TARGET_TYPES or type(second_target.node) not in _TARGET_TYPES:
        return
    if first_target.text == second_target.text or first_target.is_first_binding:
        return
    if _has_subexpression(next_statement["value"], first_target.text):
        first_value = format_operand(site["value"], Precedence.CONDITIONAL)
        second_value = format_operand(next_statement["value"], Precedence.CONDITIONAL)
        is_swap = _has_subexpression(site["value"], second_target.text)
        text = f"{first_target.text}, {second_target.text} = {first_value}, {second_value}"
        yield Replacement(text, 1.0 if is_swap else 0.3, at=(site.start, next_statement.end))


def _has_subexpression(site: Site, text: str) -> bool:
    return any(descendant.text == text for descendant in site.iter_subtree())


@operator(
    cst.Call,
    name="keep_order",
    tags=[Tag.REPAIR_ONLY],
    prior=0.2,
    examples=[("list(set(a))", "list(dict.fromkeys(a))")],
)
def preserve_order(site: Site) -> Iterator[Replacement]:
    """Replace a `set` that only removes duplicates with `dict.fromkeys`, which preserves order."""
    call = get_enclosing_call(site)
    is_order_used = site.field == "iter" or (call is not None and get_callee_name(call) in ("list", "tuple", "join"))
    if (
        is_order_used
        and site.text.startswith("set(")
        and get_callee_name(site) == "set"
        and get_positional_arguments(site)
    ):
        yield replace_with_atom("dict.fromkeys", 1.0, at=site["func"])
