"""Operators that change which function is called, or its arguments."""

from collections.abc import Iterator
from itertools import combinations

import libcst as cst

from bugforge_env.fix_actions.kinds import KIND_SIMILARITY, Kind
from bugforge_env.fix_actions.operators.replacements import SubstitutionTable, replace_with_atom, swap_expressions
from bugforge_env.fix_actions.precedence import Precedence, get_precedence
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Role, Site
from bugforge_env.fix_actions.site_queries import get_callee_name, get_positional_arguments, is_builtin

_MAX_SWAPPED_VALUES = 4
_NO_SWAP_CALLEES = ("min", "max", "gcd", "lcm", "hypot", "print")


def _build_substitution_table(*groups: tuple[str, float]) -> SubstitutionTable:
    """Return a table in which each name in one of `groups` substitutes for every other name in that group."""
    table: dict[str, dict[str, float]] = {}
    for names, plausibility in groups:
        for name in names.split():
            for substitute in names.split():
                if substitute != name:
                    table.setdefault(name, {}).setdefault(substitute, plausibility)
    return table


_RELATED_FUNCTIONS = _build_substitution_table(
    ("min max", 1.0),
    ("any all", 1.0),
    ("floor ceil", 1.0),
    ("bisect_left bisect_right", 1.0),
    ("nlargest nsmallest", 1.0),
    ("permutations combinations", 0.8),
    ("int float round", 0.5),
    ("sum len", 0.4),
    ("sorted reversed list", 0.35),
    ("list set tuple sorted", 0.35),
    ("ord chr", 0.4),
    ("gcd lcm", 0.6),
    ("sin cos", 0.6),
    ("log log2 log10", 0.5),
    ("bin hex oct", 0.3),
    ("map filter", 0.4),
    ("int str", 0.3),
    ("sum max min", 0.2),
    ("int abs", 0.15),
)
_RELATED_METHODS = _build_substitution_table(
    ("lower upper", 1.0),
    ("startswith endswith", 1.0),
    ("islower isupper", 1.0),
    ("append extend", 0.7),
    ("pop popleft", 0.7),
    ("strip lstrip rstrip", 0.7),
    ("find rfind", 0.7),
    ("index rindex", 0.3),
    ("ljust rjust", 0.8),
    ("keys values items", 0.7),
    ("union intersection difference symmetric_difference", 0.7),
    ("issubset issuperset", 0.9),
    ("isdigit isalpha isalnum", 0.5),
    ("sort reverse", 0.5),
    ("index find count", 0.35),
    ("remove pop discard", 0.35),
    ("append appendleft add", 0.25),
    ("add update remove", 0.3),
    ("lower upper swapcase capitalize title", 0.2),
    ("match search fullmatch", 0.6),
)
_RECEIVER_KINDS = {
    **dict.fromkeys(("add", "discard", "update"), (Kind.SET, Kind.DICT)),
    **dict.fromkeys(("append", "extend", "appendleft", "popleft"), (Kind.LIST,)),
    **dict.fromkeys(("find", "rfind", "rindex"), (Kind.STRING,)),
}


@operator(
    cst.Call,
    name="swap_function",
    prior=0.6,
    examples=[("min(a, b)", "max(a, b)"), ("any(a)", "all(a)"), ("math.floor(a)", "math.ceil(a)")],
)
def swap_function(site: Site) -> Iterator[Replacement]:
    """Replace a library function with a related one."""
    function, name = site["func"], get_callee_name(site)
    if name not in _RELATED_FUNCTIONS or (function.variable and function.variable.role is not Role.IMPORT):
        return
    for substitute, plausibility in _RELATED_FUNCTIONS[name].items():
        if len(site.children) > 2 and plausibility <= 0.5:
            continue  # only closely related functions accept the same additional arguments
        if type(function.node) is cst.Attribute:
            yield Replacement(substitute, plausibility, at=(function.end - len(name), function.end))
        elif function.variable is None or is_builtin(substitute) or site.scope.lookup(substitute):
            yield replace_with_atom(substitute, plausibility, at=function)


@operator(
    cst.Call, name="swap_method", prior=0.55, examples=[("a.append(b)", "a.extend(b)"), ("a.lower()", "a.upper()")]
)
def swap_method(site: Site) -> Iterator[Replacement]:
    """Replace a method of a built-in type with a related one."""
    function, name = site["func"], get_callee_name(site)
    if name not in _RELATED_METHODS or type(function.node) is not cst.Attribute or function.variable:
        return
    receiver_kind, arguments = function["value"].kind, get_positional_arguments(site)
    for substitute, plausibility in _RELATED_METHODS[name].items():
        if substitute == "extend" and arguments and arguments[0].kind in (Kind.NUMBER, Kind.BOOL):
            continue
        is_receiver_unknown = receiver_kind in (Kind.UNKNOWN, Kind.COLLECTION)
        if substitute not in _RECEIVER_KINDS or is_receiver_unknown or receiver_kind in _RECEIVER_KINDS[substitute]:
            yield Replacement(substitute, plausibility, at=(function.end - len(name), function.end))


@operator(cst.Call, name="swap_arguments", prior=0.45, examples=[("f(a, b)", "f(b, a)")])
def swap_arguments(site: Site) -> Iterator[Replacement]:
    """Swap two positional arguments."""
    if len(site.children) > 2 and get_callee_name(site) not in _NO_SWAP_CALLEES:
        scale = 0.3 if get_callee_name(site) == "range" else 1.0
        yield from _swap_pairs(get_positional_arguments(site), scale)


@operator(
    cst.Tuple,
    cst.List,
    name="swap_elements",
    prior=0.35,
    examples=[("a, b = b, a + b", "a, b = a + b, b"), ("a, b = c", "b, a = c")],
)
def swap_elements(site: Site) -> Iterator[Replacement]:
    """Swap two elements of a short tuple or list."""
    if len(site.children) <= _MAX_SWAPPED_VALUES and not site.is_child_of(cst.ComparisonTarget):
        values = [element["value"] for element in site.children if type(element.node) is cst.Element]
        yield from _swap_pairs(values, 1.0)


def _swap_pairs(values: list[Site], scale: float) -> Iterator[Replacement]:
    pair_scale = scale if len(values) == 2 else scale * 0.6
    for first, second in combinations(values[:_MAX_SWAPPED_VALUES], 2):
        yield swap_expressions(first, second, pair_scale * max(0.3, KIND_SIMILARITY[first.kind][second.kind]))


@operator(cst.Subscript, name="swap_indexes", prior=0.35, examples=[("a[i][j]", "a[j][i]")])
def swap_indexes(site: Site) -> Iterator[Replacement]:
    """Swap the row and column indexes of a nested subscript."""
    inner = site["value"]
    if type(inner.node) is cst.Subscript:
        row, column = inner["slice"]["slice"], site["slice"]["slice"]
        if type(row.node) is cst.Index and type(column.node) is cst.Index:
            yield swap_expressions(row["value"], column["value"])


@operator(
    cst.Call,
    name="sort_in_reverse",
    prior=0.5,
    examples=[("sorted(a)", "sorted(a, reverse=True)"), ("a.sort()", "a.sort(reverse=True)")],
)
def add_reverse_argument(site: Site) -> Iterator[Replacement]:
    """Add `reverse=True` to a sort. `drop_argument` is the inverse."""
    if get_callee_name(site) not in ("sorted", "sort"):
        return
    arguments = site.all("args")
    if any(argument.text.startswith(("reverse", "**")) for argument in arguments):
        return
    if not arguments:
        yield Replacement("reverse=True", 1.0, at=(site.end - 1, site.end - 1))
        return
    last_value = arguments[-1]["value"]
    if get_precedence(last_value) is Precedence.LOWEST and not last_value.is_parenthesized:
        yield Replacement(f"({last_value.text}), reverse=True", 1.0, at=last_value.outer_span)
    else:
        yield Replacement(", reverse=True", 1.0, at=(last_value.outer_span[1], last_value.outer_span[1]))
