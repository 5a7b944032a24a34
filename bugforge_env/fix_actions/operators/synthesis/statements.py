"""Generate the simple statements that could be inserted at a site."""

from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.availability import is_copyable
from bugforge_env.fix_actions.binding import find_binding_statement
from bugforge_env.fix_actions.kinds import KIND_SIMILARITY, Kind
from bugforge_env.fix_actions.operators.blocks import (
    SIDE_EFFECT_TYPES,
    get_parent_clause,
    is_docstring,
    iter_enclosing_statements,
)
from bugforge_env.fix_actions.operators.synthesis.terms import Term, generate_terms, rank_variables
from bugforge_env.fix_actions.site import Role, Site, Variable, find_nearest_sites
from bugforge_env.fix_actions.site_queries import is_mutating_use

_SEARCH_RADIUS = 40
_MAX_VALUES = 5
# In a template, `{0}` is the updated variable, and `{1}` and `{2}` are other values.
_NUMBER_UPDATES = {
    **{"{0} += 1": 1.0, "{0} -= 1": 0.7, "{0} = 0": 0.6, "{0} //= 10": 0.25, "{0} //= 2": 0.25, "{0} *= 2": 0.15},
    **{"{0} = {1}": 0.8, "{0} += {1}": 0.7, "{0} -= {1}": 0.3, "{0} *= {1}": 0.25, "{0} //= {1}": 0.15},
    **{"{0} = 1": 0.2, "{0} = max({0}, {1})": 0.4, "{0} = min({0}, {1})": 0.25},
}
_UPDATE_TEMPLATES: dict[Kind, dict[str, float]] = {
    Kind.NUMBER: _NUMBER_UPDATES,
    Kind.UNKNOWN: {**{template: 0.5 * weight for template, weight in _NUMBER_UPDATES.items()}, "{0} = {1}": 1.0},
    Kind.BOOL: {"{0} = True": 0.9, "{0} = False": 0.9, "{0} = not {0}": 0.6},
    Kind.STRING: {"{0} += {1}": 0.9, '{0} = ""': 0.6, "{0} = {1}": 0.6, "{0} = {0}[1:]": 0.2},
    Kind.LIST: {
        "{0}.append({1})": 1.0,
        "{0}.pop()": 0.5,
        "{0} = []": 0.5,
        "{0}.remove({1})": 0.25,
        "{0} = {1}": 0.3,
        "{0}[{1}] = True": 0.25,
    },
    Kind.SET: {"{0}.add({1})": 1.0, "{0}.remove({1})": 0.4, "{0} = set()": 0.25},
    Kind.DICT: {
        "{0}[{1}] += 1": 0.5,
        "{0}[{1}] -= 1": 0.3,
        "{0}[{1}] = 1": 0.4,
        "{0}[{1}] = 0": 0.2,
        "{0}[{1}] = {2}": 0.9,
    },
    Kind.COLLECTION: {"{0}.remove({1})": 0.25, "{0}.pop()": 0.2, "{0} = {0}[1:]": 0.2},
}
_REORDERING_TEMPLATES = {"{0}.sort()": 1.0, "{0}.sort(reverse=True)": 0.4, "{0}.reverse()": 0.4}
_PROCESSING_TEMPLATES: dict[Kind, dict[str, float]] = {
    Kind.NUMBER: {"{0} = abs({0})": 0.5, "{0} += 1": 0.3, "{0} -= 1": 0.3, "{0} += {1}": 0.3, "{0} %= {1}": 0.3},
    Kind.STRING: {"{0} = {0}.lower()": 0.7, "{0} = {0}.strip()": 0.5, "{0} += {1}": 0.5},
    Kind.LIST: {**_REORDERING_TEMPLATES, "{0}.append({1})": 0.6, "{0}.pop()": 0.3, "{0}.extend({1})": 0.3},
    Kind.COLLECTION: {
        **_REORDERING_TEMPLATES,
        "{0} = sorted({0})": 0.6,
        "{0} = list({0})": 0.4,
        "{0} = {0}.lower()": 0.3,
    },
    Kind.SET: {"{0}.add({1})": 0.6},
}


def generate_statements(site: Site, *, constants_only: bool = False, is_branch: bool = False) -> Iterator[Term]:
    """Yield statements that could be inserted at `site`.

    Inside a loop or branch they count or accumulate. Elsewhere they preprocess or postprocess a value.

    Args:
        site: The statement before which the new one is inserted.
        constants_only: Update only variables that are initialized to a constant and never changed.
        is_branch: Whether the statement goes into a new branch of `site`.
    """
    uses = find_nearest_sites(site.scope.variable_uses, site.start, _SEARCH_RADIUS)
    mutated_variables = {
        use.variable for use in uses if use.variable and not use.is_first_binding and is_mutating_use(use)
    }
    invariant_variables = _find_invariant_condition_variables(site, uses)
    values = generate_terms(site)[: _MAX_VALUES + 1]
    is_nested = site.loop_depth or is_branch or get_parent_clause(site) is not site.scope.owner
    for variable, relevance in rank_variables(site):
        # A variable that is initialized to a constant and never updated is the strongest evidence of a missing update.
        is_constant = variable not in mutated_variables and _has_constant_initializer(variable)
        if constants_only and not is_constant:
            continue
        scale = (
            1.0
            if variable in invariant_variables or is_constant
            else relevance * (0.1 if variable.role is Role.LOOP else 0.75)
        )
        templates = (_UPDATE_TEMPLATES if is_nested or is_constant else _PROCESSING_TEMPLATES).get(variable.kind, {})
        is_assignable = variable.scope is site.scope or variable.name in site.scope.declarations
        for template, weight in templates.items():
            if is_assignable or not template.startswith("{0} "):
                yield from _fill_template(template, variable, values, scale * weight)
    if not constants_only:
        yield from _copy_nearby_statements(site)


def _copy_nearby_statements(site: Site) -> Iterator[Term]:
    for value in find_nearest_sites(site.scope.expressions, site.start, _SEARCH_RADIUS):
        statement = value.parent
        if (
            statement is None
            or value.field != "value"
            or type(statement.node) not in SIDE_EFFECT_TYPES
            or is_docstring(statement)
        ):
            continue
        if site.start not in (statement.start, statement.end) and is_copyable(statement, site):
            yield Term(statement.text, Kind.NONE, 0.25 if type(statement.node) is cst.Assign else 0.45)


def _fill_template(template: str, variable: Variable, values: list[Term], weight: float) -> Iterator[Term]:
    """Yield `template` formatted with `variable` and, where it has further fields, with `values`."""
    name, kind = variable.name, variable.kind
    if "{1}" not in template:
        yield Term(template.format(name), kind, weight)
        return
    other_values = [value for value in values if value.text != name]
    for value in other_values:
        needs_same_kind = template.startswith("{0} ") or "extend" in template
        kind_factor = (
            KIND_SIMILARITY[kind][value.kind] ** 0.5 if needs_same_kind else 0.5 if value.kind is kind else 1.0
        )
        second_values = [other for other in other_values if other is not value][:3] if "{2}" in template else [value]
        for second_value in second_values:
            yield Term(template.format(name, value.text, second_value.text), kind, weight * kind_factor * value.weight)


def _has_constant_initializer(variable: Variable) -> bool:
    statement = (
        find_binding_statement(variable.binding_site)
        if variable.binding_site and variable.binding_site.is_target
        else None
    )
    value = statement.get("value") if statement else None
    return value is not None and not any(
        descendant.variable for descendant in islice(value.iter_subtree(), _SEARCH_RADIUS)
    )


def _find_invariant_condition_variables(site: Site, uses: list[Site]) -> set[Variable | None]:
    """Return the variables that the condition of the `while` around `site` reads and its body never mutates."""
    loop = next((statement for statement in iter_enclosing_statements(site) if type(statement.node) is cst.While), None)
    if loop is None:
        return set()
    tested_variables = {descendant.variable for descendant in islice(loop["test"].iter_subtree(), _SEARCH_RADIUS)}
    return tested_variables - {
        use.variable for use in uses if loop.start < use.start < loop.end and is_mutating_use(use)
    }
