"""Operators for arithmetic, bitwise and augmented operations, signs and grouping."""

from collections.abc import Iterator

import libcst as cst

from bugforge_env.fix_actions.availability import is_available
from bugforge_env.fix_actions.kinds import COLLECTION_KINDS, MAYBE_NUMBER, Kind
from bugforge_env.fix_actions.operators.replacements import (
    SubstitutionTable,
    replace_with_expression,
    substitute_operator,
)
from bugforge_env.fix_actions.precedence import Precedence, get_precedence, get_required_precedence
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.site_queries import DIVISION_OPERATORS, get_integer_value, get_operator_text, is_result

_ARITHMETIC_SUBSTITUTIONS: SubstitutionTable = {
    "+": {"*": 0.7, "//": 0.15, "/": 0.15, "%": 0.15},
    "-": {"*": 0.35, "//": 0.2, "/": 0.2, "%": 0.2},
    "*": {"+": 0.8, "/": 0.5, "**": 0.6, "-": 0.3, "%": 0.2},
    "/": {"//": 1.0, "*": 0.7, "%": 0.5, "-": 0.2, "+": 0.2},
    "//": {"/": 0.8, "%": 0.7, "-": 0.2, "+": 0.15},
    "%": {"//": 0.7, "/": 0.4, "*": 0.25, "-": 0.15, "+": 0.15},
    "**": {"*": 0.8, "+": 0.15, "//": 0.1},
    "&": {"|": 1.0, "^": 0.6, "%": 0.2},
    "|": {"&": 1.0, "^": 0.6},
    "^": {"|": 0.7, "&": 0.7, "**": 0.7, "+": 0.2},
    "<<": {">>": 1.0},
    ">>": {"<<": 1.0},
    "@": {"*": 0.5},
}
_SET_SUBSTITUTIONS: SubstitutionTable = {
    "&": {"|": 1.0, "-": 0.6, "^": 0.5},
    "|": {"&": 1.0, "-": 0.5, "^": 0.5},
    "^": {"-": 0.7, "&": 0.7, "|": 0.7},
    "-": {"&": 0.7, "^": 0.7, "|": 0.5},
    "+": {"|": 1.0},
}


def _convert_to_augmented(table: SubstitutionTable) -> SubstitutionTable:
    return {f"{old}=": {f"{new}=": weight for new, weight in row.items()} for old, row in table.items()}


_AUGMENTED_ARITHMETIC_SUBSTITUTIONS = _convert_to_augmented(_ARITHMETIC_SUBSTITUTIONS)
_AUGMENTED_SET_SUBSTITUTIONS = _convert_to_augmented(_SET_SUBSTITUTIONS)


def _substitute_compatible_operators(
    site: Site, arithmetic_table: SubstitutionTable, set_table: SubstitutionTable
) -> Iterator[Replacement]:
    left_kind, right_kind = site.children[0].kind, site.children[-1].kind
    if Kind.SET in (left_kind, right_kind):
        yield from substitute_operator(site, set_table)
    elif left_kind not in COLLECTION_KINDS and right_kind not in COLLECTION_KINDS:
        yield from substitute_operator(site, arithmetic_table)
    elif Kind.NUMBER in (left_kind, right_kind):  # a sequence and a number can only be multiplied
        yield from (
            replacement
            for replacement in substitute_operator(site, arithmetic_table)
            if replacement.text in ("*", "*=")
        )


@operator(
    cst.BinaryOperation,
    name="change_binary_operator",
    prior=0.5,
    examples=[("a / b", "a // b"), ("a + b", "a * b"), ("a & b", "a | b")],
)
def change_binary_operator(site: Site) -> Iterator[Replacement]:
    """Replace an arithmetic, bitwise or set operator with another."""
    return _substitute_compatible_operators(site, _ARITHMETIC_SUBSTITUTIONS, _SET_SUBSTITUTIONS)


@operator(
    cst.AugAssign, name="change_augmented_operator", prior=0.5, examples=[("a += b", "a *= b"), ("a >>= 1", "a <<= 1")]
)
def change_augmented_operator(site: Site) -> Iterator[Replacement]:
    """Replace the operator of an augmented assignment with another."""
    return _substitute_compatible_operators(site, _AUGMENTED_ARITHMETIC_SUBSTITUTIONS, _AUGMENTED_SET_SUBSTITUTIONS)


@operator(
    cst.Assign,
    cst.AugAssign,
    name="toggle_accumulation",
    prior=0.5,
    examples=[("a += b", "a = b"), ("a = 0\na = b", "a = 0\na += b")],
)
def toggle_accumulation(site: Site) -> Iterator[Replacement]:
    """Replace `=` with `+=`, `-=` or `*=`, or an augmented assignment with `=`."""
    value = site["value"]
    if type(site.node) is cst.AugAssign:
        yield Replacement("=", 0.3 if get_integer_value(value) is not None else 0.7, at=site["operator"])
        return
    target = site.children[0]["target"]
    if len(site.children) > 2 or type(target.node) not in (cst.Name, cst.Attribute, cst.Subscript):
        return
    if type(target.node) is cst.Name and not (target.variable and is_available(target.variable, site)):
        return
    if target.is_first_binding:
        return
    equals_offset = site.code.index("=", target.outer_span[1])
    is_self_referential = target.variable and any(
        descendant.variable is target.variable for descendant in value.iter_subtree()
    )
    scale = (1.0 if site.loop_depth else 0.4) * (0.3 if is_self_referential else 1.0)
    symbols = {"+=": 0.9, "-=": 0.25, "*=": 0.3} if value.kind in MAYBE_NUMBER else {"+=": 0.9}
    if value.kind not in (Kind.BOOL, Kind.NONE, Kind.DICT, Kind.SET):
        for symbol, plausibility in symbols.items():
            yield Replacement(symbol, scale * plausibility, at=(equals_offset, equals_offset + 1))


@operator(
    cst.UnaryOperation,
    cst.Name,
    cst.Call,
    cst.Subscript,
    cst.Integer,
    cst.Float,
    name="toggle_minus",
    prior=0.3,
    examples=[("a = -b", "a = b"), ("a[1]", "a[-1]")],
)
def toggle_minus(site: Site) -> Iterator[Replacement]:
    """Add or remove a unary minus."""
    node = site.node
    if type(node) is cst.UnaryOperation:
        if type(node.operator) in (cst.Minus, cst.BitInvert):
            yield replace_with_expression(site["expression"])
    elif type(node) is cst.Integer or type(node) is cst.Float:
        is_operand = site.is_child_of((cst.UnaryOperation, cst.BinaryOperation, cst.AugAssign))
        if get_integer_value(site) != 0 and not is_operand:
            yield Replacement(f"-{site.text}", 0.6 if get_integer_value(site) == 1 else 0.25, Precedence.UNARY)
    elif (
        site.kind in MAYBE_NUMBER and site.is_value and (is_result(site) or site.is_child_of((cst.Slice, cst.Element)))
    ):
        yield Replacement(f"-{site.text}", 0.3 if site.kind is Kind.NUMBER else 0.2, Precedence.UNARY)


@operator(
    cst.BinaryOperation,
    cst.BooleanOperation,
    name="regroup",
    prior=0.4,
    examples=[("a + b / 2", "(a + b) / 2"), ("(a - b) * c", "a - b * c"), ("a or b and c", "(a or b) and c")],
)
def regroup_operations(site: Site) -> Iterator[Replacement]:
    """Add or remove parentheses, so that two operations are evaluated in the opposite order."""
    parent = site.parent
    if parent is None or type(parent.node) is not type(site.node) or "\n" in parent.text:
        return
    precedence, parent_precedence = get_precedence(site), get_precedence(parent)
    if site.is_parenthesized:
        if precedence < get_required_precedence(site):
            yield Replacement(site.text, 0.5, at=site.outer_span)
        return
    if precedence == parent_precedence and get_operator_text(site) in ("+", "and", "or"):
        return
    code = site.code
    if site.field == "left":
        start, end = site["right"].outer_span[0], parent.end
    else:
        start, end = parent.start, site["left"].outer_span[1]
    plausibility = (
        1.0 if precedence != parent_precedence and get_operator_text(site) in (*DIVISION_OPERATORS, "and") else 0.4
    )
    yield Replacement(f"({code[start:end]})", plausibility, at=(start, end))
