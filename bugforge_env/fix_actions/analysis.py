"""Parse source code into the sites that operators may edit."""

from functools import lru_cache
from typing import NamedTuple

import libcst as cst

from bugforge_env import source
from bugforge_env.fix_actions.binding import bind_names
from bugforge_env.fix_actions.inference import infer_kinds
from bugforge_env.fix_actions.limits import check_chain_lengths, create_nesting_error
from bugforge_env.fix_actions.positions import Span, compute_positions
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.traversal import collect_sites

BODY_PLACEHOLDER = "\u1fbc"
"""A one-character identifier that replaces an elided body."""
_MAIN_GUARDS = ("__name__ == '__main__'", '__name__ == "__main__"')
_STRING_TYPES = (cst.SimpleString, cst.ConcatenatedString)


class CodeAnalysis(NamedTuple):
    """The editable sites of a program, and the spans that edits must preserve."""

    sites: list[Site]
    comments: list[Span]
    """The spans of comments, in source order."""
    nonlocal_bindings: list[Span]
    """The spans of bindings that a `nonlocal` statement requires in order to compile, in source order."""


@lru_cache(maxsize=2)  # synthesis operators and the others run in separate calls on the same code
def analyze_code(code: str) -> CodeAnalysis | None:
    """Return the analysis of `code`, or None if it does not compile or LibCST cannot parse it.

    Raises:
        InvalidSourceError: If `code` exceeds the size or nesting limits.
    """
    source.check_text(code, "code", source.MAX_CODE_CHARS)
    try:
        tree = source.parse_source(code, "code")
        check_chain_lengths(code, tree)
        compile(code, "<bugforge>", "exec", dont_inherit=True)
        module = cst.parse_module(code)
        positions = compute_positions(module, code)
    except SyntaxError, cst.ParserSyntaxError, cst.CSTLogicError:
        return None
    except RecursionError:
        raise create_nesting_error() from None
    if positions is None:
        return None
    sites = collect_sites(module, code, positions)
    bind_names(sites)
    infer_kinds(sites)
    nonlocal_bindings = _find_nonlocal_bindings(sites) if "nonlocal" in code else []
    return CodeAnalysis(_select_editable_sites(sites), positions.comments, nonlocal_bindings)


def _select_editable_sites(sites: list[Site]) -> list[Site]:
    editable_sites, excluded_end = [], 0
    for site in sites:
        if site.start >= excluded_end:
            if _is_excluded(site):
                excluded_end = site.end
            else:
                editable_sites.append(site)
    return editable_sites


def _is_excluded(site: Site) -> bool:
    """Return whether `site` and its descendants must not be edited.

    Docstrings and `match` patterns compute nothing. Assertions and the main guard may be the file's own tests.
    """
    node = site.node
    if type(node) is cst.Expr:
        return type(node.value) in _STRING_TYPES or site.text == BODY_PLACEHOLDER
    if site.field == "test":
        return site.text in _MAIN_GUARDS
    return type(node) is cst.Assert or site.field == "pattern"


def _find_nonlocal_bindings(sites: list[Site]) -> list[Span]:
    spans = set()
    for site in sites:
        if type(site.node) is cst.Nonlocal:
            for item in site.node.names:
                variable = site.scope.lookup(item.name.value)
                if variable and variable.binding_site:
                    spans.add((variable.binding_site.start, variable.binding_site.end))
    return sorted(spans)
