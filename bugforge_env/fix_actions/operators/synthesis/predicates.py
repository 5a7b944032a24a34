"""Generate the conditions that could be used at a site."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

import libcst as cst

from bugforge_env.fix_actions.availability import is_copyable
from bugforge_env.fix_actions.kinds import COLLECTION_KINDS, KIND_SIMILARITY, MAYBE_NUMBER, Kind
from bugforge_env.fix_actions.operators.synthesis.terms import (
    Term,
    filter_by_kind,
    find_nearby_integers,
    generate_terms,
    get_variable_terms,
    select_top_terms,
)
from bugforge_env.fix_actions.precedence import Precedence
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.site_queries import (
    DIVISION_OPERATORS,
    get_callee_name,
    get_comparison_operands,
    get_integer_value,
    get_operator_text,
)

_MAX_SCALARS = 7
_MAX_COLLECTIONS = 3
_MAX_SUBSTITUTED_NAMES = 4
_MAX_COMPARISON_CHARS = 60
_MAX_CHECKED_SITES = 60
_MAX_MEMBERSHIP_ITEMS = 4
_SCALAR_KINDS = MAYBE_NUMBER | {Kind.STRING}
_SIGN_TEMPLATES = {
    "{} > 0": 0.6,
    "{} == 0": 0.55,
    "{} < 0": 0.4,
    "{} != 0": 0.4,
    "{} >= 0": 0.35,
    "{} == 1": 0.3,
    "{} > 1": 0.3,
}
_PARITY_TEMPLATES = {"{} % 2 == 0": 0.3, "{} % 2 == 1": 0.25}
_LENGTH_TEMPLATES = {"{}": 0.7, "not {}": 0.7, "len({}) == 1": 0.3, "len({}) > 1": 0.3}
_UNARY_TEMPLATES: dict[Kind, dict[str, float]] = {
    **dict.fromkeys(COLLECTION_KINDS, _LENGTH_TEMPLATES),
    Kind.NUMBER: {**_SIGN_TEMPLATES, **_PARITY_TEMPLATES},
    Kind.BOOL: {"{}": 0.9, "not {}": 0.9},
    Kind.STRING: {
        **_LENGTH_TEMPLATES,
        "{}.isalpha()": 0.25,
        "{}.isdigit()": 0.25,
        '{} != " "': 0.2,
        "{}.isupper()": 0.15,
    },
    Kind.UNKNOWN: {
        **{template: 0.7 * weight for template, weight in (_SIGN_TEMPLATES | _PARITY_TEMPLATES).items()},
        **{"{}": 0.4, "not {}": 0.4, "{} is None": 0.2, "{} is not None": 0.25},
    },
}
_COMPARISON_WEIGHTS = {"==": 0.75, "!=": 0.7, "<": 0.6, ">": 0.6, "<=": 0.45, ">=": 0.45}


class SafetyCheck(NamedTuple):
    """A precondition under which an expression does not raise."""

    condition: str
    negation: str
    weight: float


def generate_conditions(site: Site, max_count: int) -> list[Term]:
    """Return up to `max_count` conditions on the values available at `site`, in descending order of weight."""
    return select_top_terms(_enumerate_conditions(generate_terms(site)), max_count)


def _create_condition(text: str, weight: float) -> Term:
    return Term(text, Kind.BOOL, weight, Precedence.NOT if text.startswith("not ") else Precedence.COMPARISON)


def _enumerate_conditions(terms: list[Term]) -> Iterator[Term]:
    operands = [term for term in terms if term.precedence > Precedence.COMPARISON]
    scalars = filter_by_kind(operands, _SCALAR_KINDS, _MAX_SCALARS)
    collections = filter_by_kind(
        (term for term in operands if term.precedence is Precedence.ATOM), COLLECTION_KINDS, _MAX_COLLECTIONS
    )
    for term in (*scalars, *collections, *filter_by_kind(operands, {Kind.BOOL}, _MAX_COLLECTIONS)):
        if term.precedence is Precedence.ATOM and not term.text.startswith("len("):
            for template, weight in _UNARY_TEMPLATES[term.kind].items():
                yield _create_condition(template.format(term.text), weight * term.weight)
    for term in terms:
        if term.precedence is Precedence.COMPARISON:
            yield _create_condition(term.text, term.weight)
    for left, right in combinations(scalars, 2):
        pair_weight = KIND_SIMILARITY[left.kind][right.kind] ** 0.5 * left.weight * right.weight
        if "[" in left.text and left.text.partition("[")[0] == right.text.partition("[")[0]:
            pair_weight = left.weight**0.5 * right.weight**0.5  # two items of one collection
        for symbol, weight in _COMPARISON_WEIGHTS.items():
            yield _create_condition(f"{left.text} {symbol} {right.text}", weight * pair_weight)
        if left.kind is right.kind is Kind.NUMBER and left.text.isidentifier() and right.text.isidentifier():
            yield _create_condition(f"{left.text} % {right.text} == 0", 0.25 * pair_weight)
            yield _create_condition(f"{right.text} % {left.text} == 0", 0.35 * pair_weight)
    for collection in collections:
        for item in scalars[:_MAX_MEMBERSHIP_ITEMS]:
            if item.text != collection.text and not item.text.startswith((f"{collection.text}[", "len(")):
                weight = item.weight * collection.weight * (1.0 if collection.kind in (Kind.SET, Kind.DICT) else 0.6)
                yield _create_condition(f"{item.text} not in {collection.text}", weight)
                yield _create_condition(f"{item.text} in {collection.text}", 0.8 * weight)


def generate_safety_checks(site: Site) -> Iterator[SafetyCheck]:
    """Yield the preconditions under which the subscripts, attribute accesses and divisions in `site` do not raise."""
    for expression in islice(site.iter_subtree(), _MAX_CHECKED_SITES):
        if expression.scope is not site.scope or not expression.is_value or not is_copyable(expression, site):
            continue
        if type(expression.node) is cst.Attribute and expression.field != "func" and expression["value"].text != "self":
            yield SafetyCheck(expression["value"].outer_text, f"not {expression['value'].outer_text}", 0.8)
        elif type(expression.node) is cst.BinaryOperation and get_operator_text(expression) in DIVISION_OPERATORS:
            if expression["right"].variable or get_callee_name(expression["right"]) == "len":
                yield SafetyCheck(f"{expression['right'].text} != 0", f"{expression['right'].text} == 0", 0.7)
        elif type(expression.node) is cst.Subscript and type(expression["slice"]["slice"].node) is cst.Index:
            base, index = expression["value"].outer_text, expression["slice"]["slice"]["value"]
            if expression["value"].kind is Kind.DICT and index.variable:
                yield SafetyCheck(f"{index.text} in {base}", f"{index.text} not in {base}", 1.0)
            elif get_integer_value(index) in (0, -1):
                yield SafetyCheck(base, f"not {base}", 1.0)
            elif type(index.node) in (cst.Name, cst.BinaryOperation, cst.Integer):
                yield SafetyCheck(f"{index.text} < len({base})", f"{index.text} >= len({base})", 0.9)
                if type(index.node) is not cst.Integer:
                    yield SafetyCheck(f"{index.text} >= 0", f"{index.text} < 0", 0.9 if "-" in index.text else 0.5)


def generate_comparison_variants(comparison: Site) -> Iterator[Term]:
    """Yield `comparison` with one variable or literal changed, or two variables swapped, to cover a missing case."""
    text = comparison.text
    if len(text) > _MAX_COMPARISON_CHARS or not get_comparison_operands(comparison.children[-1]):
        return
    expressions = [
        expression for expression in comparison.iter_subtree() if not expression.is_in_fstring and expression.is_value
    ]
    names = [
        expression
        for expression in expressions
        if expression.variable and type(expression.node) is cst.Name and expression.field != "func"
    ]

    def create_variant(weight: float, *substitutions: tuple[Site, str]) -> Term:
        variant = text
        for expression, new_text in reversed(substitutions):
            variant = (
                variant[: expression.start - comparison.start] + new_text + variant[expression.end - comparison.start :]
            )
        return _create_condition(variant, weight)

    candidates = get_variable_terms(comparison)
    for name in names[:_MAX_SUBSTITUTED_NAMES]:
        for candidate in candidates[:_MAX_SUBSTITUTED_NAMES]:
            is_compatible = (candidate.kind in COLLECTION_KINDS) == (name.kind in COLLECTION_KINDS)
            if is_compatible and all(candidate.text != used_name.text for used_name in names):
                yield create_variant(
                    KIND_SIMILARITY[name.kind][candidate.kind] * candidate.weight, (name, candidate.text)
                )
    for first, second in combinations(names[:_MAX_SUBSTITUTED_NAMES], 2):
        if first.text != second.text and len(names) > 2:
            yield create_variant(
                0.7 * KIND_SIMILARITY[first.kind][second.kind], (first, second.text), (second, first.text)
            )
    for expression in expressions:
        if type(expression.node) is cst.Integer and (value := get_integer_value(expression)) is not None:
            for new_value in (value + 1, abs(value - 1), *find_nearby_integers(expression, 2)):
                yield create_variant(0.35, (expression, str(new_value)))
        elif (
            type(expression.node) is cst.SimpleString
            and expression.text[1:-1].isalpha()
            and expression.text[0] in "'\""
        ):
            yield create_variant(0.6, (expression, expression.text.swapcase()))
