"""Operators for misused variables, attributes and functions."""

from collections.abc import Iterable, Iterator
from heapq import nlargest, nsmallest
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.availability import find_available_variables, is_available
from bugforge_env.fix_actions.binding import find_binding_statement
from bugforge_env.fix_actions.inference import infer_expected_kind
from bugforge_env.fix_actions.kinds import COLLECTION_KINDS, KIND_SIMILARITY, Kind
from bugforge_env.fix_actions.operators.replacements import replace_with_atom
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Role, Site, Variable, find_nearest_sites
from bugforge_env.fix_actions.site_queries import (
    get_enclosing_call,
    get_parameters,
    is_bound_or_divisor,
    is_builtin,
    is_enclosing_function,
    is_result,
    is_valid_argument_count,
)

_MAX_ALTERNATIVES = 6
_MAX_CANDIDATES = 24
_MAX_DEFINITIONS = 200
_RECEIVER_NAMES = ("self", "cls")


def _rank_alternatives(site: Site, candidates: list[Variable]) -> list[tuple[float, str]]:
    """Return (plausibility, name) for the `candidates` that are the most plausible substitutes at `site`."""
    current, expected_kind = site.variable, infer_expected_kind(site)
    accepts_any_kind = expected_kind is Kind.UNKNOWN and (is_result(site) or get_enclosing_call(site) is not None)
    ranked = []
    for candidate in candidates:
        if (
            candidate is current
            or candidate.name in _RECEIVER_NAMES
            or not KIND_SIMILARITY[expected_kind][candidate.kind]
        ):
            continue
        similarity = max(
            KIND_SIMILARITY[site.kind][candidate.kind], 0.6 * (candidate.kind is expected_kind), 0.15 * accepts_any_kind
        )
        if similarity:
            ranked.append((similarity * _score_usage(site, current, candidate), candidate.name))
    return nlargest(_MAX_ALTERNATIVES, ranked) if len(ranked) > _MAX_ALTERNATIVES else ranked


def _score_usage(site: Site, current: Variable | None, candidate: Variable) -> float:
    """Return a factor from 0 to 1 for replacing `current` with `candidate`, from their roles and reads."""
    if site.is_value and not candidate.reads and candidate.name != "_":
        return 1.0  # an assigned variable or parameter that is never read
    if current is None:
        return 1.0 if candidate.name[0] == site.text[0] else 0.7
    if candidate.role is Role.LOOP and candidate.binding_site and not candidate.scope.is_comprehension:
        loop = find_binding_statement(candidate.binding_site)
        if site.start > loop.end and len(candidate.writes) == 1:
            return 0.1
    # Replacing the only read of a variable would leave it unused.
    scale = 0.5 if site.is_value and len(current.reads) == 1 else 1.0
    return scale * (0.6 if candidate.role is current.role else 0.4)


@operator(cst.Name, name="swap_name", prior=0.55, examples=[("def f(a, b): print(a + a)", "def f(a, b): print(a + b)")])
def swap_name(site: Site) -> Iterator[Replacement]:
    """Replace a variable with another of a compatible kind that is in scope."""
    current = site.variable
    if not site.is_value or site.field == "func":
        return
    if current is None:
        if is_builtin(site.text):
            return
    elif current.name in _RECEIVER_NAMES or current.role in (Role.FUNCTION, Role.IMPORT):
        return
    for plausibility, name in _rank_alternatives(site, find_available_variables(site)):
        yield replace_with_atom(name, plausibility)


@operator(
    cst.Name,
    name="name_to_length",
    prior=0.25,
    examples=[("def f(a: list, n): a[0] / n", "def f(a: list, n): a[0] / len(a)")],
)
def replace_variable_with_length(site: Site) -> Iterator[Replacement]:
    """Replace a numeric variable that is used as a divisor or a bound with the length of a collection in scope."""
    if site.variable and site.kind is Kind.NUMBER and is_bound_or_divisor(site):
        collections = (variable for variable in find_available_variables(site) if variable.kind in COLLECTION_KINDS)
        for variable in islice(collections, 2):
            yield replace_with_atom(f"len({variable.name})", 0.7)


@operator(cst.Name, name="swap_target", prior=0.35, examples=[("a = b = 0\na += 1", "a = b = 0\nb += 1")])
def swap_target(site: Site) -> Iterator[Replacement]:
    """Replace an assignment target with another variable of the same function."""
    current = site.variable
    if (
        not site.is_target
        or current is None
        or type(find_binding_statement(site).node) not in (cst.Assign, cst.AugAssign)
    ):
        return
    if site.is_first_binding and current.reads:
        return  # later reads would be unbound
    candidates = [
        variable
        for variable in find_available_variables(site)
        if variable.scope is current.scope and variable.scope is site.scope
    ]
    for plausibility, name in _rank_alternatives(site, candidates):
        yield Replacement(name, plausibility if current.reads else 1.0)


@operator(
    cst.Attribute,
    name="swap_attribute",
    prior=0.5,
    examples=[
        (
            "class A:\n    def f(self): self.x = self.y + self.y",
            "class A:\n    def f(self): self.x = self.y + self.x",
        ),
        ("f(a.left, b.left, b.right)", "f(a.left, b.right, b.right)"),
    ],
)
def swap_attribute(site: Site) -> Iterator[Replacement]:
    """Replace an attribute of `self` with another, or any other attribute with one that the function reads."""
    current = site.variable
    name_span = (site.end - len(_get_attribute_name(site)), site.end)
    if current:
        attributes = list(islice(current.scope.attributes.values(), _MAX_DEFINITIONS))
        is_called = site.field == "func"
        candidates = [
            candidate
            for candidate in attributes
            if (candidate.role is Role.FUNCTION) == is_called and not candidate.name.startswith("__")
        ]
        ranked = _rank_alternatives(site, candidates[:_MAX_CANDIDATES])
        if is_called and site.parent and len(candidates) > _MAX_ALTERNATIVES:
            ranked += [
                (0.3, candidate.name)
                for candidate in _find_compatible_functions(site.parent, candidates, receiver_count=1)
            ]
        for plausibility, name in ranked:
            yield Replacement(name, plausibility, at=name_span)
    elif site.field != "func":
        nearby_expressions = find_nearest_sites(site.scope.function.expressions, site.start, _MAX_CANDIDATES)
        attribute_accesses = (
            access for access in nearby_expressions if type(access.node) is cst.Attribute and access.field != "func"
        )
        for name in islice(dict.fromkeys(map(_get_attribute_name, attribute_accesses)), _MAX_ALTERNATIVES):
            yield Replacement(name, 0.5, at=name_span)


def _get_attribute_name(site: Site) -> str:
    return cst.ensure_type(site.node, cst.Attribute).attr.value


@operator(
    cst.Call,
    name="swap_own_function",
    prior=0.3,
    examples=[("def f(a): 1\ndef g(a): 2\nf(0)", "def f(a): 1\ndef g(a): 2\ng(0)")],
)
def swap_user_function(site: Site) -> Iterator[Replacement]:
    """Replace a call to a function of the program with a call to another that has the same parameter count."""
    function = site["func"]
    current = function.variable
    if (
        type(function.node) is not cst.Name
        or current is None
        or (parameter_count := _count_parameters(current)) is None
    ):
        return
    candidates = (
        candidate for candidate in islice(current.scope.own.values(), _MAX_CANDIDATES) if candidate is not current
    )
    compatible_functions = (
        candidate
        for candidate in candidates
        if _count_parameters(candidate) == parameter_count and is_available(candidate, site)
    )
    for candidate in islice(compatible_functions, _MAX_ALTERNATIVES):
        is_recursive = is_enclosing_function(candidate, site)
        yield replace_with_atom(candidate.name, 0.15 if is_recursive else 0.6 if candidate.reads else 1.0, at=function)
    if len(current.scope.own) > _MAX_ALTERNATIVES:
        definitions = islice(current.scope.own.values(), _MAX_DEFINITIONS)
        for candidate in _find_compatible_functions(site, definitions, receiver_count=0):
            if is_available(candidate, site):
                yield replace_with_atom(candidate.name, 0.3, at=function)


def _find_compatible_functions(call: Site, functions: Iterable[Variable], receiver_count: int) -> list[Variable]:
    """Return the `functions` nearest to `call` that accept its arguments plus `receiver_count` implicit ones."""
    argument_count, compatible = len(call.all("args")) + receiver_count, []
    for function in functions:
        parameters = get_parameters(function)
        if parameters is not None and is_valid_argument_count(parameters, argument_count):
            compatible.append(function)
    nearest = nsmallest(2 * _MAX_ALTERNATIVES, compatible, key=lambda function: _measure_distance(function, call))
    return [function for function in compatible if function in nearest]


def _measure_distance(function: Variable, call: Site) -> int:
    """Return the number of characters between the definition of `function` and `call`."""
    return abs(function.writes[0] - call.start)


def _count_parameters(variable: Variable) -> int | None:
    return None if (parameters := get_parameters(variable)) is None else len(parameters)
