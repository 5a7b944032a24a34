"""The eight classic operators."""

from collections.abc import Iterator
from itertools import islice, permutations

import libcst as cst

from bugforge_env.fix_actions.availability import find_available_variables, find_copyable_expressions
from bugforge_env.fix_actions.kinds import COLLECTION_KINDS, KIND_SIMILARITY, MAYBE_NUMBER, Kind
from bugforge_env.fix_actions.operators.replacements import (
    SubstitutionTable,
    add_offset,
    invert_boolean,
    negate_expression,
    replace_with_atom,
    replace_with_expression,
    replace_with_number,
    substitute_operator,
    swap_expressions,
)
from bugforge_env.fix_actions.precedence import ARITHMETIC_PRECEDENCE, Precedence
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Role, Site, Variable
from bugforge_env.fix_actions.site_queries import (
    CONDITIONAL_TYPES,
    get_callee_name,
    get_integer_value,
    get_operator_text,
    get_positional_arguments,
    is_assigned_value,
    is_boolean,
    is_negation,
)

_CONFUSED_COMPARISONS: SubstitutionTable = {
    "<": {"<=": 1.0, ">": 0.8},
    "<=": {"<": 1.0, ">=": 0.7},
    ">": {">=": 1.0, "<": 0.8},
    ">=": {">": 1.0, "<=": 0.7},
    "==": {"!=": 0.8},
    "!=": {"==": 0.9},
}
_CONFUSED_ARITHMETIC: SubstitutionTable = {"+": {"-": 1.0}, "-": {"+": 1.0}, "*": {"//": 0.6}, "//": {"*": 0.6}}
_NONCOMMUTATIVE_OPERATORS = frozenset({"-", "/", "//", "%", "**", "<<", ">>", "@"})
_RETURNED_CONSTANTS = {
    Kind.NUMBER: ("0", "1", "-1", "None"),
    Kind.BOOL: ("True", "False"),
    Kind.STRING: ('""', "None"),
    Kind.LIST: ("[]", "None"),
    Kind.DICT: ("{}", "None"),
}
_FALLBACK_CONSTANTS = ("None", "0", "1", "-1", "True", "False", "[]", '""')
_FORMULA_OPERATORS = {"+": 1.0, "*": 0.9, "-": 0.7, "/": 0.5, "//": 0.3, "%": 0.3}
_OPERAND_ROLES = (Role.PARAMETER, Role.LOCAL)
_MAX_OPERANDS = 3
_MAX_RETURNED_VARIABLES = 8
_MAX_RETURNED_EXPRESSIONS = 6


@operator(
    cst.ComparisonTarget,
    name="swap_comparison_operator",
    prior=0.9,
    examples=[("a < b", "a <= b"), ("a < b", "a > b"), ("a == b", "a != b")],
)
def swap_comparison_operator(site: Site) -> Iterator[Replacement]:
    """Replace a comparison operator with one that it is commonly confused with."""
    return substitute_operator(site, _CONFUSED_COMPARISONS)


@operator(
    cst.Call, name="off_by_one", prior=0.85, examples=[("range(n)", "range(n + 1)"), ("range(1, n - 1)", "range(1, n)")]
)
def shift_range_stop(site: Site) -> Iterator[Replacement]:
    """Add or subtract 1 from the stop argument of `range`."""
    if get_callee_name(site) == "range" and (arguments := get_positional_arguments(site)):
        stop = arguments[min(1, len(arguments) - 1)]
        yield add_offset(stop, 1)
        yield add_offset(stop, -1, 0.8)


@operator(
    cst.Return, name="flip_boolean_return", prior=0.7, examples=[("def f(): return True", "def f(): return False")]
)
def flip_boolean_return(site: Site) -> Iterator[Replacement]:
    """Replace a returned `True` with `False`, or the reverse."""
    if (value := site.get("value")) and is_boolean(value):
        yield invert_boolean(value)


@operator(
    cst.BinaryOperation,
    name="swap_variable_reference",
    prior=0.5,
    examples=[("a - b", "b - a"), ("a - b - c", "c - (a - b)")],
)
def swap_operands(site: Site) -> Iterator[Replacement]:
    """Swap the operands of a non-commutative binary operation."""
    symbol, left, right = get_operator_text(site), site["left"], site["right"]
    plausibility = 0.3 if get_integer_value(left) is not None or get_integer_value(right) is not None else 1.0
    if symbol in _NONCOMMUTATIVE_OPERATORS and left.kind is not Kind.STRING:
        yield swap_expressions(left, right, plausibility)
    elif symbol == "+" and site.kind is not Kind.NUMBER:
        yield swap_expressions(left, right, 0.9 if site.kind in COLLECTION_KINDS else 0.3)


@operator(
    *CONDITIONAL_TYPES,
    name="invert_conditional",
    prior=0.6,
    examples=[("if a < b: f()", "if not (a < b): f()"), ("while not done: f()", "while done: f()")],
)
def invert_conditional(site: Site) -> Iterator[Replacement]:
    """Add `not` to a condition, or remove it."""
    test = site["test"]
    if not is_boolean(test) and not test.text.startswith("__name__"):
        # `not (a < b)` is rarely the intended code: a programmer would write the opposite comparison.
        plausibility = 1.0 if is_negation(test) else 0.4 if type(test.node) is cst.Comparison else 0.7
        yield negate_expression(test, plausibility)._replace(at=test)


@operator(
    cst.Integer,
    name="wrong_initial_value",
    prior=0.8,
    examples=[("total = 1", "total = 0"), ("a, b = 0, 0", "a, b = 0, 1")],
)
def flip_initial_value(site: Site) -> Iterator[Replacement]:
    """Replace an assigned 0 with 1, or the reverse."""
    value = get_integer_value(site)
    assigned_value = site.parent.parent if site.parent and site.is_child_of(cst.Element) else site
    if value in (0, 1) and assigned_value and is_assigned_value(assigned_value):
        yield replace_with_number(1 - value, 1.0 if value else 0.8)


@operator(
    cst.BinaryOperation,
    cst.AugAssign,
    name="wrong_arithmetic_operator",
    prior=0.75,
    examples=[("a + b", "a - b"), ("a * b", "a // b"), ("total -= x", "total += x")],
)
def swap_arithmetic_operator(site: Site) -> Iterator[Replacement]:
    """Replace `+` with `-` and `*` with `//`, or the reverse."""
    symbol = get_operator_text(site)
    suffix = "=" if type(site.node) is cst.AugAssign else ""
    is_numeric = site.children[0].kind not in COLLECTION_KINDS and site.children[-1].kind not in COLLECTION_KINDS
    for text, plausibility in _CONFUSED_ARITHMETIC.get(symbol.removesuffix(suffix), {}).items():
        if is_numeric or text in ("+", "*"):
            yield Replacement(text + suffix, plausibility, at=site["operator"])


@operator(
    cst.Return,
    name="wrong_return_value",
    prior=0.5,
    examples=[
        ("def f(a):\n    b = a * 2\n    return a", "def f(a):\n    b = a * 2\n    return b"),
        ("def f(a, b): return 0", "def f(a, b): return a + b"),
    ],
)
def replace_return_value(site: Site) -> Iterator[Replacement]:
    """Replace a returned value with a variable, an expression from the same function, a constant or a formula."""
    value = site.get("value")
    if value is None:
        return
    similarity = KIND_SIMILARITY[Kind.UNKNOWN if value.kind is Kind.NONE else value.kind]
    used_variables = {descendant.variable for descendant in value.iter_subtree() if descendant.variable}
    # Replacing a compound expression is less plausible than replacing a name or a constant.
    scale = 0.4 if value.children else 1.0
    variables = [variable for variable in find_available_variables(value) if variable.name != "self"]
    variables = variables[:_MAX_RETURNED_VARIABLES]
    for variable in variables:
        is_local = variable.role is Role.LOCAL
        is_unused_local = is_local and variable.is_unused
        plausibility = 1.0 if is_unused_local else (0.7 if is_local else 0.4) * max(0.2, similarity[variable.kind])
        yield replace_with_atom(variable.name, scale * plausibility, at=value)
    expressions = (
        expression
        for expression in find_copyable_expressions(value)
        if similarity[expression.kind] and expression.kind is not Kind.COLLECTION
    )
    for expression in islice(expressions, _MAX_RETURNED_EXPRESSIONS):
        yield replace_with_expression(expression, 0.2 * scale * similarity[expression.kind], at=value)
    for text in _RETURNED_CONSTANTS.get(value.kind, _FALLBACK_CONSTANTS[:2] if used_variables else _FALLBACK_CONSTANTS):
        precedence = Precedence.UNARY if text == "-1" else Precedence.ATOM
        yield Replacement(text, 0.1 if used_variables else 0.3, precedence, at=value)
    if not used_variables and value.kind is not Kind.BOOL:
        yield from _generate_formulas(value, variables)


def _generate_formulas(value: Site, variables: list[Variable]) -> Iterator[Replacement]:
    """Yield arithmetic on the numeric `variables`. Unread ones come first, since the result probably needs them."""
    numeric_variables = [
        variable for variable in variables if variable.kind in MAYBE_NUMBER and variable.role in _OPERAND_ROLES
    ]
    numeric_variables = sorted(numeric_variables, key=lambda variable: bool(variable.reads))[:_MAX_OPERANDS]
    for variable in numeric_variables:
        yield Replacement(f"-{variable.name}", 0.15, Precedence.UNARY, at=value)
    for left, right in permutations(numeric_variables, 2):
        unread_count = (not left.reads) + (not right.reads)
        if unread_count == 0 and value.kind is not Kind.NONE:
            continue
        is_in_order = left.writes[0] < right.writes[0]
        for symbol, plausibility in _FORMULA_OPERATORS.items():
            precedence = ARITHMETIC_PRECEDENCE[symbol]
            if is_in_order or symbol == "-":
                text = f"{left.name} {symbol} {right.name}"
                yield Replacement(text, plausibility * (0.15, 0.3, 0.8)[unread_count], precedence, at=value)
