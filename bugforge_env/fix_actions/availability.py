"""Find the variables and expressions that an edit can use at a site.

Each search has a bounded radius, so the number of edits grows linearly with the program's size.
"""

from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.site import Role, Site, Variable, find_nearest_sites

_SEARCH_RADIUS = 24
_MAX_VARIABLES_PER_SCOPE = 8
_MAX_COPIED_CHARS = 60
_COPYABLE_TYPES = (cst.BinaryOperation, cst.Call, cst.Subscript, cst.Comparison, cst.BooleanOperation, cst.Attribute)
_UNCOPYABLE_SUBSTRINGS = ("\n", ":=", "yield", "await", "async")
_NON_DATA_ROLES = (Role.FUNCTION, Role.IMPORT)


def find_available_variables(site: Site) -> list[Variable]:
    """Return the data variables that have a value at `site`, innermost scope first.

    In a large scope, the variables used near `site` come first.
    """
    scope = site.scope
    candidates = [
        variable
        for visible_scope in scope.get_lookup_chain()
        for variable in islice(visible_scope.own.values(), _MAX_VARIABLES_PER_SCOPE)
    ]
    function = scope.function
    if len(function.own) > _MAX_VARIABLES_PER_SCOPE or len(scope.module.own) > _MAX_VARIABLES_PER_SCOPE:
        nearby_variables = (
            use.variable
            for use in find_nearest_sites(function.variable_uses, site.start, _SEARCH_RADIUS)
            if use.variable
        )
        candidates = list(dict.fromkeys((*nearby_variables, *candidates)))
    return [
        variable for variable in candidates if variable.role not in _NON_DATA_ROLES and is_available(variable, site)
    ]


def is_available(variable: Variable, site: Site) -> bool:
    """Return whether `variable` is visible, not shadowed and already bound at `site`."""
    scope = site.scope
    if variable.scope is not scope and scope.lookup(variable.name) is not variable:
        return False
    function = scope.function
    if function.declarations and variable.name in function.declarations:
        return function.declarations[variable.name].start < site.start
    # A function is called after the enclosing scopes have bound their names.
    return variable.scope is not function or variable.binding_offset <= site.start


def find_copyable_expressions(site: Site) -> Iterator[Site]:
    """Yield the short expressions from elsewhere in the function that are also valid at `site`, nearest first."""
    for expression in find_nearest_sites(site.scope.function.expressions, site.start, _SEARCH_RADIUS):
        if (
            type(expression.node) not in _COPYABLE_TYPES
            or expression is site
            or expression.field == "func"
            or expression.is_child_of(cst.Expr)
        ):
            continue
        if is_copyable(expression, site):
            yield expression


def is_copyable(original: Site, site: Site) -> bool:
    """Return whether `original` is short, fits on one line, and uses only variables that have a value at `site`."""
    if original.end - original.start > _MAX_COPIED_CHARS:
        return False
    text = original.text
    return not any(substring in text for substring in _UNCOPYABLE_SUBSTRINGS) and all(
        is_available(descendant.variable, site) or _is_bound_inside(descendant.variable, original)
        for descendant in original.iter_subtree()
        if descendant.variable and type(descendant.node) is cst.Name
    )


def _is_bound_inside(variable: Variable, expression: Site) -> bool:
    return expression.is_value and expression.start <= variable.writes[0] < expression.end
