"""Operators for literal values."""

from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.availability import find_available_variables
from bugforge_env.fix_actions.kinds import COLLECTION_KINDS, MAYBE_NUMBER, Kind
from bugforge_env.fix_actions.operators.replacements import (
    SubstitutionTable,
    invert_boolean,
    replace_with_atom,
    replace_with_number,
)
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site, find_nearest_sites
from bugforge_env.fix_actions.site_queries import (
    DIVISION_OPERATORS,
    get_callee_name,
    get_enclosing_call,
    get_integer_value,
    get_operator_text,
    is_assigned_value,
    is_boolean,
)

_SEARCH_RADIUS = 12
_MAX_NEARBY_VALUES = 4
_MAX_LITERAL_CHARS = 40
_COMMON_NUMBERS = {0: 0.3, 1: 0.35, 2: 0.2}
_COMMON_STRINGS = {"": 0.5, " ": 0.4}
_OPPOSITE_BRACKETS = str.maketrans("()[]{}<>", ")(][}{><")
_INFINITIES = {'float("inf")': 0.25, 'float("-inf")': 0.25}
_INITIAL_VALUE_SUBSTITUTIONS: SubstitutionTable = {
    "[]": {"{}": 0.2, "set()": 0.3, '""': 0.2, "0": 0.15, "[0]": 0.2, "[1]": 0.15},
    "{}": {"[]": 0.5, "set()": 0.6},
    "()": {"[]": 0.8},
    "set()": {"[]": 0.5, "{}": 0.4},
    '""': {"[]": 0.3, "0": 0.2},
    "None": {"0": 0.5, "[]": 0.4, '""': 0.2},
    "0": {"None": 0.1, **_INFINITIES},
    "-1": _INFINITIES,
    'float("inf")': {'float("-inf")': 1.0, "0": 0.6},
    'float("-inf")': {'float("inf")': 1.0, "0": 0.6},
}


@operator(
    cst.Integer,
    cst.Float,
    cst.UnaryOperation,
    name="change_number",
    prior=0.55,
    examples=[("a % 3", "a % 2"), ("a[-1]", "a[-2]"), ("a * 1.0", "a * 0.0"), ("f(7, 10)", "f(10, 10)")],
)
def change_number(site: Site) -> Iterator[Replacement]:
    """Replace a number with an adjacent one, with 0, 1 or 2, or with another number in the function."""
    if type(site.node) is cst.Float:
        yield from _generate_float_replacements(site)
        return
    value = get_integer_value(site)
    if value is None or (site.parent and get_integer_value(site.parent) is not None):
        return
    candidates = dict(_COMMON_NUMBERS)
    nearby_values = (
        get_integer_value(expression)
        for expression in find_nearest_sites(site.scope.function.expressions, site.start, _SEARCH_RADIUS)
    )
    candidates.update(
        islice(((candidate, 0.3) for candidate in nearby_values if candidate and candidate > 2), _MAX_NEARBY_VALUES)
    )
    if value >= 10 and value % 10 == 0:
        candidates.update({value * 10: 0.3, value // 10: 0.3})
    if 2 < value < 20:
        candidates.update({10: 0.2, value - 2: 0.2, value + 2: 0.2})
    candidates.update({value + 1: 0.7, value - 1: 0.8 if value else 0.4})
    is_divisor = site.field == "right" and site.parent and get_operator_text(site.parent) in DIVISION_OPERATORS
    for candidate, plausibility in candidates.items():
        if candidate or not is_divisor:
            yield replace_with_number(candidate, plausibility)


def _generate_float_replacements(site: Site) -> Iterator[Replacement]:
    value = float(site.text)
    if value < 1e15:
        candidates = {0.0: 0.6, 1.0: 0.6, 2.0: 0.3, 0.5: 0.3, value + 1: 0.4, value * 10: 0.2, value / 10: 0.2}
        if value >= 1:
            candidates[value - 1] = 0.6
        for candidate, plausibility in candidates.items():
            if candidate != value:
                yield replace_with_number(float(f"{candidate:.12g}"), plausibility)


@operator(cst.Name, name="flip_boolean", prior=0.6, examples=[("found = True", "found = False")])
def flip_boolean(site: Site) -> Iterator[Replacement]:
    """Replace any `True` with `False`, or the reverse."""
    if is_boolean(site) and not site.is_child_of(cst.While):
        yield invert_boolean(site)


@operator(
    cst.SimpleString,
    name="change_string",
    prior=0.35,
    examples=[("' '.join(a)", "''.join(a)"), ("f('(')\ng(')')", "f(')')\ng(')')"), ("a == 'x'", "a == 'X'")],
)
def change_string(site: Site) -> Iterator[Replacement]:
    """Replace a string with another in the program, `""` or a space, or change its case, padding or brackets."""
    text = site.text
    if len(text) > _MAX_LITERAL_CHARS or not _is_plain_string(site) or _is_exception_message(site):
        return
    quote, content = text[0], text[1:-1]
    for new_content, plausibility in _COMMON_STRINGS.items():
        yield replace_with_atom(quote + new_content + quote, plausibility if len(content) < 3 else 0.15)
    if "\\" not in content:
        variants = {content.lower(): 0.3, content.upper(): 0.2, content.capitalize(): 0.2, content.strip(): 0.5}
        if content and not content[-1].isalnum() and content[-1] != " ":
            variants[content + " "] = 0.2
        if len(content) <= 2:
            variants[content.translate(_OPPOSITE_BRACKETS)] = 0.7
        for new_content, plausibility in variants.items():
            yield replace_with_atom(quote + new_content + quote, plausibility)
    nearby_literals = find_nearest_sites(site.scope.module.string_literals, site.start, _SEARCH_RADIUS)
    short_literals = (
        literal
        for literal in nearby_literals
        if literal.end - literal.start <= _MAX_LITERAL_CHARS and _is_plain_string(literal)
    )
    literals_by_content = {
        literal.text[1:-1]: literal.text for literal in short_literals if not _is_exception_message(literal)
    }
    literals_by_content.pop(content, None)
    for new_content, literal_text in islice(literals_by_content.items(), _MAX_NEARBY_VALUES):
        new_text = literal_text if quote in new_content else quote + new_content + quote
        yield replace_with_atom(new_text, 0.7 if len(new_content) == len(content) else 0.35)


def _is_plain_string(site: Site) -> bool:
    """Return whether the string literal `site` is a standalone value with no prefix and no triple quotes."""
    opening = site.code[site.start : min(site.end, site.start + 3)]
    return (
        opening[0] in "'\"" and opening != opening[0] * 3 and not site.is_child_of((cst.ConcatenatedString, cst.Expr))
    )


def _is_exception_message(site: Site) -> bool:
    call = get_enclosing_call(site)
    return call is not None and call.is_child_of(cst.Raise)


@operator(
    cst.Assign,
    cst.AnnAssign,
    name="change_starting_value",
    prior=0.35,
    examples=[("seen = {}", "seen = set()"), ("best = 0", 'best = float("inf")'), ("a = [1]", "a = []")],
)
def change_initial_value(site: Site) -> Iterator[Replacement]:
    """Replace an empty container, a zero or an infinity with another initial value."""
    value = site.get("value")
    if value is None or value.end - value.start > _MAX_LITERAL_CHARS:
        return
    for text, plausibility in _INITIAL_VALUE_SUBSTITUTIONS.get(value.text.replace("'", '"'), {}).items():
        yield replace_with_atom(text, plausibility, at=value)
    if type(value.node) is cst.List and len(value.children) in (1, 2):
        yield replace_with_atom("[]", 0.7, at=value)


@operator(
    cst.Name,
    cst.Call,
    cst.Subscript,
    name="value_to_constant",
    prior=0.2,
    examples=[("def f(n): total = n", "def f(n): total = 0"), ("def f(n): n += n", "def f(n): n += 1")],
)
def replace_value_with_constant(site: Site) -> Iterator[Replacement]:
    """Replace a computed number with 0, 1 or 2."""
    if not site.is_value or site.kind not in MAYBE_NUMBER or (type(site.node) is cst.Name and not site.variable):
        return
    if is_assigned_value(site):
        constants = {} if site.loop_depth and type(site.node) is not cst.Name else {0: 0.7, 1: 0.5}
    elif site.is_child_of(cst.AugAssign):
        constants = {1: 1.0}
    elif type(site.node) is not cst.Name:
        return
    elif site.is_child_of(cst.Index):
        constants = {0: 0.4, -1: 0.3}
    elif site.is_child_of(cst.ComparisonTarget) or (
        (call := get_enclosing_call(site)) and get_callee_name(call) == "range"
    ):
        constants = {0: 0.4, 1: 0.3}
    else:
        constants = {1: 0.4, 2: 0.3} if site.is_child_of(cst.BinaryOperation, "right") else {}
    for constant, plausibility in constants.items():
        yield replace_with_number(constant, plausibility)


@operator(
    cst.Integer,
    cst.UnaryOperation,
    name="constant_to_value",
    prior=0.3,
    examples=[
        ("def f(n: int): g()[-1]", "def f(n: int): g()[n]"),
        ("def f(n): return 7 % 2", "def f(n): return 7 % n"),
        ("def f(a: list): b = 0", "def f(a: list): b = a[0]"),
    ],
)
def replace_constant_with_value(site: Site) -> Iterator[Replacement]:
    """Replace a number with a variable, or an initial number with the first item or the length of a sequence."""
    if site.is_child_of((cst.UnaryOperation, cst.Return)):
        return
    if site.children and not (get_integer_value(site) == -1 and site.is_child_of(cst.Index)):
        return
    variables = find_available_variables(site)
    scale = 0.5 if get_integer_value(site) in (-1, 0, 1) else 1.0
    numeric_variables = [
        variable for variable in variables if variable.kind in MAYBE_NUMBER and variable.name != "self"
    ]
    numeric_variables.sort(key=lambda variable: bool(variable.reads))
    for variable in numeric_variables[:_MAX_NEARBY_VALUES]:
        yield replace_with_atom(
            variable.name, 1.0 if not variable.reads else scale * (0.4 if variable.kind is Kind.NUMBER else 0.2)
        )
    if is_assigned_value(site):
        sequences = (variable for variable in variables if variable.kind in COLLECTION_KINDS - {Kind.DICT, Kind.SET})
        for variable in islice(sequences, 2):
            yield replace_with_atom(f"{variable.name}[0]", 0.4)
            yield replace_with_atom(f"len({variable.name})", 0.2)
