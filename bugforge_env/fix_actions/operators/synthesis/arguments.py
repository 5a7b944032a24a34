"""Synthesis operators for missing arguments and bounds."""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from bugforge_env.fix_actions.kinds import MAYBE_NUMBER
from bugforge_env.fix_actions.operators.synthesis.terms import filter_by_kind, generate_terms
from bugforge_env.fix_actions.precedence import Precedence, get_precedence
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.site_queries import get_callee_name, get_positional_arguments

_MAX_BOUNDS = 6
_KEY_ARGUMENTS = {
    "key=len": 0.7,
    "key=abs": 0.4,
    "key=lambda x: x[1]": 0.7,
    "key=lambda x: x[0]": 0.3,
    "key=str.lower": 0.3,
}
_SORT_ARGUMENTS = {
    **_KEY_ARGUMENTS,
    "key=lambda x: x[1], reverse=True": 0.4,
    "key=len, reverse=True": 0.3,
    "key=int": 0.2,
}
_MIN_MAX_ARGUMENTS = {**_KEY_ARGUMENTS, "default=0": 0.5, "default=None": 0.4}
_OPTIONAL_ARGUMENTS: dict[str, dict[str, float]] = {
    **dict.fromkeys(("sorted", "sort"), _SORT_ARGUMENTS),
    **dict.fromkeys(("min", "max"), _MIN_MAX_ARGUMENTS),
    "pop": {"0": 1.0},
    "split": {'" "': 0.6, '","': 0.6},
    "round": {"2": 0.8, "1": 0.5, "3": 0.3},
    "get": {"0": 1.0, "[]": 0.3},
    "int": {"2": 0.3},
    "replace": {"1": 0.4},
}
_BASE_ARGUMENT_COUNTS = {"sort": 0, "pop": 0, "split": 0, "replace": 2}
"""The argument count at which an optional argument is added. The default is 1."""


class _InsertionPoint(NamedTuple):
    offset: int
    template: str
    weight: float


def _needs_parentheses(value: Site) -> bool:
    return get_precedence(value) is Precedence.LOWEST


@operator(
    cst.Call,
    name="add_argument",
    prior=0.15,
    deep=True,
    examples=[("max(a)", "max(a, key=len)"), ("a.pop()", "a.pop(0)"), ("round(a)", "round(a, 2)")],
)
def add_argument(site: Site) -> Iterator[Replacement]:
    """Add an optional argument to a library call, such as a sort key."""
    name, arguments = get_callee_name(site), site.all("args")
    reverse_arguments = [argument for argument in arguments if argument.text.startswith("reverse=")]
    if len(arguments) - len(reverse_arguments) != _BASE_ARGUMENT_COUNTS.get(name, 1) or site.is_in_fstring:
        return
    for argument in arguments:
        node = cst.ensure_type(argument.node, cst.Arg)
        if argument not in reverse_arguments and (node.keyword or node.star or _needs_parentheses(argument["value"])):
            return
    end = arguments[-1]["value"].outer_span[1] if arguments else site.end - 1
    for text, weight in _OPTIONAL_ARGUMENTS.get(name, {}).items():
        if not reverse_arguments or (text.startswith("key") and "reverse" not in text):
            yield Replacement(f", {text}" if arguments else text, weight, at=(end, end))


@operator(
    cst.Call,
    cst.Slice,
    name="add_bound",
    prior=0.1,
    deep=True,
    examples=[
        ("def f(i, n): range(n)", "def f(i, n): range(i, n)"),
        ("def f(a, n): a[1:]", "def f(a, n): a[1:n]"),
        ("def f(a, b, c): max(a, b)", "def f(a, b, c): max(a, b, c)"),
    ],
)
def add_bound(site: Site) -> Iterator[Replacement]:
    """Add the start or step of a `range`, an omitted slice bound, or another argument of `min` or `max`."""
    if site.is_in_fstring:
        return
    for offset, template, weight in _find_insertion_points(site):
        for term in filter_by_kind(generate_terms(site), MAYBE_NUMBER, _MAX_BOUNDS):
            yield Replacement(template.format(term.text), weight * term.weight, at=(offset, offset))


def _find_insertion_points(site: Site) -> Iterator[_InsertionPoint]:
    if type(site.node) is cst.Slice:
        if not site.get("lower"):
            yield _InsertionPoint(site.start, "{}", 0.8)
        if not site.get("upper") and site.text.endswith(":") and site.text.count(":") == 1:
            yield _InsertionPoint(site.end, "{}", 0.8)
        return
    name, arguments = get_callee_name(site), get_positional_arguments(site)
    if len(arguments) != len(site.children) - 1 or any(map(_needs_parentheses, arguments)):
        return
    if name == "range" and len(arguments) == 1:
        yield _InsertionPoint(arguments[0].outer_span[0], "{}, ", 1.0)
        yield _InsertionPoint(arguments[0].outer_span[0], "{} + 1, ", 0.7)
    elif (name == "range" and len(arguments) == 2) or (name in ("min", "max") and len(arguments) > 1):
        yield _InsertionPoint(arguments[-1].outer_span[1], ", {}", 0.4 if name == "range" else 1.0)
