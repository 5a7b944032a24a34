"""Run the operators over a program and collect their distinct edits."""

from collections.abc import Collection
from functools import lru_cache
from operator import attrgetter

from bugforge_env.errors import InputError
from bugforge_env.fix_actions.analysis import analyze_code
from bugforge_env.fix_actions.edit import Edit, Proposal
from bugforge_env.fix_actions.registry import OPERATORS, Operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.splice import Splice, build_splice
from bugforge_env.fix_actions.syntax_repair.fault import find_syntax_fault
from bugforge_env.fix_actions.syntax_repair.search import propose_syntax_repairs

_EDIT_START = attrgetter("edit.start")


def propose(code: str, operators: Collection[str] | None = None) -> list[Proposal]:
    """Return the distinct edits that the operators propose for `code`, in source order.

    Code that does not compile gets the edits of the text operators, and other code those of the tree operators.
    If several edits produce the same program, the first operator in the catalogue keeps it, with the highest weight.

    Args:
        code: The program, with LF line endings and no byte order mark.
        operators: The names of the operators to run. Defaults to all registered operators.

    Raises:
        InputError: If `operators` has an unknown name, or `code` exceeds the size or nesting limits.
    """
    selected_operators = _select_operators(operators)
    analysis = analyze_code(code)
    if analysis is None:
        return _propose_syntax_repairs(code, selected_operators)
    sites_by_type: dict[type, list[Site]] = {}
    for site in analysis.sites:
        sites_by_type.setdefault(type(site.node), []).append(site)
    proposals_by_splice: dict[Splice, Proposal] = {}
    for operator in selected_operators:
        for site in _find_matching_sites(operator, sites_by_type):
            for replacement in operator.rule(site):
                splice = build_splice(site, replacement, analysis)
                if splice is None:
                    continue
                start, end, new = splice
                old, weight = code[start:end], min(1.0, operator.prior * replacement.plausibility)
                key = _normalize_splice(code, start, end, old, new)
                if duplicate := proposals_by_splice.get(key):
                    if weight > duplicate.weight:
                        proposals_by_splice[key] = Proposal(duplicate.edit, duplicate.site, weight)
                    continue
                line = site.line if start == site.start else _get_line_number(site, start)
                edit = Edit(operator.name, type(site.node).__name__, line, start, end, old, new)
                proposals_by_splice[key] = Proposal(edit, site, weight)
    return sorted(proposals_by_splice.values(), key=_EDIT_START)


def _propose_syntax_repairs(code: str, operators: list[Operator]) -> list[Proposal]:
    text_operators = [operator for operator in operators if not operator.node_types]
    fault = find_syntax_fault(code) if text_operators else None
    return sorted(propose_syntax_repairs(fault, text_operators), key=_EDIT_START) if fault else []


def _select_operators(names: Collection[str] | None) -> list[Operator]:
    if names is None:
        return list(OPERATORS.values())
    if unknown_names := sorted(set(names) - OPERATORS.keys()):
        raise InputError(f"unknown operator {unknown_names[0]!r}; choose from {', '.join(OPERATORS)}")
    return [operator for name, operator in OPERATORS.items() if name in names]


def _find_matching_sites(operator: Operator, sites_by_type: dict[type, list[Site]]) -> list[Site]:
    sites = []
    for node_type in _expand_subclasses(operator.node_types):
        if node_type in sites_by_type:
            sites += sites_by_type[node_type]
    return sites


@lru_cache(maxsize=1024)
def _expand_subclasses(node_types: tuple[type, ...]) -> tuple[type, ...]:
    expanded_types = list(node_types)
    for node_type in expanded_types:
        expanded_types += node_type.__subclasses__()
    return tuple(dict.fromkeys(expanded_types))


def _get_line_number(site: Site, offset: int) -> int:
    """Return the line number of `offset`, counting line breaks from the start of `site`."""
    if offset >= site.start:
        return site.line + site.code.count("\n", site.start, offset)
    return site.line - site.code.count("\n", offset, site.start)


def _normalize_splice(code: str, start: int, end: int, old: str, new: str) -> Splice:
    """Return the smallest, rightmost splice that has the same result as replacing `old` with `new` in `code`.

    Two edits have equal normalized splices if and only if they produce the same program.
    """
    max_common_length = min(len(old), len(new))
    prefix_length = 0
    while prefix_length < max_common_length and old[prefix_length] == new[prefix_length]:
        prefix_length += 1
    suffix_length = 0
    while suffix_length < max_common_length - prefix_length and old[-1 - suffix_length] == new[-1 - suffix_length]:
        suffix_length += 1
    start, end, new = start + prefix_length, end - suffix_length, new[prefix_length : len(new) - suffix_length]
    # Shift a pure insertion or deletion right for as long as the following text repeats it.
    if start == end:
        while code.startswith(new[0], start):
            new, start = new[1:] + new[0], start + 1
        return start, start, new
    if not new:
        while end < len(code) and code[start] == code[end]:
            start, end = start + 1, end + 1
    return start, end, new
