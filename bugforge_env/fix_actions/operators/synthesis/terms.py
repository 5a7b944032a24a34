"""Terms: the small weighted expressions from which the synthesis operators build new code."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice, product
from math import prod
from typing import NamedTuple

import libcst as cst

from bugforge_env.fix_actions.availability import find_available_variables, find_copyable_expressions, is_copyable
from bugforge_env.fix_actions.binding import find_binding_statement
from bugforge_env.fix_actions.kinds import COLLECTION_KINDS, Kind
from bugforge_env.fix_actions.operators.replacements import add_offset
from bugforge_env.fix_actions.precedence import ARITHMETIC_PRECEDENCE, Precedence, get_precedence
from bugforge_env.fix_actions.registry import Replacement
from bugforge_env.fix_actions.site import Role, Site, Variable, find_nearest_sites
from bugforge_env.fix_actions.site_queries import IN_PLACE_METHODS, get_callee_name, get_integer_value

SEQUENCE_KINDS = frozenset({Kind.STRING, Kind.LIST, Kind.TUPLE, Kind.COLLECTION})
ARITHMETIC_WEIGHTS = {"+": 1.0, "-": 0.9, "*": 0.7, "//": 0.4, "%": 0.4, "/": 0.4, "**": 0.15}
"""The relative frequency of each arithmetic operator."""
_MAX_VARIABLES = 8
_MAX_COPIED_EXPRESSIONS = 8
_MAX_COLLECTIONS = 3
_MAX_ANCESTORS = 5
_INDEX_OFFSET_WEIGHTS = {0: 0.9, -1: 0.9, 1: 0.5}
_SEARCH_RADIUS = 24
_HALF_WEIGHT_DISTANCE = 80
_MAX_CACHED_SITES = 256
_NON_REUSABLE_CALLEES = IN_PLACE_METHODS | {
    "pop",
    "popleft",
    "heappop",
    "next",
    "input",
    "print",
    "range",
    "enumerate",
    "zip",
}


class Term(NamedTuple):
    """A weighted code fragment: an expression or a statement."""

    text: str
    kind: Kind
    weight: float
    """The plausibility of the term at the site that it was generated for, from 0 to 1."""
    precedence: Precedence = Precedence.ATOM

    def format_operand(self, min_precedence: int) -> str:
        """Return `text`, parenthesized if `precedence` is below `min_precedence`."""
        return self.text if self.precedence >= min_precedence else f"({self.text})"

    def to_replacement(self, site: Site | None = None) -> Replacement:
        """Return a replacement of `site` with this term. With None, it replaces the operator's own site."""
        return Replacement(self.text, self.weight, self.precedence, at=site)


def combine_terms(left: Term, symbol: str, right: Term, weight: float) -> Term:
    """Return the term `left <symbol> right`, with the required parentheses."""
    precedence = ARITHMETIC_PRECEDENCE[symbol]
    left_text = left.format_operand(Precedence.ATOM if symbol == "**" else precedence)
    return Term(f"{left_text} {symbol} {right.format_operand(precedence + 1)}", left.kind, weight, precedence)


def select_top_terms(terms: Iterable[Term], max_count: int) -> list[Term]:
    """Return up to `max_count` distinct `terms` with a positive weight, in descending order of weight."""
    terms_by_text: dict[str, Term] = {}
    for term in sorted(terms, key=lambda term: -term.weight):
        if len(terms_by_text) == max_count or not term.weight:
            break
        terms_by_text.setdefault(term.text, term)
    return list(terms_by_text.values())


def filter_by_kind(terms: Iterable[Term], kinds: Collection[Kind], max_count: int) -> list[Term]:
    """Return the first `max_count` of `terms` whose kind is in `kinds`."""
    return list(islice((term for term in terms if term.kind in kinds), max_count))


def create_site_after(statement: Site) -> Site:
    """Return a synthetic site at the end of `statement`, where the names that it binds have their values."""
    return replace(statement, start=statement.end)


def rank_variables(site: Site) -> list[tuple[Variable, float]]:
    """Return the variables at `site` with their weights, in descending order: unused ones, then those used nearby."""
    ranked = [
        (variable, _compute_relevance(variable, site))
        for variable in find_available_variables(site)
        if variable.name not in ("self", "_")
    ]
    return sorted(ranked, key=lambda pair: -pair[1])[:_MAX_VARIABLES]


def _compute_relevance(variable: Variable, site: Site) -> float:
    if variable.role is Role.LOOP and not _is_in_own_loop(variable, site):
        return 0.2
    if variable.is_unused:
        return 1.0
    distance = min(_find_min_distance(variable.reads, site.start), _find_min_distance(variable.writes, site.start))
    proximity = 0.55 + 0.3 * _HALF_WEIGHT_DISTANCE / (_HALF_WEIGHT_DISTANCE + distance)
    scale = 1.15 if variable.role is Role.LOOP else 1.0 if variable.scope is site.scope.function else 0.7
    return proximity * scale


def _is_in_own_loop(variable: Variable, site: Site) -> bool:
    if variable.binding_site is None or variable.scope.is_comprehension or len(variable.writes) > 1:
        return True
    return find_binding_statement(variable.binding_site) in site.iter_ancestors()


def _find_min_distance(offsets: list[int], offset: int) -> float:
    index = bisect_left(offsets, offset)
    return min(
        (abs(nearby_offset - offset) for nearby_offset in offsets[max(0, index - 1) : index + 1]), default=float("inf")
    )


def get_variable_terms(site: Site) -> list[Term]:
    return [Term(variable.name, variable.kind, weight) for variable, weight in rank_variables(site)]


@lru_cache(maxsize=_MAX_CACHED_SITES)
def generate_terms(site: Site) -> list[Term]:
    """Return the terms available at `site`, in descending order of weight.

    These are variables, their lengths and items, and expressions from elsewhere in the function.
    """
    variables = rank_variables(site)
    terms = [Term(variable.name, variable.kind, weight) for variable, weight in variables]
    index_variables = {
        use.variable
        for use in find_nearest_sites(site.scope.function.variable_uses, site.start, _SEARCH_RADIUS)
        if use.is_child_of(cst.Index)
    }
    counter_variables = ((variable, weight) for variable, weight in variables if _is_counter(variable))
    counter_weights = (
        (variable, weight * (1.0 if variable in index_variables or variable.role is Role.LOOP else 0.4))
        for variable, weight in counter_variables
    )
    counters = select_top_terms((Term(variable.name, variable.kind, weight) for variable, weight in counter_weights), 2)
    collections = filter_by_kind(terms, COLLECTION_KINDS, _MAX_COLLECTIONS)
    # The kind of a parameter that is never read cannot be inferred, so it may be a collection.
    untyped_parameters = (
        variable for variable, _ in variables if variable.kind is Kind.UNKNOWN and variable.role is Role.PARAMETER
    )
    unread_names = [variable.name for variable in untyped_parameters if not variable.reads]
    collections += [Term(name, Kind.COLLECTION, 0.8) for name in unread_names[:1]]
    for collection in collections:
        terms += _generate_collection_terms(collection, counters)
    terms += _generate_adjacent_items(site)
    expressions = (expression for expression in find_copyable_expressions(site) if _is_reusable(expression, site))
    for rank, expression in enumerate(islice(expressions, _MAX_COPIED_EXPRESSIONS)):
        weight = (0.6 if type(expression.node) in (cst.Subscript, cst.Attribute) else 0.4) * 0.93**rank
        terms.append(Term(expression.text, expression.kind, weight, get_precedence(expression)))
    return select_top_terms(terms, len(terms))


def _is_counter(variable: Variable) -> bool:
    return variable.kind is Kind.NUMBER and (variable.role is Role.LOOP or len(variable.writes) > 1)


def _is_reusable(expression: Site, site: Site) -> bool:
    return (
        not (expression.start <= site.start and site.end <= expression.end)
        and get_callee_name(expression) not in _NON_REUSABLE_CALLEES
    )


def _generate_collection_terms(collection: Term, counters: list[Term]) -> Iterator[Term]:
    """Yield the length of `collection` and, for a sequence, its first and last items and its items at `counters`."""
    name, kind, weight = collection.text, collection.kind, collection.weight
    yield Term(f"len({name})", Kind.NUMBER, 0.6 * weight)
    if kind in SEQUENCE_KINDS:
        item_kind = kind if kind is Kind.STRING else Kind.UNKNOWN
        yield Term(f"len({name}) - 1", Kind.NUMBER, 0.3 * weight, Precedence.SUM)
        yield Term(f"{name}[0]", item_kind, 0.35 * weight)
        yield Term(f"{name}[-1]", item_kind, 0.35 * weight)
        for counter in counters:
            yield Term(f"{name}[{counter.text}]", item_kind, 0.85 * weight * counter.weight)


def _generate_adjacent_items(site: Site) -> Iterator[Term]:
    """Yield the items adjacent to the one that the statement at `site` assigns, as a recurrence would use them."""
    assignments = (
        ancestor
        for ancestor in islice(site.iter_ancestors(), _MAX_ANCESTORS)
        if type(ancestor.node) in (cst.Assign, cst.AugAssign)
    )
    statement = next(assignments, None)
    target = statement.children[0].get("target") or statement.children[0] if statement else None
    if target is None or type(target.node) is not cst.Subscript or not is_copyable(target, site):
        return
    base = target
    indexes: list[Site] = []
    while type(base.node) is cst.Subscript and len(base.children) == 2 and len(indexes) < 2:
        index = base["slice"]["slice"].get("value")
        if index is None or index.kind is not Kind.NUMBER or get_integer_value(index) is not None:
            return
        base, indexes = base["value"], [index, *indexes]
    for offsets in product(_INDEX_OFFSET_WEIGHTS, repeat=len(indexes)):
        subscripts = "".join(
            f"[{add_offset(index, offset).text}]" for index, offset in zip(indexes, offsets, strict=True)
        )
        yield Term(
            base.outer_text + subscripts, Kind.UNKNOWN, prod(_INDEX_OFFSET_WEIGHTS[offset] for offset in offsets)
        )


def find_nearby_integers(site: Site, max_count: int) -> list[int]:
    """Return up to `max_count` distinct integer literals above 2 from the function of `site`, nearest first."""
    values = (
        get_integer_value(expression)
        for expression in find_nearest_sites(site.scope.function.expressions, site.start, _SEARCH_RADIUS)
    )
    return list(dict.fromkeys(value for value in values if value and value > 2))[:max_count]
