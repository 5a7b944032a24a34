"""Operators for undefined names. Such a name is almost certainly the bug, so these edits have the highest weights."""

import re
import sys
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.availability import find_available_variables, is_available
from bugforge_env.fix_actions.inference import infer_expected_kind
from bugforge_env.fix_actions.kinds import KIND_SIMILARITY, Kind
from bugforge_env.fix_actions.operators.replacements import replace_with_expression
from bugforge_env.fix_actions.registry import Replacement, Tag, operator
from bugforge_env.fix_actions.site import Site, Variable, find_nearest_sites
from bugforge_env.fix_actions.site_queries import get_enclosing_call, get_positional_arguments
from bugforge_env.fix_actions.syntax_repair.name_resolution import (
    get_identifier,
    get_undefined_uses,
    is_undefined,
    replace_uses,
    resolve_names,
)
from bugforge_env.fix_actions.syntax_repair.spelling import find_similar_names
from bugforge_env.fix_actions.syntax_repair.standard_library import (
    BUILTIN_SCOPE_NAMES,
    KNOWN_MODULES,
    get_exported_names,
)

_INFINITY = 'float("inf")'
_FOREIGN_NAMES = {
    **dict.fromkeys(("null", "nil", "undefined", "nullptr"), "None"),
    **dict.fromkeys(("inf", "infinity", "int_max", "maxint", "max_int", "max_value"), _INFINITY),
    **dict.fromkeys(("int_min", "min_int", "min_value"), 'float("-inf")'),
    **{"this": "self", "xrange": "range", "raw_input": "input", "unicode": "str", "long": "int", "unichr": "chr"},
    **{"length": "len", "size": "len", "println": "print", "printf": "print", "parseint": "int", "string": "str"},
    **{"array": "list", "arraylist": "list", "hashmap": "dict", "hashset": "set", "sort": "sorted", "integer": "int"},
    **{"mod": "(10**9 + 7)"},
}
_CONSTANT_KINDS = {"0": Kind.NUMBER, "1": Kind.NUMBER, "[]": Kind.LIST, '""': Kind.STRING, "None": Kind.NONE}
_CONSTANT_KINDS |= {"True": Kind.BOOL, "False": Kind.BOOL, "2": Kind.NUMBER, _INFINITY: Kind.NUMBER}
_SMALL_NUMBERS = ("3", "4", "5", "10")
_MAX_VARIABLES = 16
_MAX_NAMES_PER_SCOPE = 200
_PREAMBLE_PATTERN = re.compile(
    r"""(?:[ \t]*(?:\#.*)?\n|from __future__ .*\n|[rR]?("{3}|'{3})(?>[\s\S]*?\1)[ \t]*\n)*"""
)
_MODULE_BY_ALIAS = {"np": "numpy", "pd": "pandas"}


def _is_replaceable_by_constant(uses: list[Site]) -> bool:
    """Return whether a constant would be valid at each of `uses`."""
    return all(use.is_value and use.field != "func" and not use.is_child_of(cst.Del) for use in uses) and not any(
        use.is_child_of((cst.Attribute, cst.Subscript), "value") for use in uses
    )


def _get_visible_names(site: Site) -> list[str]:
    variables = (
        variable
        for scope in site.scope.get_lookup_chain()
        for variable in islice(scope.own.values(), _MAX_NAMES_PER_SCOPE)
    )
    return [variable.name for variable in variables if is_available(variable, site)]


@operator(
    cst.Name,
    cst.Attribute,
    name="respell_name",
    prior=1.0,
    tags=[Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY],
    examples=[
        ("total = 0\nprint(totl, totl)", "total = 0\nprint(total, total)"),
        ("x = true", "x = True"),
        ("x = null", "x = None"),
    ],
)
def correct_name(site: Site) -> Iterator[Replacement]:
    """Replace all uses of an undefined name with a similarly spelled name or with its Python equivalent."""
    if not (uses := get_undefined_uses(site)):
        return
    name, resolution = get_identifier(site), resolve_names(site)
    if type(site.node) is cst.Attribute:
        for candidate, similarity in find_similar_names(name, resolution.attribute_candidates):
            yield replace_uses(uses, f"self.{candidate}", similarity)
        return
    for candidate, similarity in find_similar_names(name, _get_visible_names(site)):
        yield replace_uses(uses, candidate, similarity)
    if all(use.is_value and not use.is_child_of(cst.Del) for use in uses):
        if name.lower() in _FOREIGN_NAMES:
            yield replace_uses(uses, _FOREIGN_NAMES[name.lower()], 0.9)
        is_called = site.field == "func"
        predefined_names = (resolution.predefined_names or BUILTIN_SCOPE_NAMES) - {"__debug__"}
        for candidate, similarity in find_similar_names(name, predefined_names, 2):
            if similarity > 0.5 and (is_called or similarity > 0.7 or candidate == "inf"):
                yield replace_uses(uses, candidate, similarity * (0.9 if is_called or similarity == 1 else 0.5))


@operator(
    cst.Name,
    cst.Attribute,
    name="replace_undefined",
    prior=0.85,
    tags=[Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY],
    examples=[("def f(a): return b * b", "def f(a): return a * a"), ("x = start", "x = 0"), ("x = done", "x = 'done'")],
)
def replace_undefined_name(site: Site) -> Iterator[Replacement]:
    """Replace all uses of an undefined name with each variable in scope, a constant, a length, or a string literal."""
    if site.field == "func" or not (uses := get_undefined_uses(site)):
        return
    expected_kind = next((kind for use in uses if (kind := infer_expected_kind(use)) is not Kind.UNKNOWN), Kind.UNKNOWN)
    variables = [variable for variable in find_available_variables(site) if variable.name != "self"][:_MAX_VARIABLES]
    for variable in variables:
        yield replace_uses(uses, variable.name, _score_variable(variable, site, expected_kind))
    defined_attributes = resolve_names(site).defined_attributes
    if site.variable and type(site.node) is cst.Attribute:
        attributes = (name for name in site.variable.scope.attributes if name in defined_attributes)
        for name in islice(attributes, _MAX_VARIABLES):
            yield replace_uses(uses, f"self.{name}", 0.6)
    elif site.parent and site.scope.lookup("self") and get_identifier(site.parent) in defined_attributes:
        yield replace_uses(uses, "self", 1.1)
    if not _is_replaceable_by_constant(uses):
        return
    for text, kind in _CONSTANT_KINDS.items():
        if KIND_SIMILARITY[expected_kind][kind]:
            yield replace_uses(uses, text, 0.5 if text in ("0", "1") else 0.3)
    if KIND_SIMILARITY[expected_kind][Kind.STRING] and type(site.node) is cst.Name:
        yield replace_uses(uses, f"'{site.text}'", 0.3)
    if KIND_SIMILARITY[expected_kind][Kind.NUMBER]:
        yield from _replace_with_numbers(uses, variables)


def _score_variable(variable: Variable, site: Site, expected_kind: Kind) -> float:
    """Return the plausibility that `site` should refer to `variable`. An unread or recently used one scores higher."""
    last_write = max((offset for offset in variable.writes[:50] if offset < site.start), default=0)
    is_unread = not variable.reads or variable.reads[-1] < last_write
    last_use = max((last_write, *(offset for offset in variable.reads[:50] if offset < site.start)))
    proximity = 1 / (1 + 0.04 * site.code.count("\n", max(last_use, site.start - 2000), site.start))
    kind_score = 0.9 if expected_kind is Kind.UNKNOWN else max(0.15, KIND_SIMILARITY[expected_kind][variable.kind])
    return kind_score * (1.0 if is_unread else 0.8 * proximity)


def _replace_with_numbers(uses: list[Site], variables: list[Variable]) -> Iterator[Replacement]:
    """Yield edits that replace `uses` with an integer, the length of one of `variables`, or a recursion step."""
    site = uses[0]
    expressions = find_nearest_sites(site.scope.function.expressions, site.start, 40)
    nearby_integers = (expression.text for expression in expressions if type(expression.node) is cst.Integer)
    numbers = dict.fromkeys(_SMALL_NUMBERS, 0.1) | dict.fromkeys(islice(nearby_integers, 6), 0.25)
    yield from (replace_uses(uses, text, plausibility) for text, plausibility in numbers.items())
    for variable in islice(
        (variable for variable in variables if KIND_SIMILARITY[Kind.COLLECTION][variable.kind] > 0.5), 4
    ):
        yield replace_uses(uses, f"len({variable.name})", 0.8 if site.text in ("n", "m", "N", "size") else 0.35)
    if len(uses) == 1 and (parameter := _get_recursive_parameter(site)):
        yield from (replace_uses(uses, text, 0.5) for text in (f"{parameter} + 1", f"{parameter} - 1"))


def _get_recursive_parameter(site: Site) -> str | None:
    """Return the name of the parameter that `site` is passed to, if `site` is an argument of a recursive call."""
    call, function = get_enclosing_call(site), site.scope.function.owner
    if not call or not function or type(function.node) is not cst.FunctionDef:
        return None
    if get_identifier(call["func"]) != function.node.name.value:
        return None
    names = [parameter.name.value for parameter in function.node.params.params if parameter.name.value != "self"]
    return next(
        (name for name, value in zip(names, get_positional_arguments(call), strict=False) if value is site), None
    )


@operator(
    cst.Name,
    name="add_import",
    prior=1.0,
    tags=[Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY],
    examples=[("math.pi", "import math\nmath.pi"), ("q = deque()", "from collections import deque\nq = deque()")],
)
def add_import(site: Site) -> Iterator[Replacement]:
    """Import an undefined name from the standard library."""
    if get_undefined_uses(site) and site.is_value:
        is_module, is_called = site.is_child_of(cst.Attribute), site.field == "func"
        yield from suggest_imports(site.text, site.code, is_module=is_module, is_called=is_called)


def suggest_imports(name: str, code: str, *, is_module: bool, is_called: bool) -> Iterator[Replacement]:
    """Yield edits that import `name` in `code`, after its leading comments, docstring and `__future__` imports.

    Args:
        name: The undefined name.
        code: The program.
        is_module: Whether an attribute of `name` is accessed, so that it may be a module.
        is_called: Whether `name` is called, which makes a `from` import more plausible.
    """
    preamble = _PREAMBLE_PATTERN.match(code)
    span = (preamble.end(), preamble.end()) if preamble else (0, 0)
    if is_module and name in _MODULE_BY_ALIAS:
        yield Replacement(f"import {_MODULE_BY_ALIAS[name]} as {name}\n", 1.0, at=span)
    elif is_module and name in sys.stdlib_module_names and name not in ("this", "antigravity"):
        yield Replacement(f"import {name}\n", 1.0 if name in KNOWN_MODULES else 0.5, at=span)
    is_likely = is_called or name[0].isupper() or name in ("inf", "pi") or "_" in name
    exporting_modules = (module for module in KNOWN_MODULES if name in get_exported_names(module))
    for rank, module in enumerate(islice(exporting_modules, 2)):
        yield Replacement(f"from {module} import {name}\n", (1.0 if is_likely else 0.3) * 0.4**rank, at=span)


@operator(
    cst.Name,
    cst.Attribute,
    name="drop_undefined",
    prior=0.7,
    tags=[Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY],
    examples=[
        ("f()\nconsole.log(1)\n", "f()\n"),
        ("a = 1\nx = a + b", "a = 1\nx = a"),
        ("a = 1\nx = a, b", "a = 1\nx = a"),
    ],
)
def delete_undefined_use(site: Site) -> Iterator[Replacement]:
    """Delete the operand, element, argument, statement or branch that contains an undefined name."""
    if not is_undefined(site):
        return
    primary = site  # extended over the attribute accesses, subscripts and calls that follow the name
    trailer_types = (cst.Attribute, cst.Subscript, cst.Call)
    while primary.parent and primary.field in ("value", "func") and primary.is_child_of(trailer_types):
        primary = primary.parent
    weight = 1.0 if len(resolve_names(site).undefined_uses[site]) == 1 else 0.5
    for child in islice((primary, *primary.iter_ancestors()), 6):
        parent = child.parent
        if parent and type(parent.node) in (cst.BinaryOperation, cst.BooleanOperation):
            yield replace_with_expression(parent["left" if child.field == "right" else "right"], 0.6 * weight, parent)
        elif parent and type(child.node) in (cst.Arg, cst.Element) and child.get("value") is primary:
            items = parent.all(child.field)
            if (index := items.index(child)) > 0:
                yield Replacement(
                    "", 0.55 * weight, at=(items[index - 1]["value"].outer_span[1], primary.outer_span[1])
                )
    statement_types = (cst.BaseSmallStatement, cst.BaseStatement)
    statement = next(
        (ancestor for ancestor in site.iter_ancestors() if isinstance(ancestor.node, statement_types)), None
    )
    if statement and (type(statement.node) is not cst.If or statement.field == "body"):
        is_whole_statement = type(statement.node) is cst.Expr and primary.parent is statement
        if deletion := _delete_statement(statement, weight * (1.4 if is_whole_statement else 0.55)):
            yield deletion


def _delete_statement(statement: Site, plausibility: float) -> Replacement | None:
    """Return an edit that deletes the lines of `statement` or replaces it with `pass`, or None if neither applies."""
    code = statement.code
    if type(statement.node) in (cst.FunctionDef, cst.ClassDef) or not statement.parent:
        return None
    is_simple = isinstance(statement.node, cst.BaseSmallStatement)
    line = statement.parent if is_simple else statement
    start, end = code.rfind("\n", 0, line.start) + 1, code.find("\n", line.end - 1) + 1 or len(code)
    has_own_lines = not code[start : statement.start].strip() and not code[statement.end : end].strip(" \t\n;")
    if has_own_lines and line.parent and len(line.parent.all("body")) > 1:
        return Replacement("", plausibility, at=(start, end))
    if not is_simple:
        return None
    return Replacement("pass", plausibility, at=(statement.start, statement.start + len(statement.text.rstrip("; "))))
