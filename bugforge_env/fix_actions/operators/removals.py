"""Operators that delete redundant code."""

from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.operators.replacements import replace_with_expression
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.site_queries import get_callee_name

_MAX_ITEMS = 6
_MAX_DELETED_LINES = 4
_DELETION_PLAUSIBILITY: dict[type, float] = {
    cst.Expr: 0.7,
    cst.Assign: 0.6,
    cst.AugAssign: 0.7,
    cst.Break: 1.0,
    cst.Continue: 0.9,
    cst.Return: 0.3,
    cst.Del: 0.6,
    cst.Raise: 0.2,
}
_REQUIRED_ARGUMENT_COUNTS = {
    **dict.fromkeys(("split", "strip", "lstrip", "rstrip", "pop", "sort"), 0),
    **dict.fromkeys(("range", "round", "sorted", "enumerate", "sum", "int", "get", "find", "index", "count"), 1),
    **dict.fromkeys(("min", "max", "replace", "pow", "zip"), 2),
}
"""The number of required arguments of each library function."""


@operator(
    cst.BinaryOperation,
    cst.BooleanOperation,
    cst.Comparison,
    name="drop_operand",
    prior=0.45,
    examples=[("a and b", "a"), ("x = a * b + c", "x = a * b"), ("0 < a < 9", "0 < a")],
)
def drop_operand(site: Site) -> Iterator[Replacement]:
    """Replace an operation with one of its operands, or remove the first or last operand of a chained comparison."""
    if type(site.node) is cst.Comparison:
        if len(site.children) > 2:
            second_last, last = site.children[-2]["comparator"], site.children[-1]["comparator"]
            yield Replacement("", 0.5, at=(second_last.outer_span[1], last.outer_span[1]))
            yield Replacement("", 0.5, at=(site.start, site.children[1]["comparator"].outer_span[0]))
        return
    # A redundant boolean operand is a common bug, and it is usually the last one.
    scale = 1.0 if type(site.node) is cst.BooleanOperation else 0.7
    for kept_operand, plausibility in ((site["left"], 1.0), (site["right"], 0.6)):
        if type(kept_operand.node) not in (cst.Integer, cst.Float):
            yield replace_with_expression(kept_operand, scale * plausibility)


@operator(
    cst.Call,
    name="drop_argument",
    prior=0.35,
    examples=[("a.pop(0)", "a.pop()"), ("sorted(a, reverse=True)", "sorted(a)")],
)
def drop_argument(site: Site) -> Iterator[Replacement]:
    """Remove a keyword argument or an optional positional argument."""
    arguments, name = site.all("args"), get_callee_name(site)
    if len(arguments) > _MAX_ITEMS:
        return
    for index, argument in enumerate(arguments):
        if cst.ensure_type(argument.node, cst.Arg).keyword:
            yield _remove_item(arguments, index, 1.0)
        elif index in _get_optional_indexes(name, len(arguments)):
            yield _remove_item(arguments, index, 0.8)
        elif site["func"].variable and index == len(arguments) - 1 > 0:
            yield _remove_item(arguments, index, 0.15)


def _get_optional_indexes(function_name: str, argument_count: int) -> range:
    if argument_count <= _REQUIRED_ARGUMENT_COUNTS.get(function_name, argument_count):
        return range(0)
    if function_name in ("min", "max", "zip"):
        return range(argument_count)
    return range(1) if (function_name, argument_count) == ("range", 2) else range(argument_count - 1, argument_count)


@operator(cst.List, cst.Tuple, cst.Set, name="drop_element", prior=0.2, examples=[("a in [1, 2, 3]", "a in [1, 3]")])
def drop_element(site: Site) -> Iterator[Replacement]:
    """Remove one element of a short list, set or tuple."""
    min_length = 3 if type(site.node) is cst.Tuple else 2
    if site.is_value and min_length <= len(site.children) <= _MAX_ITEMS:
        for index in range(len(site.children)):
            yield _remove_item(site.children, index, 0.6)


def _remove_item(items: list[Site], index: int, plausibility: float) -> Replacement:
    """Return a replacement that removes the argument or element `items[index]` and one adjacent comma."""
    item = items[index]
    if index:
        span = (items[index - 1]["value"].outer_span[1], item["value"].outer_span[1])
    elif len(items) > 1:
        span = (item.start, items[1].start)
    else:
        span = (item.start, item.parent.end - 1 if item.parent else item.end)
    return Replacement("", plausibility, at=span)


@operator(cst.CompIf, name="drop_filter", prior=0.35, examples=[("[a for a in b if a]", "[a for a in b]")])
def drop_filter(site: Site) -> Iterator[Replacement]:
    """Remove the `if` clause of a comprehension."""
    yield Replacement("", 1.0, at=(site.start, site["test"].outer_span[1]))


@operator(cst.IfExp, name="drop_branch", prior=0.25, examples=[("x = a if c else b", "x = a")])
def drop_branch(site: Site) -> Iterator[Replacement]:
    """Replace a conditional expression with one of its values."""
    yield replace_with_expression(site["body"])
    yield replace_with_expression(site["orelse"], 0.7)


@operator(
    *_DELETION_PLAUSIBILITY,
    cst.If,
    name="drop_statement",
    prior=0.4,
    examples=[("f()\ng()", "g()"), ("if a:\n    f()", "if a:\n    pass"), ("if a:\n    f()\ng()", "g()")],
)
def drop_statement(site: Site) -> Iterator[Replacement]:
    """Delete a statement, or a short `if` without `else`. The only statement of a block becomes `pass`."""
    if type(site.node) is cst.If:
        if site.field != "orelse" and not site.get("orelse") and site.text.count("\n") < _MAX_DELETED_LINES:
            yield from _delete_statement(site, site, 0.5)
    elif site.parent and not _is_required(site):
        yield from _delete_statement(site, site.parent, _DELETION_PLAUSIBILITY[type(site.node)])


def _is_required(site: Site) -> bool:
    """Return whether `site` is the first binding of a variable that is read, or the final `return` of a function."""
    if type(site.node) is cst.Assign:
        target_sites = (descendant for target in site.all("targets") for descendant in target.iter_subtree())
        return any(
            descendant.is_first_binding and descendant.variable and descendant.variable.reads
            for descendant in target_sites
        )
    function = site.scope.owner
    if type(site.node) is not cst.Return or function is None:
        return False
    return site.end == function.end and function in islice(site.iter_ancestors(), 3)


def _delete_statement(statement: Site, line: Site, plausibility: float) -> Iterator[Replacement]:
    """Yield a replacement that deletes the lines of `statement`.

    Substitute `pass` instead if those lines contain anything else, or if `line` is the only statement of its block.
    """
    code = statement.code
    start = code.rfind("\n", 0, statement.start) + 1
    end = code.find("\n", statement.end) + 1 or len(code)
    is_alone_on_line = not (code[start : statement.start] + code[statement.end : end]).strip()
    has_siblings = line.field == "body" and line.parent is not None and len(line.parent.children) > 1
    if not is_alone_on_line or not has_siblings:
        yield Replacement("pass", plausibility)
    elif not code.startswith(code[start:end], end):  # in a run of identical lines, delete only the last
        yield Replacement("", plausibility, at=(start, end))
