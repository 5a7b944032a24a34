"""Operators for calls to undefined helper functions, and for attributes that an object does not have."""

import io
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.kinds import Kind
from bugforge_env.fix_actions.operators.replacements import replace_with_atom, replace_with_expression
from bugforge_env.fix_actions.precedence import Precedence, format_operand
from bugforge_env.fix_actions.registry import Replacement, Tag, operator
from bugforge_env.fix_actions.site import Role, Site
from bugforge_env.fix_actions.site_queries import get_parameters, get_positional_arguments, is_valid_argument_count
from bugforge_env.fix_actions.syntax_repair.name_resolution import get_identifier, is_undefined, resolve_names
from bugforge_env.fix_actions.syntax_repair.spelling import (
    compute_name_similarity,
    find_similar_names,
    split_identifier,
)
from bugforge_env.fix_actions.syntax_repair.standard_library import KNOWN_MODULES, get_module_attributes

_CALL_TEMPLATES: dict[int, dict[str, str]] = {
    1: {
        **{"len({0})": "length size count", "sum({0})": "total add", "max({0})": "maximum largest"},
        **{"min({0})": "minimum smallest", "sorted({0})": "sort order", "set({0})": "unique distinct"},
        **{"list({0})": "array copy", "abs({0})": "absolute", "str({0})": "string text", "int({0})": "integer number"},
        **{"''.join({0})": "concat merge", "{a}[::-1]": "reverse flip", "list({a}.values())": "", "ord({0})": ""},
        **{"{a}.lower()": "", "{a}.upper()": "", "{a}.split()": "words", "{a}.strip()": "trim", "{a}.sort()": ""},
        **{"{a} * {a}": "square", "{a} % 2 == 0": "even", "{a} % 2 == 1": "odd", "list({a}.keys())": ""},
    },
    2: {
        **{"max({0}, {1})": "maximum larger", "min({0}, {1})": "minimum smaller", "{a} + {b}": "add sum plus concat"},
        **{"{a} - {b}": "subtract minus diff", "{a} * {b}": "multiply product times", "{a} // {b}": "divide"},
        **{"{a} % {b}": "mod remainder", "{a} ** {b}": "power", "{a} == {b}": "equal same compare"},
        **{"{a} < {b}": "less smaller", "{a} > {b}": "greater larger", "{b} in {a}": "contains has"},
        **{"abs({a} - {b})": "distance difference", "{a}.append({1})": "push add", "{a}.count({1})": ""},
    },
}
"""By argument count, templates for what an undefined helper may compute, each with synonyms for its name.

`{0}` and `{1}` are the arguments as written. `{a}` and `{b}` are the same, parenthesized where necessary.
"""
_FOREIGN_METHODS = {
    **dict.fromkeys(("push", "push_back", "addlast", "offer", "enqueue", "add", "append"), ("append", "add")),
    **dict.fromkeys(("pop_back", "removelast"), ("pop",)),
    **dict.fromkeys(("poll", "dequeue", "pop_front"), ("popleft",)),
    **{"tolowercase": ("lower",), "touppercase": ("upper",), "trim": ("strip",), "indexof": ("index", "find")},
    **{"addall": ("extend", "update"), "getordefault": ("get",), "keyset": ("keys",), "iteritems": ("items",)},
    **{"entries": ("items",), "delete": ("remove", "pop"), "erase": ("remove",), "clone": ("copy",)},
}
_FOREIGN_METHOD_TEMPLATES = {
    **dict.fromkeys(("length", "size", "len"), "len({r})"),
    **dict.fromkeys(("contains", "includes", "has", "has_key", "containskey"), "{a} in {r}"),
    **dict.fromkeys(("isempty", "is_empty", "empty"), "not {r}"),
    **dict.fromkeys(("peek", "top", "back", "last"), "{r}[-1]"),
    **dict.fromkeys(("substring", "slice"), "{r}[{a}:{b}]"),
    **{"charat": "{r}[{a}]", "equals": "{r} == {a}", "tostring": "str({r})", "shift": "{r}.pop(0)", "sum": "sum({r})"},
    **{"max": "max({r})", "min": "min({r})", "sorted": "sorted({r})", "front": "{r}[0]", "abs": "abs({r})"},
}
"""`{r}` is the receiver, and `{a}` and `{b}` are the arguments."""
_COMMON_TYPES = (str, list, dict, set, tuple, int, float, bytes, deque, Counter, OrderedDict, defaultdict)
_COMMON_METHODS = frozenset(name for cls in _COMMON_TYPES for name in dir(cls) if name[0] != "_")
_COMMON_ATTRIBUTES = _COMMON_METHODS.union(*map(dir, (*_COMMON_TYPES, re.Pattern, re.Match, io.StringIO)))
_MISSING_METHOD_BY_KIND = {Kind.LIST: "add", Kind.SET: "append"}
_MAX_FUNCTIONS = 8


@operator(
    cst.Call,
    name="replace_missing_call",
    prior=0.8,
    tags=[Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY],
    examples=[
        ("x = clean(1)", "x = 1"),
        ("x = get_total([1])", "x = sum([1])"),
        ("def f(a): 0\nx = g(1)", "def f(a): 0\nx = f(1)"),
        ("def f(a):\n    finish(a)", "def f(a):\n    return a"),
    ],
)
def replace_undefined_call(site: Site) -> Iterator[Replacement]:
    """Replace a call to an undefined function with an argument, a defined function, or what its name suggests."""
    function = site["func"]
    if not (is_undefined(function) or (type(function.node) is cst.Attribute and is_undefined(function["value"]))):
        return
    arguments, function_name = get_positional_arguments(site), get_identifier(function)
    is_statement = site.is_child_of(cst.Expr)
    for name in islice(_find_callable_functions(site, len(site.all("args"))), _MAX_FUNCTIONS):
        yield replace_with_atom(name, 0.85, function)
    if any("\n" in argument.text for argument in arguments) or len(arguments) != len(site.all("args")):
        return
    for argument in arguments[:4]:
        if not is_statement:
            yield replace_with_expression(argument, 0.8 if len(arguments) == 1 else 0.5)
        elif site.parent and _is_last_in_function(site.parent):
            yield Replacement(f"return {argument.outer_text}", 0.9, at=site.outer_span)
    words = split_identifier(function_name)
    operands = dict(zip("ab", (format_operand(argument, Precedence.ATOM) for argument in arguments), strict=False))
    for template, synonyms in _CALL_TEMPLATES.get(len(arguments), {}).items():
        if is_statement == (".sort(" in template or ".append(" in template):
            hints = [hint for hint in split_identifier(f"{template} {synonyms}") if len(hint) > 2]
            is_hinted = any(compute_name_similarity(word, hint) >= 0.7 for word in words for hint in hints)
            text = template.format(*(argument.outer_text for argument in arguments), **operands)
            yield Replacement(text, 1.1 if is_hinted else 0.25)
    if not arguments and not is_statement and words:
        constants = ("0", "1", "[]", "True", f"'{function_name}'", f"'{function_name.capitalize()}'")
        yield from (replace_with_atom(text, 0.4) for text in constants)


def _is_last_in_function(statement: Site) -> bool:
    line = statement.parent
    block = line.parent if line else None
    return block is not None and block.is_child_of(cst.FunctionDef) and block.children[-1] is line


def _find_callable_functions(site: Site, argument_count: int) -> Iterator[str]:
    """Yield the program's functions and `self` methods that are visible at `site` and accept `argument_count`."""
    self_variable = site.scope.lookup("self")
    class_scope = self_variable.scope.parent if self_variable else None
    for scope in (*site.scope.get_lookup_chain(), *([class_scope] if class_scope and class_scope.is_class else ())):
        for variable in islice(scope.own.values(), 100):
            parameters = get_parameters(variable)
            if parameters is None or variable.name.startswith("__"):
                continue
            if is_valid_argument_count(parameters[1:] if scope.is_class else parameters, argument_count):
                yield f"self.{variable.name}" if scope.is_class else variable.name


@operator(
    cst.Attribute,
    name="respell_attribute",
    prior=1.0,
    tags=[Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY],
    examples=[
        ("a.apend(1)", "a.append(1)"),
        ("a.push(1)", "a.append(1)"),
        ("n = a.length", "n = len(a)"),
        ("import math\nmath.sqr(2)", "import math\nmath.sqrt(2)"),
    ],
)
def correct_attribute(site: Site) -> Iterator[Replacement]:
    """Replace an unknown attribute with a similarly spelled one, or another language's method with Python's form."""
    name, receiver, resolution = get_identifier(site), site["value"], resolve_names(site)
    if site.variable or not site.is_value or name in resolution.defined_attributes:
        return
    name_span = (site.end - len(name), site.end)
    if receiver.variable and receiver.variable.role is Role.IMPORT:
        is_known_module = receiver.text in KNOWN_MODULES and not _is_bound_by_from_import(receiver)
        if is_known_module and name not in (attributes := get_module_attributes(receiver.text)):
            for candidate, similarity in find_similar_names(name, attributes):
                yield Replacement(candidate, similarity, at=name_span)
            if name in (resolution.predefined_names or ()):
                yield replace_with_atom(name)
        return
    if name in _COMMON_ATTRIBUTES and _MISSING_METHOD_BY_KIND.get(receiver.kind) != name:
        return
    # An object of unknown kind may be an instance of an external class that does have the attribute.
    weight, min_similarity = (0.7, 0.7) if receiver.kind is Kind.UNKNOWN else (1.0, 0.6)
    call = site.parent if site.field == "func" else None
    for rank, method in enumerate(_FOREIGN_METHODS.get(name.lower(), ()) if call else ()):
        yield Replacement(method, weight * 0.8**rank, at=name_span)
    candidates = (*resolution.attribute_candidates, *(_COMMON_METHODS if call else ()))
    for candidate, similarity in find_similar_names(name, candidates, 2):
        if similarity > min_similarity:
            yield Replacement(candidate, weight * similarity * 0.9, at=name_span)
    template = _FOREIGN_METHOD_TEMPLATES.get(name.lower())
    if template and "\n" not in (call or site).text and not site.is_child_of(cst.Del):
        arguments = (
            [format_operand(argument, Precedence.SUM) for argument in get_positional_arguments(call)] if call else []
        )
        if bool(arguments) == ("{a}" in template):
            first, second, *_ = *arguments, "", ""
            text = template.format(r=format_operand(receiver, Precedence.ATOM), a=first, b=second)
            yield Replacement(text, weight, at=call or site)


def _is_bound_by_from_import(site: Site) -> bool:
    """Return whether `from ... import` binds the name at `site`. Then `datetime`, for example, is not the module."""
    binding = site.variable.binding_site if site.variable else None
    return binding is not None and type(binding.node) is cst.ImportFrom
