"""Synthesis operators for missing or incorrect conversions and slices."""

from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.kinds import COLLECTION_KINDS, MAYBE_COLLECTION, MAYBE_NUMBER, Kind
from bugforge_env.fix_actions.operators.replacements import replace_with_atom, replace_with_expression
from bugforge_env.fix_actions.operators.synthesis.expressions import VALUE_TYPES, is_plain_value
from bugforge_env.fix_actions.operators.synthesis.terms import SEQUENCE_KINDS, filter_by_kind, get_variable_terms
from bugforge_env.fix_actions.precedence import Precedence, format_operand
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.site_queries import (
    get_callee_name,
    get_comparison_operands,
    get_enclosing_call,
    get_operator_text,
    get_parameters,
    is_enclosing_function,
    is_result,
)

_MAX_BOUNDS = 3
_MAX_FUNCTIONS = 2
_MAX_INDEXED_COLLECTIONS = 2
_MAX_VARIABLES_PER_SCOPE = 24
_MAX_CHARACTER_SET_SIZE = 16
_MAX_ARGUMENT_TEMPLATES = 12
_MAX_OPERAND_TEMPLATES = 6
_OPERAND_PARENT_TYPES = (cst.Comparison, cst.ComparisonTarget, cst.BinaryOperation, cst.Attribute, cst.Element)
_BRACKET_GROUPS = ("([{<", ")]}>")
_SEQUENCE_TEMPLATES = {
    **{"sorted({})": 0.7, "list({})": 0.6, "set({})": 0.5, "{}[::-1]": 0.55, "{}[:]": 0.45, "sorted(set({}))": 0.45},
    **{"{}[1:]": 0.4, "{}[:-1]": 0.4, "tuple({})": 0.4, "sorted({}, reverse=True)": 0.4, "len({})": 0.35},
    **{"sum({})": 0.35, "max({})": 0.3, "min({})": 0.3, "{}[0]": 0.3, "{}[-1]": 0.3, '"".join({})': 0.35},
    **{'" ".join({})': 0.25, "list(set({}))": 0.25, "list(dict.fromkeys({}))": 0.2},
}
_WRAPPER_TEMPLATES: dict[Kind, dict[str, float]] = {
    **dict.fromkeys((Kind.LIST, Kind.TUPLE, Kind.COLLECTION), _SEQUENCE_TEMPLATES),
    Kind.SET: {"sorted({})": 0.7, "list({})": 0.6, "len({})": 0.5, "tuple({})": 0.3, "sum({})": 0.3, "max({})": 0.3},
    Kind.DICT: {"{}.values()": 0.6, "{}.items()": 0.5, "list({})": 0.4, "len({})": 0.4, "list({}.values())": 0.4},
    Kind.STRING: {
        **{"{}.lower()": 0.7, "{}.strip()": 0.6, "{}[::-1]": 0.5, "{}.split()": 0.4, "int({})": 0.4, "{}[1:]": 0.4},
        **{"{}[:-1]": 0.4, "{}.upper()": 0.3, "list({})": 0.3, "set({})": 0.3, "len({})": 0.3, "{}[2:]": 0.25},
        **{"sorted({})": 0.25, "{}.swapcase()": 0.15, "float({})": 0.15, '{}.replace(" ", "")': 0.2},
    },
    Kind.NUMBER: {"abs({})": 0.5, "int({})": 0.4, "str({})": 0.3, "round({}, 2)": 0.3, "[{}]": 0.2, "bool({})": 0.15},
    Kind.BOOL: {"int({})": 0.2},
    Kind.UNKNOWN: {
        **{"abs({})": 0.4, "int({})": 0.4, "str({})": 0.35, "[{}]": 0.4, "len({})": 0.35, "{}.lower()": 0.35},
        **{"{}[0]": 0.35, "{}[1]": 0.3, "{}[-1]": 0.25, "list({})": 0.3, "sorted({})": 0.3, "set({})": 0.25},
        **{"{}[::-1]": 0.25, "sum({})": 0.2, "tuple({})": 0.2, "sorted(set({}))": 0.15, "ord({})": 0.15},
    },
}
_COMPARISON_TEMPLATES = {
    "set({})": 0.7,
    "sorted({})": 0.7,
    "len({})": 0.6,
    "{}.lower()": 0.6,
    "abs({})": 0.5,
    "int({})": 0.4,
}


def _apply_template(site: Site, template: str) -> str:
    needs_atom = template.startswith("{") or "{}." in template
    return template.format(format_operand(site, Precedence.ATOM) if needs_atom else site.text)


@operator(
    *VALUE_TYPES,
    cst.ListComp,
    cst.SetComp,
    name="wrap_value",
    prior=0.12,
    deep=True,
    examples=[
        ("def f(a: list): return a", "def f(a: list): return sorted(set(a))"),
        ("def f(a: list, k): return sum(a)", "def f(a: list, k): return sum(a[:k])"),
        ("def g(a): 1\ndef f(a): return a", "def g(a): 1\ndef f(a): return g(a)"),
    ],
)
def wrap_value(site: Site) -> Iterator[Replacement]:
    """Apply a conversion, an aggregate, a slice or a function of the program to a value."""
    if not is_plain_value(site) or site.is_child_of(cst.Subscript) or get_callee_name(site) in ("range", "enumerate"):
        return
    call = get_enclosing_call(site)
    is_result_or_iterable = is_result(site) or site.field == "iter"
    if not (is_result_or_iterable or call or site.is_child_of(_OPERAND_PARENT_TYPES)):
        return
    existing_calls = (get_callee_name(site), get_callee_name(call) if call else "")
    scale = 1.0 if site.is_child_of(cst.Return) else 0.7 if is_result_or_iterable else 0.6 if call else 0.35
    templates = _WRAPPER_TEMPLATES.get(site.kind, {})
    if is_result_or_iterable:
        max_count = len(templates)
    elif site.kind is Kind.NUMBER:
        max_count = 1
    else:
        max_count = _MAX_ARGUMENT_TEMPLATES if call else _MAX_OPERAND_TEMPLATES
    for template, weight in islice(templates.items(), max_count):
        function_name = template.partition("(")[0].removeprefix("{}.")
        if (function_name not in existing_calls or template.count("(") > 1) and not site.scope.lookup(function_name):
            yield replace_with_atom(_apply_template(site, template), scale * weight)
    if site.kind in COLLECTION_KINDS and not site.is_child_of(cst.Attribute) and "len" not in existing_calls:
        yield replace_with_atom(f"len({site.text})", 0.6 * scale)
    if site.variable and site.kind in MAYBE_NUMBER | {Kind.STRING}:
        indexable_kinds = COLLECTION_KINDS - {Kind.SET}
        for collection in filter_by_kind(get_variable_terms(site), indexable_kinds, _MAX_INDEXED_COLLECTIONS):
            if collection.text != site.text:
                yield replace_with_atom(f"{collection.text}[{site.text}]", 0.6 * scale * collection.weight)
    if site.kind in SEQUENCE_KINDS or (site.kind is Kind.UNKNOWN and (is_result_or_iterable or call)):
        slice_scale = scale if site.kind in SEQUENCE_KINDS else 0.5 * scale
        for bound in filter_by_kind(get_variable_terms(site), MAYBE_NUMBER, _MAX_BOUNDS):
            if bound.text != site.text:
                yield replace_with_atom(_apply_template(site, f"{{}}[:{bound.text}]"), 0.7 * slice_scale * bound.weight)
                yield replace_with_atom(_apply_template(site, f"{{}}[{bound.text}:]"), 0.6 * slice_scale * bound.weight)
    if site.field == "iter" and site.parent and site.kind is not Kind.NUMBER:
        is_unpacked = type(site.parent["target"].node) is cst.Tuple
        yield replace_with_atom(f"enumerate({site.text})" if is_unpacked else f"range(len({site.text}))", 0.7)
    if is_result_or_iterable or call:
        for name, weight in islice(_find_unary_functions(site), _MAX_FUNCTIONS):
            yield replace_with_atom(f"{name}({site.text})", scale * weight)


def _find_unary_functions(site: Site) -> Iterator[tuple[str, float]]:
    """Yield the name and weight of each one-parameter function visible at `site`. An uncalled one weighs the most."""
    for scope in site.scope.get_lookup_chain():
        for variable in islice(scope.own.values(), _MAX_VARIABLES_PER_SCOPE):
            if len(get_parameters(variable) or ()) == 1:
                is_recursive = is_enclosing_function(variable, site)
                yield variable.name, 0.15 if is_recursive else 0.4 if variable.reads else 0.9


@operator(
    cst.ComparisonTarget,
    name="wrap_both_sides",
    prior=0.1,
    deep=True,
    examples=[("def f(a, b): a == b", "def f(a, b): set(a) == set(b)")],
)
def wrap_both_operands(site: Site) -> Iterator[Replacement]:
    """Apply the same conversion to both operands of a comparison."""
    operands = get_comparison_operands(site)
    if operands and all(type(value.node) in VALUE_TYPES and is_plain_value(value) for value in operands):
        symbol = get_operator_text(site)
        for template, weight in _COMPARISON_TEMPLATES.items():
            kinds = MAYBE_NUMBER if template.startswith("abs") else MAYBE_COLLECTION
            if all(value.kind in kinds for value in operands) and symbol not in ("in", "not in", "is", "is not"):
                left, right = (_apply_template(value, template) for value in operands)
                yield Replacement(f"{left} {symbol} {right}", weight, Precedence.COMPARISON, at=site.parent)


@operator(
    cst.Call,
    cst.Subscript,
    name="change_summary",
    prior=0.08,
    deep=True,
    examples=[("x = a[-1]", "x = max(a)"), ("f(a.g())", "f(a)")],
)
def change_aggregate(site: Site) -> Iterator[Replacement]:
    """Replace an item or a method call with the whole collection, or an item with its sum, length, `min` or `max`."""
    if not is_plain_value(site):
        return
    if type(site.node) is cst.Call:
        if type(site.node.func) is cst.Attribute and site["func"]["value"].text != "self":
            yield replace_with_expression(site["func"]["value"], 0.6)
    elif not any(descendant.variable for descendant in site["slice"].iter_subtree()):
        yield replace_with_expression(site["value"], 0.5)
        for name in ("max", "min", "sum", "len"):
            yield replace_with_atom(f"{name}({site['value'].outer_text})", 0.5)


@operator(
    cst.SimpleString,
    name="change_characters",
    prior=0.08,
    deep=True,
    examples=[("a == '{'", "a == '['"), ("a in 'xyz'", "a in 'xz'"), ("a in 'xy'", "a in 'xyXY'")],
)
def change_characters(site: Site) -> Iterator[Replacement]:
    """Replace a bracket with one of another shape, or remove a letter from a character set, or add the other case."""
    text = site.text
    quote, content = text[0], text[1:-1]
    if quote not in "'\"" or site.is_in_fstring or site.is_child_of(cst.ConcatenatedString):
        return
    for brackets in _BRACKET_GROUPS:
        if len(content) == 1 and content in brackets:
            yield from (replace_with_atom(quote + char + quote) for char in brackets)
    is_character_set = content.isalnum() and 1 < len(content) == len(set(content)) <= _MAX_CHARACTER_SET_SIZE
    if is_character_set and (site.is_child_of((cst.ComparisonTarget, cst.Assign)) or get_enclosing_call(site)):
        yield replace_with_atom(quote + "".join(dict.fromkeys(content + content.swapcase())) + quote)
        for letter in content.lower():
            yield replace_with_atom(quote + "".join(char for char in content if char.lower() != letter) + quote, 0.4)
