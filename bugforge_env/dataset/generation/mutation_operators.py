"""Mutation operators for mistakes that no fix operator produces, so that bugs are not only inverted fix actions."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import libcst as cst

from bugforge_env.fix_actions import Kind, Precedence, Replacement, Role, Site
from bugforge_env.fix_actions.availability import find_available_variables
from bugforge_env.fix_actions.operators.blocks import (
    CONTROL_FLOW_TYPES,
    LOOP_TYPES,
    get_indent_unit,
    get_indentation,
    get_line_span,
    get_movable_statement,
    get_parent_clause,
    get_sibling,
    insert_lines,
    is_jump,
    reindent_statement,
    relocate_statement,
    swap_lines,
    unwrap_statement,
)
from bugforge_env.fix_actions.operators.replacements import replace_with_expression
from bugforge_env.fix_actions.precedence import format_operand, get_precedence
from bugforge_env.fix_actions.registry import Rule
from bugforge_env.fix_actions.site_queries import (
    IN_PLACE_METHODS,
    get_callee_name,
    get_operator_text,
    get_positional_arguments,
    get_receiver,
    is_assigned_value,
    is_condition,
)

_WRAPPER_FUNCTIONS = ("sorted", "list", "tuple", "set", "abs", "int", "str", "len", "sum", "reversed")
_MAX_VARIABLES = 3
_MAX_DELETED_RETURN_CHARS = 24


class MutationOperatorSpec(NamedTuple):
    bug_type: str
    prior: float
    """On the same scale as the priors of the fix operators."""


def _list_numeric_variables(site: Site) -> list[str]:
    names = (variable.name for variable in find_available_variables(site) if variable.kind is Kind.NUMBER)
    return list(islice(names, _MAX_VARIABLES))


def _get_block_statements(site: Site) -> list[Site]:
    """Return the statements of `site` if it is a block inside a function, and otherwise an empty list."""
    return site.children if type(site.node) is cst.IndentedBlock and site.scope.owner else []


def insert_extra_term(site: Site) -> Iterator[Replacement]:
    """Add a term or factor: `total = a + b` becomes `total = a + b + i`."""
    if (
        site.is_value
        and site.kind is Kind.NUMBER
        and site.children
        and (is_assigned_value(site) or site.is_child_of(cst.Return))
    ):
        for name in _list_numeric_variables(site):
            yield Replacement(f"{format_operand(site, Precedence.SUM)} + {name}", 1.0, Precedence.SUM)
            yield Replacement(f"{format_operand(site, Precedence.SUM)} - {name}", 0.5, Precedence.SUM)
        yield Replacement(f"{format_operand(site, Precedence.PRODUCT)} * 2", 0.5, Precedence.PRODUCT)


def insert_extra_condition(site: Site) -> Iterator[Replacement]:
    """Add an operand to a condition: `if a < b` becomes `if a < b and a > 0`."""
    if is_condition(site) and site.text != "True":
        numeric_names = _list_numeric_variables(site)
        for name in numeric_names:
            for bound in ("> 0", "> 1", "!= 0"):
                yield Replacement(f"{format_operand(site, Precedence.AND)} and {name} {bound}", 1.0, Precedence.AND)
            yield Replacement(f"{format_operand(site, Precedence.OR)} or {name} == 0", 1.0, Precedence.OR)
        for left, right in pairwise(numeric_names):
            yield Replacement(f"{format_operand(site, Precedence.AND)} and {left} != {right}", 1.0, Precedence.AND)


def insert_extra_statement(site: Site) -> Iterator[Replacement]:
    """Append a `break`, an increment, a reset or a copy of the last statement to a block inside a loop."""
    body = _get_block_statements(site)
    if not body or not body[-1].loop_depth or type(body[-1].node) is not cst.SimpleStatementLine:
        return
    last_statement = body[-1].children[-1]
    if type(last_statement.node) not in (cst.Assign, cst.AugAssign, cst.Expr):
        return
    counters = [
        variable.name
        for variable in find_available_variables(last_statement)
        if variable.kind is Kind.NUMBER and variable.role is Role.LOCAL
    ]
    plausibilities = {
        "break": 1.0,
        **{f"{name} {change}": 0.5 for name in counters[:_MAX_VARIABLES] for change in ("+= 1", "= 0")},
    }
    if type(last_statement.node) is not cst.Assign:
        plausibilities[last_statement.text] = 0.3
    for text, plausibility in plausibilities.items():
        yield insert_lines(text, body[-1], plausibility, after=True)


def insert_extra_guard(site: Site) -> Iterator[Replacement]:
    """Start a `for` loop with a guard that skips an item that the loop must process."""
    if (
        type(site.node) is cst.For
        and type(site.node.target) is cst.Name
        and (body := _get_block_statements(site["body"]))
    ):
        target = site["target"]
        is_number = target.variable is not None and target.variable.kind is Kind.NUMBER
        for test in (f"{target.text} == 0", f"{target.text} < 2") if is_number else (f"not {target.text}",):
            yield insert_lines(f"if {test}:\n{get_indent_unit(body[0])}continue", body[0], 1.0)


def remove_condition(site: Site) -> Iterator[Replacement]:
    """Replace an `if` that has one statement by that statement, which then runs unconditionally."""
    if type(site.node) is cst.If and site.field != "orelse" and not site.get("orelse"):
        body = _get_block_statements(site["body"])
        has_single_statement = len(body) == 1 and type(unwrap_statement(body[0]).node) not in (cst.Return, cst.Raise)
        if has_single_statement and (lines := reindent_statement(body[0], get_indentation(site))):
            yield Replacement(lines, at=get_line_span(site))


def remove_case(site: Site) -> Iterator[Replacement]:
    """Delete a base case, a guard clause, a one-statement `else`, or a short `return` that follows a branch."""
    is_else = type(site.node) is cst.Else and site.is_child_of(cst.If)
    if is_else or (type(site.node) is cst.If and site.field == "body" and not site.get("orelse")):
        body = _get_block_statements(site["body"])
        is_removable = len(body) == 1 and (is_else or (is_jump(body[0]) and get_sibling(site, 1) is not None))
    elif type(site.node) is cst.Return and (statement := get_movable_statement(site)):
        previous = get_sibling(statement, -1)
        is_removable = (
            previous is not None
            and type(previous.node) in CONTROL_FLOW_TYPES
            and len(site.text) <= _MAX_DELETED_RETURN_CHARS
        )
    else:
        return
    if is_removable:
        start, end = get_line_span(site)
        yield Replacement("", 0.6 if is_else else 1.0, at=(start - 1, end))


def remove_outer_operation(site: Site) -> Iterator[Replacement]:
    """Replace an expression by its operand: `[x]` in a sum or `x // 2` by `x`, and `a[:k]` or `sorted(a)` by `a`."""
    if not site.is_value or site.is_child_of(cst.Expr):
        return
    is_added = (
        site.is_child_of((cst.AugAssign, cst.BinaryOperation)) and site.parent and "+" in get_operator_text(site.parent)
    )
    if type(site.node) is cst.List and len(site.children) == 1 and is_added:
        yield replace_with_expression(site.children[0].children[0], 0.5)
    elif type(site.node) is cst.BinaryOperation and site["right"].text == "2":
        yield replace_with_expression(site["left"], 0.5)
    elif type(site.node) is cst.Subscript and type(site["slice"]["slice"].node) is cst.Slice:
        yield replace_with_expression(site["value"])
    elif (
        get_callee_name(site) in _WRAPPER_FUNCTIONS
        and len(site.children) == 2
        and (arguments := get_positional_arguments(site))
    ):
        yield replace_with_expression(arguments[0])


def discard_result(site: Site) -> Iterator[Replacement]:
    """Print or discard a result, or use the result of an in-place method, which is None."""
    yield from _confuse_in_place_call(site)
    value = site.get("value")
    if value is None or type(site.node) not in (cst.Return, cst.Assign) or "\n" in site.text:
        return
    if type(site.node) is cst.Return and get_precedence(value):
        yield Replacement(f"print({value.text})", 0.4)
    is_update = any(descendant.text == site.children[0].text.rstrip("= ") for descendant in value.iter_subtree())
    if type(value.node) is cst.Call and (type(site.node) is cst.Return or is_update):
        yield Replacement(value.text)


def _confuse_in_place_call(site: Site) -> Iterator[Replacement]:
    """Replace `a.sort()` by `a = a.sort()` or `sorted(a)`, and `sorted(a)` by `a.sort()`."""
    instance, arguments = get_receiver(site), get_positional_arguments(site) if get_callee_name(site) else []
    if (
        instance
        and instance.variable
        and get_callee_name(site) in IN_PLACE_METHODS
        and site.parent
        and site.is_child_of(cst.Expr)
    ):
        yield Replacement(f"{instance.text} = {site.text}", 0.5, at=site.parent)
        if site.text == f"{instance.text}.sort()":
            yield Replacement(f"sorted({instance.text})")
    elif get_callee_name(site) == "sorted" and len(site.children) == 2 and arguments and arguments[0].variable:
        yield Replacement(f"{arguments[0].text}.sort()")


def change_block_membership(site: Site) -> Iterator[Replacement]:
    """Move the last statement of a block out of the block, or the statement after a block into it."""
    yield from _move_return_into_loop(site)
    if (
        type(site.node) in CONTROL_FLOW_TYPES
        and not site.get("orelse")
        and get_movable_statement(site)
        and (body := _get_block_statements(site["body"]))
    ):
        yield from relocate_statement(body[-1], site, 1.0, after=True)
        following = get_sibling(site, 1)
        if following and type(following.node) is cst.SimpleStatementLine:
            yield from relocate_statement(following, body[-1], 1.0, after=True)


def _move_return_into_loop(site: Site) -> Iterator[Replacement]:
    """Move the `return` after a search loop into an `else` of its test, so that only the first item is examined."""
    body = (
        _get_block_statements(site["body"])
        if type(site.node) in LOOP_TYPES and get_movable_statement(site) and not site.get("orelse")
        else []
    )
    following = get_sibling(site, 1) if body else None
    if following and type(unwrap_statement(following).node) is cst.Return and type(body[-1].node) is cst.If:
        indent = get_indentation(body[-1])
        lines = reindent_statement(following, indent + get_indent_unit(body[-1]))
        if lines and not body[-1].get("orelse"):
            yield Replacement(f"{indent}else:\n{lines}", at=get_line_span(following))


def misplace_initialization(site: Site) -> Iterator[Replacement]:
    """Move an initialization into the loop that follows it, or a per-iteration reset in front of its loop."""
    statement = get_movable_statement(site) if type(site.node) is cst.Assign else None
    if statement is None or any(descendant.variable for descendant in site["value"].iter_subtree()):
        return
    following, clause = get_sibling(statement, 1), get_parent_clause(statement)
    if following and type(following.node) in LOOP_TYPES and (body := _get_block_statements(following["body"])):
        yield from relocate_statement(statement, body[0], 1.0)
    if type(clause.node) in LOOP_TYPES and get_movable_statement(clause):
        yield from relocate_statement(statement, clause, 1.0)


def swap_loop_statements(site: Site) -> Iterator[Replacement]:
    """Swap two adjacent statements inside a loop."""
    for first, second in pairwise(_get_block_statements(site)):
        if first.loop_depth and type(first.node) is type(second.node) is cst.SimpleStatementLine:
            yield from swap_lines(first, second, 1.0)


MUTATION_OPERATORS: dict[Rule, MutationOperatorSpec] = {
    insert_extra_term: MutationOperatorSpec("excess_logic", 0.6),
    insert_extra_condition: MutationOperatorSpec("excess_logic", 0.9),
    insert_extra_statement: MutationOperatorSpec("excess_logic", 0.7),
    insert_extra_guard: MutationOperatorSpec("excess_logic", 0.3),
    remove_condition: MutationOperatorSpec("missing_logic", 0.4),
    remove_case: MutationOperatorSpec("missing_logic", 0.5),
    remove_outer_operation: MutationOperatorSpec("missing_logic", 0.3),
    discard_result: MutationOperatorSpec("missing_logic", 0.25),
    change_block_membership: MutationOperatorSpec("misplaced_logic", 1.0),
    misplace_initialization: MutationOperatorSpec("misplaced_logic", 0.5),
    swap_loop_statements: MutationOperatorSpec("misplaced_logic", 0.5),
}
