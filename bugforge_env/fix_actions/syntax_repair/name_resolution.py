"""Find the undefined names of a program and their uses."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, islice

import libcst as cst

from bugforge_env.fix_actions.registry import Replacement
from bugforge_env.fix_actions.site import Role, Scope, Site, Variable
from bugforge_env.fix_actions.syntax_repair.standard_library import get_predefined_names

_MAX_SPANNED_CHARS = 6000
_MAX_SPELLING_CANDIDATES = 300


class NameResolution:
    """The undefined names and the defined attributes of a module."""

    def __init__(self, module: Site) -> None:
        self._has_global_statement = "global " in module.code
        self._has_dynamic_attributes = "setattr" in module.code or "__getattr" in module.code
        self.predefined_names = get_predefined_names(module.code)
        """None if a star import may bind any name."""
        self.undefined_uses: dict[Site, list[Site]] = {}
        """Maps each use of an undefined name or `self` attribute to all its uses in the same function."""
        self.defined_attributes: set[str] = set()
        """The attributes that the program assigns or defines, on any object."""
        sites = [site for site in module.iter_subtree() if type(site.node) in (cst.Name, cst.Attribute)]
        for site in sites:
            is_member = type(site.node) is cst.Attribute or site.scope.is_class
            if is_member and site.is_target and not site.is_child_of(cst.AugAssign):
                self.defined_attributes.add(get_identifier(site))
        self.attribute_candidates = sorted(self.defined_attributes)[:_MAX_SPELLING_CANDIDATES]
        """A bounded subset of `defined_attributes`, for spelling correction."""
        uses_by_function_and_name: dict[tuple[Scope, str], list[Site]] = {}
        for site in sites:
            if self._is_undefined(site):
                uses = uses_by_function_and_name.setdefault((site.scope.function, site.text), [])
                uses.append(site)
                self.undefined_uses[site] = uses

    def _is_undefined(self, site: Site) -> bool:
        variable = site.variable
        if type(site.node) is cst.Attribute:
            owner = variable.scope.owner if variable else None
            if owner is None or cst.ensure_type(owner.node, cst.ClassDef).bases or self._has_dynamic_attributes:
                return False
            attribute = get_identifier(site)
            return attribute not in self.defined_attributes and not attribute.startswith("__")
        if variable is None:
            return site.is_value and not self._may_be_predefined(site.text) and not _is_type_parameter(site)
        if not _is_read_before_assignment(site, variable):
            return False
        is_local = variable.scope.parent is not None
        return is_local or not (self._may_be_predefined(site.text) or self._has_global_statement)

    def _may_be_predefined(self, name: str) -> bool:
        return self.predefined_names is None or name in self.predefined_names


def _is_type_parameter(site: Site) -> bool:
    return any(
        parameter.param.name.value == site.text
        for ancestor in site.iter_ancestors()
        if (type_parameters := getattr(ancestor.node, "type_parameters", None))
        for parameter in type_parameters.params
    )


def _is_read_before_assignment(site: Site, variable: Variable) -> bool:
    """Return whether `variable` has only augmented assignments, or `site` reads it before any binding can run."""
    binding = variable.binding_site
    if binding is None or variable.role not in (Role.LOCAL, Role.GLOBAL, Role.LOOP) or variable.scope.is_class:
        return False
    if binding.is_child_of(cst.AugAssign) and len(variable.writes) < 20 and set(variable.writes) <= set(variable.reads):
        return True
    if variable.scope is not site.scope or binding.is_child_of((cst.NamedExpr, cst.AsName)) or binding.field == "name":
        return False
    is_read = site.is_value or site.is_child_of(cst.AugAssign)
    is_in_source_order = not site.loop_depth or (site.loop_depth == 1 and _is_in_while_test(site))
    return is_read and is_in_source_order and site.start < variable.binding_offset and "nonlocal" not in site.code


def _is_in_while_test(site: Site) -> bool:
    return any(ancestor.is_child_of(cst.While, "test") for ancestor in islice(chain([site], site.iter_ancestors()), 6))


def resolve_names(site: Site) -> NameResolution:
    """Return the cached `NameResolution` of the module that contains `site`."""
    while site.parent:
        site = site.parent
    return _resolve_module_names(site)


_resolve_module_names = lru_cache(maxsize=2)(NameResolution)


def get_undefined_uses(site: Site) -> list[Site]:
    """Return all uses of an undefined name in one function if `site` is the first of them, else an empty list."""
    uses = resolve_names(site).undefined_uses.get(site, [])
    return uses if uses and uses[0] is site else []


def is_undefined(site: Site) -> bool:
    return site in resolve_names(site).undefined_uses


def get_identifier(site: Site) -> str:
    """Return the attribute name if `site` is an attribute access, and otherwise its text."""
    return site.node.attr.value if type(site.node) is cst.Attribute else site.text


def replace_uses(uses: Sequence[Site], text: str, plausibility: float) -> Replacement:
    """Return one edit that replaces `uses` with the atom `text`, within `_MAX_SPANNED_CHARS` of the first use."""
    code, start = uses[0].code, uses[0].start
    segments, end = [], start
    for use in uses:
        if use.end - start <= _MAX_SPANNED_CHARS and not (use.is_in_fstring and set(text) & set("'\"{")):
            segments += [code[end : use.start], text]
            end = use.end
    return Replacement("".join(segments), plausibility, at=(start, end))
