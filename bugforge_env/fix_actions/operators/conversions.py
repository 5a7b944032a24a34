"""Operators that add or remove a conversion call or a subscript."""

from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.availability import find_available_variables, is_available
from bugforge_env.fix_actions.inference import infer_expected_kind
from bugforge_env.fix_actions.kinds import COLLECTION_KINDS, MAYBE_NUMBER, Kind
from bugforge_env.fix_actions.operators.replacements import replace_with_atom, replace_with_expression
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Role, Site, find_nearest_sites
from bugforge_env.fix_actions.site_queries import (
    get_callee_name,
    get_enclosing_call,
    get_integer_value,
    get_operator_text,
    get_positional_arguments,
    is_bound_or_divisor,
    is_result,
)

_SEARCH_RADIUS = 16
_CONVERTIBLE_TYPES = (cst.Name, cst.Call, cst.Subscript, cst.Attribute, cst.BinaryOperation, cst.ListComp)
_SEQUENCE_TEMPLATES = {"sorted({})": 0.5, "{}[::-1]": 0.4, "set({})": 0.25, "{}[1:]": 0.25, "{}[:-1]": 0.2}
_NORMALIZATION_TEMPLATES = {"{}.lower()": 0.5, "{}.upper()": 0.2, "{}.strip()": 0.25}
_RESULT_TEMPLATES: dict[Kind, dict[str, float]] = {
    Kind.NUMBER: {"abs({})": 0.5, "int({})": 0.3, "str({})": 0.15, "round({})": 0.15, "float({})": 0.1},
    Kind.STRING: {**_NORMALIZATION_TEMPLATES, "{}[::-1]": 0.4, "int({})": 0.3},
    Kind.LIST: {**_SEQUENCE_TEMPLATES, "tuple({})": 0.2, "list({})": 0.3, "len({})": 0.15, "sum({})": 0.1},
    Kind.TUPLE: {"list({})": 0.5},
    Kind.SET: {"list({})": 0.6, "sorted({})": 0.7, "len({})": 0.3},
    Kind.COLLECTION: {"list({})": 0.5, "sorted({})": 0.4},
    Kind.UNKNOWN: {"abs({})": 0.25, "int({})": 0.15, "str({})": 0.1, "sorted({})": 0.2, "list({})": 0.1},
}
_OPERAND_TEMPLATES: dict[Kind, dict[str, float]] = {
    Kind.NUMBER: {"abs({})": 0.25},
    Kind.STRING: {"{}.lower()": 0.4, "int({})": 0.3},
    Kind.UNKNOWN: {"abs({})": 0.15},
}
_ITERABLE_TEMPLATES: dict[Kind, dict[str, float]] = {
    Kind.NUMBER: {"range({})": 1.0, "str({})": 0.5},
    Kind.STRING: {"{}.lower()": 0.4, "{}[::-1]": 0.4, "{}.split()": 0.3},
    Kind.LIST: _SEQUENCE_TEMPLATES,
    Kind.COLLECTION: _SEQUENCE_TEMPLATES,
    Kind.SET: {"sorted({})": 0.6},
    Kind.DICT: {"{}.items()": 0.6, "{}.values()": 0.6, "sorted({})": 0.3},
}
_NUMBER_TEMPLATES: dict[Kind, dict[str, float]] = {
    **{kind: {"len({})": 1.0} for kind in COLLECTION_KINDS},
    Kind.STRING: {"len({})": 0.7, "int({})": 1.0, "ord({})": 0.5},
}
_CONVERSION_FUNCTIONS = frozenset(
    {"abs", "int", "float", "str", "round", "bool", "list", "tuple", "set", "sorted", "reversed", "floor", "ceil"}
)
_STRING_CONVERSION_METHODS = frozenset(
    {"lower", "upper", "strip", "lstrip", "rstrip", "swapcase", "title", "capitalize"}
)
_NON_CONVERSION_FUNCTIONS = frozenset({"range", "print", "isinstance", "super", "zip", "enumerate", "map", "filter"})


@operator(
    *_CONVERTIBLE_TYPES,
    name="add_conversion",
    prior=0.3,
    examples=[
        ("d = a - b", "d = abs(a - b)"),
        ("def f(s: str): return s", "def f(s: str): return s.lower()"),
        ("def f(a: list): range(a)", "def f(a: list): range(len(a))"),
    ],
)
def add_conversion(site: Site) -> Iterator[Replacement]:
    """Apply a conversion such as `abs`, `int`, `len`, `sorted` or `.lower()`, chosen by a value's kind and context."""
    if not site.is_value or (type(site.node) is cst.Name and not site.variable):
        return
    templates = _select_templates(site)
    call = get_enclosing_call(site)
    function_name = get_callee_name(site)
    redundant_conversions = [function_name, get_callee_name(call) if call else ""]
    symbol = get_operator_text(site) if type(site.node) is cst.BinaryOperation else ""
    is_difference = symbol == "-" and get_integer_value(site["right"]) is None
    if function_name == "len" or symbol in ("+", "-", "//", "%"):
        redundant_conversions += ("int", "round", "float") if symbol else ("abs", "int", "round")
    for template, plausibility in templates.items():
        conversion = template.strip("{}().")
        if conversion in redundant_conversions:
            continue
        if template.startswith("{"):
            yield replace_with_atom(template.format(_format_receiver(site)), plausibility)
        elif not site.scope.lookup(conversion):
            yield replace_with_atom(
                template.format(site.text), 1.0 if is_difference and conversion == "abs" else plausibility
            )


def _format_receiver(site: Site) -> str:
    return site.text if type(site.node) is not cst.BinaryOperation else f"({site.text})"


def _select_templates(site: Site) -> dict[str, float]:
    """Return the conversion templates, with their plausibilities, for the kind and context of `site`."""
    kind, expected_kind = site.kind, infer_expected_kind(site)
    if expected_kind is Kind.NUMBER and kind in COLLECTION_KINDS:
        return _NUMBER_TEMPLATES[kind]
    if site.field == "iter":
        return {} if get_callee_name(site) in _NON_CONVERSION_FUNCTIONS else _ITERABLE_TEMPLATES.get(kind, {})
    if is_result(site):
        return _RESULT_TEMPLATES.get(kind, {})
    if get_enclosing_call(site):
        if kind in MAYBE_NUMBER:
            return (
                {"str({})": 0.4}
                if expected_kind is Kind.COLLECTION
                else {"abs({})": 0.25, "int({})": 0.15, "str({})": 0.1}
            )
        return {"set({})": 0.2, "sorted({})": 0.15} if kind is not Kind.STRING else {"{}.lower()": 0.3, "int({})": 0.3}
    if site.parent and site.is_child_of(cst.BinaryOperation):
        can_be_negative = site.children or (site.field == "left" and get_operator_text(site.parent) == "%")
        return _OPERAND_TEMPLATES.get(kind, {}) if can_be_negative or kind is Kind.STRING else {}
    return _OPERAND_TEMPLATES.get(kind, {}) if site.is_child_of((cst.Comparison, cst.ComparisonTarget)) else {}


@operator(
    cst.Call, name="unwrap_call", prior=0.4, examples=[("2 * abs(a - b)", "2 * (a - b)"), ("x = a.lower()", "x = a")]
)
def unwrap_call(site: Site) -> Iterator[Replacement]:
    """Replace a call with its argument, or a method call with its receiver."""
    name, function, arguments = get_callee_name(site), site["func"], get_positional_arguments(site)
    if site.is_child_of(cst.Expr) or name in _NON_CONVERSION_FUNCTIONS:
        return
    if type(function.node) is cst.Attribute and not function.variable:
        receiver = function["value"]
        if name in _STRING_CONVERSION_METHODS or name in ("replace", "copy", "keys", "values", "items", "split"):
            yield replace_with_expression(receiver, 0.8 if name in _STRING_CONVERSION_METHODS else 0.35)
            return
    if name in ("min", "max") and len(arguments) == 2:
        yield from (replace_with_expression(argument, 0.35) for argument in arguments)
    elif arguments and type(arguments[0].node) is not cst.GeneratorExp:
        yield replace_with_expression(arguments[0], 0.8 if name in _CONVERSION_FUNCTIONS else 0.2)


@operator(cst.Subscript, name="unwrap_subscript", prior=0.3, examples=[("x = a[1:]", "x = a"), ("x = a[i]", "x = i")])
def unwrap_subscript(site: Site) -> Iterator[Replacement]:
    """Replace a slice with the whole sequence, or an item with its index."""
    if site.is_value:
        selector = site["slice"]["slice"]
        if type(selector.node) is cst.Slice:
            yield replace_with_expression(site["value"])
        elif type(selector["value"].node) is cst.Name:
            yield replace_with_expression(selector["value"], 0.4)
        elif selector["value"].kind is Kind.NUMBER and not selector["value"].children:
            yield replace_with_expression(site["value"], 0.3)


@operator(
    cst.Name,
    name="index_to_item",
    prior=0.25,
    examples=[("def f(a, i: int): a[i] += i", "def f(a, i: int): a[i] += a[i]")],
)
def replace_index_with_item(site: Site) -> Iterator[Replacement]:
    """Replace an index variable with the item that it selects elsewhere in the function."""
    variable = site.variable
    if variable is None or variable.kind is not Kind.NUMBER or not site.is_value:
        return
    if not (is_result(site) or site.is_child_of((cst.Comparison, cst.ComparisonTarget)) or get_enclosing_call(site)):
        return
    items = []
    for use in find_nearest_sites(site.scope.function.variable_uses, site.start, _SEARCH_RADIUS):
        if use.variable is variable and use.is_child_of(cst.Index):
            subscript = next(islice(use.iter_ancestors(), 2, None))
            base = subscript["value"].variable
            if base and is_available(base, site) and "\n" not in subscript.text:
                items.append(subscript.text)
    for item in list(dict.fromkeys(items))[:2]:
        yield replace_with_atom(item, 0.7)


@operator(
    cst.Call,
    name="length_to_name",
    prior=0.25,
    examples=[("def f(a, n: int): range(len(a))", "def f(a, n: int): range(n)")],
)
def replace_length_with_variable(site: Site) -> Iterator[Replacement]:
    """Replace a length that is used as a divisor or a bound with a numeric variable."""
    if get_callee_name(site) == "len" and is_bound_or_divisor(site):
        numeric_variables = [
            variable
            for variable in find_available_variables(site)
            if variable.kind in MAYBE_NUMBER and variable.role is not Role.LOOP
        ]
        numeric_variables.sort(key=lambda variable: (bool(variable.reads), variable.kind is not Kind.NUMBER))
        for variable in islice((variable for variable in numeric_variables if variable.name != "self"), 2):
            yield replace_with_atom(variable.name, 0.5 if variable.reads else 1.0)
