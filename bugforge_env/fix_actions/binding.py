"""Name resolution: record in each scope which names it binds, and where each variable is read and written."""

from collections.abc import Iterator

import libcst as cst

from bugforge_env.fix_actions.site import Role, Scope, Site, Variable

_TARGET_WRAPPER_TYPES = frozenset({cst.Tuple, cst.List, cst.Element, cst.StarredElement, cst.AssignTarget})
_ROLE_BY_STATEMENT_TYPE: dict[type, Role] = {
    cst.Param: Role.PARAMETER,
    cst.For: Role.LOOP,
    cst.CompFor: Role.LOOP,
    cst.FunctionDef: Role.FUNCTION,
    cst.ClassDef: Role.FUNCTION,
}


def bind_names(sites: list[Site]) -> None:
    """Populate the scopes of `sites`, and set `variable` on each site that refers to one."""
    uses = []
    for site in sites:
        node = site.node
        if type(node) is cst.Name:
            uses.append((site, node.value))
            if site.is_target:
                _bind_target(site, node.value)
        elif type(node) is cst.Attribute:
            uses.append((site, node.attr.value))
        elif type(node) is cst.SimpleString:
            site.scope.module.string_literals.append(site)
        elif type(node) is cst.Global or type(node) is cst.Nonlocal:
            site.scope.declarations.update((item.name.value, site) for item in node.names)
        elif type(node) is cst.Import or type(node) is cst.ImportFrom:
            for name in _iter_imported_names(node):
                _declare_variable(site.scope, name, Role.IMPORT, site, site.end).writes.append(site.start)
        elif type(node) is cst.TypeAlias:
            _declare_variable(site.scope, node.name.value, Role.FUNCTION, site, 0).writes.append(site.start)
        if site.is_value:
            site.scope.function.expressions.append(site)
    # A read can precede the binding in the source, so resolve uses in a second pass.
    for site, name in uses:
        _record_use(site, name)


def find_binding_statement(target: Site) -> Site:
    """Return the assignment, loop, parameter or definition that binds `target`."""
    return next(site for site in target.iter_ancestors() if type(site.node) not in _TARGET_WRAPPER_TYPES)


def _bind_target(site: Site, name: str) -> None:
    statement = find_binding_statement(site)
    statement_type = type(statement.node)
    scope = site.scope.function if statement_type is cst.NamedExpr else site.scope
    if name in scope.declarations:
        if type(scope.declarations[name].node) is cst.Nonlocal:
            return
        scope = scope.module
    role = _ROLE_BY_STATEMENT_TYPE.get(statement_type, Role.LOCAL if scope.parent else Role.GLOBAL)
    if role in (Role.PARAMETER, Role.FUNCTION) or statement_type is cst.CompFor:
        binding_offset = 0
    else:
        binding_offset = statement["iter"].end if statement_type is cst.For else statement.end
    variable = _declare_variable(scope, name, role, site, binding_offset)
    if scope.is_class:
        scope.attributes.setdefault(name, variable)


def _declare_variable(scope: Scope, name: str, role: Role, binding_site: Site, binding_offset: int) -> Variable:
    """Return the variable `name` of `scope`, creating it if `binding_site` is its first binding."""
    if name not in scope.own:
        scope.own[name] = Variable(name, role, scope, binding_site=binding_site, binding_offset=binding_offset)
    return scope.own[name]


def _iter_imported_names(node: cst.Import | cst.ImportFrom) -> Iterator[str]:
    if not isinstance(node.names, cst.ImportStar):
        for alias in node.names:
            yield alias.evaluated_alias or alias.evaluated_name.partition(".")[0]


def _record_use(site: Site, name: str) -> None:
    if type(site.node) is cst.Name:
        variable = site.scope.lookup(name)
        if variable:
            site.scope.function.variable_uses.append(site)
    else:
        variable = _resolve_self_attribute(site, name)
    if variable:
        site.variable = variable
        if site.is_target:
            variable.writes.append(site.start)
        if not site.is_target or site.is_child_of(cst.AugAssign):
            variable.reads.append(site.start)


def _resolve_self_attribute(site: Site, name: str) -> Variable | None:
    """Return the variable for the attribute `name` if `site` is `self.<name>` in a method, and otherwise None."""
    base = site["value"]
    self_variable = site.scope.lookup("self") if base.end - base.start == 4 and base.text == "self" else None
    class_scope = self_variable.scope.parent if self_variable else None
    if class_scope is None or not class_scope.is_class:
        return None
    if name not in class_scope.attributes:
        class_scope.attributes[name] = Variable(name, Role.ATTRIBUTE, class_scope, binding_site=site)
    return class_scope.attributes[name]
