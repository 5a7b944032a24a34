"""Operators for off-by-one errors in indexes, slices, ranges and other numbers."""

from collections.abc import Iterator

import libcst as cst

from bugforge_env.fix_actions.kinds import MAYBE_NUMBER, Kind
from bugforge_env.fix_actions.operators.replacements import add_offset, replace_with_atom, swap_expressions
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.site_queries import (
    get_callee_name,
    get_enclosing_call,
    get_integer_value,
    get_operator_text,
    get_positional_arguments,
    is_result,
)

_SHIFTABLE_TYPES = (cst.Name, cst.Call, cst.Subscript, cst.Attribute, cst.BinaryOperation)
_EXCLUDED_CALLEES = ("range", "len", "print", "isinstance")


def _shift_by_one(site: Site, plausibility: float) -> Iterator[Replacement]:
    yield add_offset(site, 1, plausibility)
    yield add_offset(site, -1, plausibility)


@operator(
    cst.Index, cst.Slice, name="shift_index", prior=0.5, examples=[("a[i]", "a[i - 1]"), ("a[i + 1 :]", "a[i :]")]
)
def shift_index(site: Site) -> Iterator[Replacement]:
    """Add or subtract 1 from an index or a slice bound."""
    subscript = site.parent.parent if site.parent else None
    if subscript and subscript["value"].kind is not Kind.DICT:
        for bound in site.children:
            if bound.field != "step" and bound.kind in MAYBE_NUMBER and type(bound.node) is not cst.StarredElement:
                yield from _shift_by_one(bound, 0.5 if type(site.node) is cst.Index and not bound.children else 0.9)


@operator(
    *_SHIFTABLE_TYPES,
    name="shift_value",
    prior=0.45,
    examples=[("n = len(a)", "n = len(a) - 1"), ("i == len(a)", "i == len(a) - 1"), ("f(n - 1)", "f(n)")],
)
def shift_value(site: Site) -> Iterator[Replacement]:
    """Add or subtract 1 from a number that is assigned, returned, compared, passed or multiplied."""
    if site.kind not in MAYBE_NUMBER or not site.is_value or (type(site.node) is cst.Name and not site.variable):
        return
    if is_result(site):
        plausibility = 0.7
    elif call := get_enclosing_call(site):
        plausibility = 0.0 if get_callee_name(call) in _EXCLUDED_CALLEES else 0.4
    elif site.is_child_of(cst.ComparisonTarget):
        plausibility = 0.0 if site.parent and get_operator_text(site.parent).endswith(("in", "is", "not")) else 0.5
    elif site.parent and site.is_child_of(cst.BinaryOperation):
        plausibility = 0.0 if get_operator_text(site.parent) in ("+", "-") else 0.3
    else:
        plausibility = 0.3 if site.is_child_of((cst.Element, cst.IfExp)) and site.field != "test" else 0.0
    if plausibility:
        yield from _shift_by_one(site, plausibility if site.kind is Kind.NUMBER else plausibility * 0.4)


@operator(
    cst.Call,
    name="change_range",
    prior=0.55,
    examples=[
        ("range(n)", "range(1, n)"),
        ("range(1, n + 1)", "range(n)"),
        ("range(i, n)", "range(i + 1, n)"),
        ("range(n, 0)", "range(n, 0, -1)"),
        ("for i in range(n): f(i)", "for i in reversed(range(n)): f(i)"),
        ("enumerate(a)", "enumerate(a, 1)"),
    ],
)
def change_range(site: Site) -> Iterator[Replacement]:
    """Change the start, step or direction of `range`, or the start of `enumerate`."""
    function_name = get_callee_name(site)
    if function_name not in ("range", "enumerate"):
        return
    arguments = get_positional_arguments(site)
    if not arguments or len(arguments) != len(site.children) - 1 or type(arguments[-1].node) is cst.GeneratorExp:
        return
    first, append_span = arguments[0], (arguments[-1].outer_span[1],) * 2
    if function_name == "enumerate":
        if len(arguments) == 1:
            yield Replacement(", 1", 0.4, at=append_span)
        return
    if len(arguments) == 1:
        yield Replacement(f"1, {first.outer_text}", 0.8, at=first.outer_span)
        yield Replacement(f"2, {first.outer_text}", 0.2, at=first.outer_span)
        yield Replacement(f"0, {first.outer_text}, 2", 0.15, at=first.outer_span)
        yield Replacement(f"1, {add_offset(first, 1).text}", 0.5, at=first.outer_span)
    else:
        yield from _shift_by_one(first, 0.9)
    if len(arguments) == 2:
        if (
            get_integer_value(first) == 1
            and arguments[1].text.replace(" ", "").endswith("+1")
            and "\n" not in site.text
        ):
            yield Replacement(add_offset(arguments[1], -1).text, 0.5, at=(first.outer_span[0], append_span[0]))
        yield Replacement(", -1", 0.8 if get_integer_value(arguments[1]) in (0, -1) else 0.1, at=append_span)
        yield Replacement(", 2", 0.2, at=append_span)
    if site.field == "iter":
        yield replace_with_atom(f"reversed({site.text})", 0.15)


@operator(
    cst.Slice,
    name="change_slice",
    prior=0.4,
    examples=[("a[1:n]", "a[1:]"), ("a[:n]", "a[n:]"), ("a[1:]", "a[1:-1]"), ("a[::-1]", "a[::]")],
)
def change_slice(site: Site) -> Iterator[Replacement]:
    """Remove or add a slice bound or step, or move a bound across the colon."""
    lower, upper, step = site.get("lower"), site.get("upper"), site.get("step")
    for component in site.children:
        if not (component is lower and get_integer_value(component) == 0):
            yield Replacement("", 0.6, at=component.outer_span)
    if lower and upper:
        yield swap_expressions(lower, upper, 0.3)
    elif lower and not step:
        yield Replacement(f":{lower.outer_text}", 0.7)
        yield Replacement(f"{lower.outer_text}:-1", 0.3)
    elif upper and not step:
        yield Replacement(f"{upper.outer_text}:", 0.7)
    elif not site.children:
        yield Replacement("::-1", 0.5)
    if not lower:
        yield Replacement("1", 0.3, at=(site.start, site.start))
