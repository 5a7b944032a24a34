"""Synthesis operators for incorrect or incomplete expressions."""

from collections.abc import Iterator

import libcst as cst

from bugforge_env.fix_actions.inference import infer_expected_kind
from bugforge_env.fix_actions.kinds import KIND_SIMILARITY, MAYBE_NUMBER, Kind
from bugforge_env.fix_actions.operators.synthesis.terms import (
    ARITHMETIC_WEIGHTS,
    Term,
    combine_terms,
    filter_by_kind,
    find_nearby_integers,
    generate_terms,
    get_variable_terms,
    select_top_terms,
)
from bugforge_env.fix_actions.precedence import Precedence, format_operand, get_precedence
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.site_queries import get_callee_name, get_enclosing_call, get_operator_text, is_result

VALUE_TYPES = (cst.Name, cst.Call, cst.Subscript, cst.Attribute, cst.BinaryOperation, cst.UnaryOperation)
_MAX_VALUE_CHARS = 120
_MAX_RESULT_REPLACEMENTS = 20
_MAX_OPERAND_REPLACEMENTS = 7
_MAX_RESULT_EXTENSIONS = 40
_MAX_BOUND_EXTENSIONS = 20
_MAX_OPERAND_EXTENSIONS = 10
_MAX_OPERANDS = 4
_CONSTANT_OPERATIONS = (
    *(("//", 2, 0.55), ("*", 2, 0.5), ("/", 2, 0.3), ("**", 2, 0.3), ("%", 2, 0.25), ("%", 10, 0.3)),
    *(("+", 1, 0.3), ("-", 1, 0.3), ("+", 2, 0.2), ("-", 2, 0.25), ("//", 10, 0.15), ("**", 0.5, 0.12)),
)
"""The operator, constant right operand and weight of common arithmetic operations."""
_EMPTY_LITERALS = {Kind.LIST: "[]", Kind.COLLECTION: "[]", Kind.STRING: '""', Kind.SET: "set()", Kind.DICT: "{}"}


def is_plain_value(site: Site) -> bool:
    """Return whether `site` is a short, single-line data expression whose value is used.

    Functions, `self` and names that the program does not bind, such as `True`, are excluded.
    """
    if not site.is_value or site.is_in_fstring or site.field == "func" or site.end - site.start > _MAX_VALUE_CHARS:
        return False
    if type(site.node) is cst.Name and (site.variable is None or site.text == "self"):
        return False
    return site.kind is not Kind.FUNCTION and not site.is_child_of(cst.Expr) and "\n" not in site.text


def _get_effective_kind(site: Site) -> Kind:
    return infer_expected_kind(site) if site.kind is Kind.UNKNOWN else site.kind


@operator(
    *VALUE_TYPES,
    cst.Integer,
    cst.List,
    cst.SimpleString,
    name="replace_value",
    prior=0.1,
    deep=True,
    examples=[
        ("def f(a: list, n): g(n)", "def f(a: list, n): g(a[-1])"),
        ("def f(a, b): g(a * b, b)", "def f(a, b): g(a * b, a * b)"),
    ],
)
def replace_value(site: Site) -> Iterator[Replacement]:
    """Replace a value with a variable, a length, an item, or an expression from elsewhere in the function."""
    if not is_plain_value(site) or site.is_child_of((cst.Attribute, cst.UnaryOperation, cst.ConcatenatedString)):
        return
    if type(site.node) is cst.SimpleString and site.is_child_of(cst.Element):
        return
    is_result_value, kind = is_result(site), _get_effective_kind(site)
    similarity = KIND_SIMILARITY[kind]
    # The longer the replaced expression, the less plausible the edit.
    scale = (1.0 if is_result_value else 0.7) / (1 + (site.end - site.start) / 30)
    terms = list(generate_terms(site))
    if site.is_child_of(cst.Return) and site.kind is not Kind.BOOL and type(site.node) is not cst.Integer:
        terms.append(Term(f"not {format_operand(site, Precedence.NOT)}", kind, 0.3, Precedence.NOT))
    if site.children and kind in MAYBE_NUMBER:
        terms += (Term("0", Kind.NUMBER, 0.5), Term("1", Kind.NUMBER, 0.4))
    if is_result_value and kind in MAYBE_NUMBER:
        terms += (
            Term(f"-{name.text}", name.kind, 0.4 * name.weight, Precedence.UNARY)
            for name in _get_numeric_variables(site)
        )
    if is_result_value and not site.loop_depth:
        terms += _generate_empty_collections(site)
    min_similarity = 0.2 if is_result_value else 0.0
    # `swap_name` already replaces one variable with another.
    new_terms = (term for term in terms if site.children or not site.variable or not term.text.isidentifier())
    weighted_terms = (
        term._replace(weight=scale * term.weight * max(min_similarity, similarity[term.kind])) for term in new_terms
    )
    max_count = _MAX_RESULT_REPLACEMENTS if is_result_value else _MAX_OPERAND_REPLACEMENTS
    yield from (term.to_replacement() for term in select_top_terms(weighted_terms, max_count))


def _generate_empty_collections(site: Site) -> Iterator[Term]:
    """Yield the empty literals that match the kind of `site` or of the variable that it is assigned to."""
    target = site.parent.children[0].get("target") if site.parent and site.is_child_of(cst.Assign) else None
    for kind, text in _EMPTY_LITERALS.items():
        if kind is site.kind or (target and target.kind is kind):
            yield Term(text, site.kind, 1.0)


def _get_numeric_variables(site: Site) -> list[Term]:
    return filter_by_kind(get_variable_terms(site), MAYBE_NUMBER, _MAX_OPERANDS)


@operator(
    *VALUE_TYPES,
    name="extend_value",
    prior=0.1,
    deep=True,
    examples=[
        ("def f(a, b): return a * 3", "def f(a, b): return a * 3 + b"),
        ("def f(a): g(range(len(a)))", "def f(a): g(range(len(a) // 2))"),
    ],
)
def extend_value(site: Site) -> Iterator[Replacement]:
    """Extend a result, bound, index or argument with another term, factor or divisor, or with `min` or `max`."""
    if not is_plain_value(site):
        return
    call, is_result_value = get_enclosing_call(site), is_result(site)
    is_bound = site.is_child_of((cst.ComparisonTarget, cst.Slice)) or (
        call is not None and get_callee_name(call) == "range"
    )
    is_operand = site.is_child_of((cst.Index, cst.Comparison, cst.Element)) or call is not None
    kind = _get_effective_kind(site)
    if site.is_child_of(cst.BinaryOperation) and kind in MAYBE_NUMBER and type(site.node) is not cst.BinaryOperation:
        original = Term(site.text, kind, 1.0, get_precedence(site))
        for symbol, value, weight in _CONSTANT_OPERATIONS[:2]:
            yield combine_terms(original, symbol, Term(str(value), kind, 1), 0.3 * weight).to_replacement()
    if (
        not (is_result_value or is_bound or is_operand)
        or kind is Kind.BOOL
        or (kind not in MAYBE_NUMBER and not is_result_value)
    ):
        return
    original = Term(site.text, kind, 1.0, get_precedence(site))
    similarity = KIND_SIMILARITY[kind]
    operands = [term for term in generate_terms(site) if similarity[term.kind] >= 0.5 and term.text != site.text]
    existing_texts = {descendant.text for descendant in site.iter_subtree() if descendant.is_value}
    terms: list[Term] = []
    for operand in operands[: 2 * _MAX_OPERANDS]:
        weight = operand.weight * similarity[operand.kind] ** 0.5 * (0.5 if operand.text in existing_texts else 1.0)
        if kind in MAYBE_NUMBER:
            terms += (
                combine_terms(original, symbol, operand, weight * symbol_weight)
                for symbol, symbol_weight in ARITHMETIC_WEIGHTS.items()
            )
            terms.append(combine_terms(operand, "-", original, 0.4 * weight))
            terms += (Term(f"{name}({operand.text}, {site.text})", kind, 0.6 * weight) for name in ("max", "min"))
        else:
            terms += (
                combine_terms(original, "+", operand, weight),
                combine_terms(operand, "+", original, 0.7 * weight),
            )
    if kind in MAYBE_NUMBER:
        operations = (
            *_CONSTANT_OPERATIONS,
            *((symbol, value, 0.25) for value in find_nearby_integers(site, 1) for symbol in "%*+-"),
        )
        terms += (
            combine_terms(original, symbol, Term(str(value), kind, 1), weight) for symbol, value, weight in operations
        )
        terms.append(Term(f"max(0, {site.text})", kind, 0.25))
    scale = (1.0 if is_result_value else 0.8 if is_bound else 0.5) * (0.6 if kind is Kind.UNKNOWN else 1.0)
    max_count = (
        _MAX_RESULT_EXTENSIONS if is_result_value else _MAX_BOUND_EXTENSIONS if is_bound else _MAX_OPERAND_EXTENSIONS
    )
    for term in select_top_terms(terms, max_count):
        yield Replacement(term.text, scale * term.weight, term.precedence)


@operator(cst.BinaryOperation, name="drop_inner_term", prior=0.1, deep=True, examples=[("x = a * 2 + b", "x = a * b")])
def drop_inner_term(site: Site) -> Iterator[Replacement]:
    """Remove an operand from the middle of a formula, together with the operator that follows it."""
    left, right = site["left"], site["right"]
    if (
        type(left.node) is cst.BinaryOperation
        and is_plain_value(site)
        and get_operator_text(left) != get_operator_text(site)
    ):
        text = f"{left['left'].outer_text} {get_operator_text(left)} {format_operand(right, get_precedence(left) + 1)}"
        yield Replacement(text, 0.6, get_precedence(left))
