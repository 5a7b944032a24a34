"""Operator precedence, so that an edit adds parentheses only where they are required."""

from enum import IntEnum

import libcst as cst

from bugforge_env.fix_actions.site import Site


class Precedence(IntEnum):
    """Python's expression precedence levels, from lowest to highest."""

    LOWEST = 0
    """Valid only inside parentheses: a bare tuple or generator, `yield`, `:=`, or multi-line text."""
    LAMBDA = 1
    CONDITIONAL = 2
    OR = 3
    AND = 4
    NOT = 5
    COMPARISON = 6
    BIT_OR = 7
    BIT_XOR = 8
    BIT_AND = 9
    SHIFT = 10
    SUM = 11
    PRODUCT = 12
    UNARY = 13
    POWER = 14
    AWAIT = 15
    ATOM = 16
    """Also calls, subscripts and attributes."""


ARITHMETIC_PRECEDENCE = {
    **dict.fromkeys(("+", "-"), Precedence.SUM),
    **dict.fromkeys(("*", "/", "//", "%"), Precedence.PRODUCT),
    "**": Precedence.POWER,
}
_PRECEDENCE_BY_OPERATOR: dict[type, Precedence] = {
    cst.Or: Precedence.OR,
    cst.And: Precedence.AND,
    cst.Not: Precedence.NOT,
    cst.BitOr: Precedence.BIT_OR,
    cst.BitXor: Precedence.BIT_XOR,
    cst.BitAnd: Precedence.BIT_AND,
    **dict.fromkeys((cst.LeftShift, cst.RightShift), Precedence.SHIFT),
    **dict.fromkeys((cst.Add, cst.Subtract), Precedence.SUM),
    **dict.fromkeys((cst.Multiply, cst.Divide, cst.FloorDivide, cst.Modulo, cst.MatrixMultiply), Precedence.PRODUCT),
    **dict.fromkeys((cst.Minus, cst.Plus, cst.BitInvert), Precedence.UNARY),
    cst.Power: Precedence.POWER,
}
_PRECEDENCE_BY_NODE_TYPE: dict[type, Precedence] = {
    **dict.fromkeys((cst.Yield, cst.NamedExpr, cst.StarredElement), Precedence.LOWEST),
    cst.Lambda: Precedence.LAMBDA,
    cst.IfExp: Precedence.CONDITIONAL,
    cst.Comparison: Precedence.COMPARISON,
    cst.Await: Precedence.AWAIT,
}
_REQUIRED_BY_PARENT_TYPE: dict[type, Precedence] = {
    **dict.fromkeys((cst.Attribute, cst.Subscript, cst.Call, cst.Await), Precedence.ATOM),
    **dict.fromkeys((cst.Comparison, cst.ComparisonTarget), Precedence.BIT_OR),
    **dict.fromkeys((cst.StarredElement, cst.StarredDictElement), Precedence.BIT_OR),
    **dict.fromkeys((cst.CompFor, cst.CompIf, cst.IfExp), Precedence.OR),
    cst.FormattedStringExpression: Precedence.CONDITIONAL,
}


def get_precedence(site: Site) -> Precedence:
    """Return the precedence of `site.text`."""
    node = site.node
    if type(node) is cst.BinaryOperation or type(node) is cst.BooleanOperation or type(node) is cst.UnaryOperation:
        return _PRECEDENCE_BY_OPERATOR[type(node.operator)]
    if type(node) is cst.Tuple or type(node) is cst.GeneratorExp:
        return Precedence.ATOM if node.lpar else Precedence.LOWEST
    return _PRECEDENCE_BY_NODE_TYPE.get(type(node), Precedence.ATOM)


def get_required_precedence(site: Site) -> int:
    """Return the lowest precedence that an expression can have to replace `site` without parentheses."""
    parent = site.parent
    if parent is None:
        return Precedence.LOWEST
    node = parent.node
    if type(node) is cst.BinaryOperation or type(node) is cst.BooleanOperation:
        parent_precedence = _PRECEDENCE_BY_OPERATOR[type(node.operator)]
        if parent_precedence is Precedence.POWER:
            return Precedence.AWAIT if site.field == "left" else Precedence.UNARY
        return parent_precedence if site.field == "left" else parent_precedence + 1
    if type(node) is cst.UnaryOperation:
        return _PRECEDENCE_BY_OPERATOR[type(node.operator)]
    if site.field == "orelse":
        return Precedence.CONDITIONAL
    return _REQUIRED_BY_PARENT_TYPE.get(type(node), Precedence.LAMBDA)


def format_operand(site: Site, min_precedence: int) -> str:
    """Return the text of `site`, parenthesized if it already is or if its precedence is below `min_precedence`."""
    if site.is_parenthesized:
        return site.outer_text
    return site.text if get_precedence(site) >= min_precedence else f"({site.text})"
