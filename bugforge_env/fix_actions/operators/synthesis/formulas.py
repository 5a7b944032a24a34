"""Synthesis operators for results that are never computed."""

from collections.abc import Iterator
from itertools import permutations, product

import libcst as cst

from bugforge_env.fix_actions.kinds import COLLECTION_KINDS, MAYBE_COLLECTION, MAYBE_NUMBER, Kind
from bugforge_env.fix_actions.operators.synthesis.predicates import generate_conditions
from bugforge_env.fix_actions.operators.synthesis.terms import (
    ARITHMETIC_WEIGHTS,
    Term,
    combine_terms,
    filter_by_kind,
    generate_terms,
    get_variable_terms,
    select_top_terms,
)
from bugforge_env.fix_actions.precedence import Precedence
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site

_MAX_REPLACEMENTS = 20
_MAX_PLACEHOLDER_CONDITIONS = 40
_MAX_OPERANDS = 4
_MAX_PLACEHOLDER_REPLACEMENTS = 300
_AGGREGATE_FUNCTIONS = {"sum": 0.5, "max": 0.45, "min": 0.4}
_COMPARISON_KEYS = {"sorted": 0.5, "set": 0.4, "len": 0.4}


@operator(
    cst.Return,
    name="compute_result",
    prior=0.12,
    deep=True,
    examples=[
        ("def f(a, b): return None", "def f(a, b): return (a + b) // 2"),
        ("def f(a: list, n): return None", "def f(a: list, n): return n / len(a)"),
        ("def f(a, b): return True", "def f(a, b): return a == b"),
    ],
)
def compute_result(site: Site) -> Iterator[Replacement]:
    """Replace a returned constant or variable with a formula or a condition on the values in scope."""
    value = site.get("value")
    if value is None or value.children or value.kind in COLLECTION_KINDS:
        return
    is_placeholder = value.kind is Kind.NONE
    if value.kind is Kind.BOOL:
        yield from (term.to_replacement(value) for term in generate_conditions(value, _MAX_REPLACEMENTS))
        return
    terms = list(_generate_formulas(value))
    if is_placeholder:
        terms += (*generate_conditions(value, _MAX_PLACEHOLDER_CONDITIONS), *_generate_collection_comparisons(value))
    for term in select_top_terms(terms, _MAX_PLACEHOLDER_REPLACEMENTS if is_placeholder else _MAX_REPLACEMENTS):
        yield Replacement(term.text, term.weight * (1.0 if is_placeholder else 0.4), term.precedence, at=value)


def _generate_formulas(site: Site) -> Iterator[Term]:
    operands = filter_by_kind(generate_terms(site), MAYBE_NUMBER, _MAX_OPERANDS)
    for collection in filter_by_kind(get_variable_terms(site), MAYBE_COLLECTION - {Kind.STRING}, 2):
        for name, weight in _AGGREGATE_FUNCTIONS.items():
            yield Term(f"{name}({collection.text})", Kind.NUMBER, weight * collection.weight)
    for left, right in permutations(operands, 2):
        is_in_order = operands.index(left) < operands.index(right)
        if is_in_order:
            for name in ("max", "min"):
                yield Term(f"{name}({left.text}, {right.text})", left.kind, 0.5 * left.weight * right.weight)
        for symbol, symbol_weight in ARITHMETIC_WEIGHTS.items():
            if is_in_order or symbol not in "+*":
                is_mean = symbol == "/" and right.text.startswith("len(")
                formula = combine_terms(
                    left, symbol, right, (1.0 if is_mean else symbol_weight) * left.weight * right.weight
                )
                yield formula
                if symbol in "+-*":
                    yield from _extend_formula(formula, [term for term in operands if term not in (left, right)])


def _extend_formula(formula: Term, operands: list[Term]) -> Iterator[Term]:
    for right, (symbol, symbol_weight) in product((*operands, Term("2", Kind.NUMBER, 0.7)), ARITHMETIC_WEIGHTS.items()):
        yield combine_terms(formula, symbol, right, 0.4 * symbol_weight * formula.weight * right.weight)


def _generate_collection_comparisons(site: Site) -> Iterator[Term]:
    collections = filter_by_kind(get_variable_terms(site), MAYBE_COLLECTION, 2)
    for name, _, weight, _ in collections:
        yield Term(f"{name} == {name}[::-1]", Kind.BOOL, 0.3 * weight, Precedence.COMPARISON)
    if len(collections) == 2:
        left, right = (collection.text for collection in collections)
        for function, weight in _COMPARISON_KEYS.items():
            yield Term(f"{function}({left}) == {function}({right})", Kind.BOOL, weight, Precedence.COMPARISON)
