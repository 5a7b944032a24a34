"""Convert a replacement into a splice: add the required parentheses and spaces, and reject invalid results."""

import ast
from bisect import bisect_left
from functools import lru_cache

import libcst as cst

from bugforge_env import source
from bugforge_env.fix_actions.analysis import CodeAnalysis
from bugforge_env.fix_actions.positions import Span
from bugforge_env.fix_actions.precedence import Precedence, get_required_precedence
from bugforge_env.fix_actions.registry import Replacement
from bugforge_env.fix_actions.site import Site

type Splice = tuple[int, int, str]
"""The start offset, end offset and new text. This is a plain tuple because one is built for every edit."""

_ATOM_TYPES = (
    ast.Name,
    ast.Constant,
    ast.Call,
    ast.Attribute,
    ast.Subscript,
    ast.List,
    ast.Dict,
    ast.Set,
    ast.ListComp,
)
_UNSAFE_IN_FSTRING = "'\"\\\n#{}"


def build_splice(site: Site, replacement: Replacement, analysis: CodeAnalysis) -> Splice | None:
    """Return the splice that applies `replacement` at `site`.

    Return None if the replacement changes nothing, is invalid in its context, or removes a comment or a `nonlocal`
    binding listed in `analysis`.
    """
    new, _, precedence, at = replacement
    target = at or site
    if isinstance(target, tuple):
        start, end = target
    elif target.is_value:
        if precedence is None and (precedence := _parse_precedence(new)) is None:
            return None
        start, end, new = _splice_expression(target, new, precedence)
    else:
        start, end = target.start, target.end
    code = site.code
    old = code[start:end]
    if new == old:
        return None
    if site.is_in_fstring and not _is_valid_in_fstring(old, new):
        return None
    if (
        "#" in old
        and not _is_uncommenting(old, new)
        and _is_comment_dropped(_find_spans_in_range(analysis.comments, start, end), code, new)
    ):
        return None
    if analysis.nonlocal_bindings and _find_spans_in_range(analysis.nonlocal_bindings, start, end):
        return None
    if start and _is_identifier_char(code[start - 1]) and _can_extend_identifier((new or code[end : end + 1])[:1]):
        new = " " + new
    if new and _can_extend_identifier(code[end : end + 1]) and _is_identifier_char(new[-1]):
        new += " "
    return start, end, new


def _splice_expression(site: Site, new: str, precedence: Precedence) -> Splice:
    if site.outer_span[0] != site.start:
        # The old expression's parentheses would be redundant around an atom.
        if precedence is Precedence.ATOM and "\n" not in site.outer_text and not new.isdigit():
            return *site.outer_span, new
    elif precedence is not Precedence.ATOM:
        if precedence < get_required_precedence(site):
            new = f"({new})"
    elif new.isdigit() and site.is_child_of(cst.Attribute):
        new = f"({new})"
    return site.start, site.end, new


@lru_cache(maxsize=4096)
def _parse_precedence(text: str) -> Precedence | None:
    """Return a lower bound on the precedence of `text`, or None if it is not an expression.

    Anything but an atom gets a low precedence, which is safe: at worst it adds redundant parentheses.
    """
    try:
        match source.parse_source(text, "replacement").body:
            case [ast.Expr(value=ast.Tuple() | ast.Yield() | ast.YieldFrom() | ast.Lambda())]:
                return Precedence.LOWEST
            case [ast.Expr(value=value)]:
                return Precedence.ATOM if isinstance(value, _ATOM_TYPES) else Precedence.CONDITIONAL
    except SyntaxError:
        pass
    return None


def _is_valid_in_fstring(old: str, new: str) -> bool:
    """Return whether `new` can replace `old` in an f-string, which before Python 3.12 cannot nest quotes or escapes."""
    return not new.startswith("{") and all(char in old for char in _UNSAFE_IN_FSTRING if char in new)


def _find_spans_in_range(spans: list[Span], start: int, end: int) -> list[Span]:
    return spans[bisect_left(spans, (start,)) : bisect_left(spans, (end,))]


def _is_comment_dropped(comments: list[Span], code: str, new: str) -> bool:
    return len(comments) > new.count("#") or any(code[start:end] not in new for start, end in comments)


def _is_uncommenting(old: str, new: str) -> bool:
    return "".join(old.replace("#", "").split()) == "".join(new.replace("#", "").split())


@lru_cache(maxsize=256)  # a cache hit is faster than the call
def _is_identifier_char(char: str) -> bool:
    return char.isalnum() or char == "_" or char > "\x7f"


@lru_cache(maxsize=256)
def _can_extend_identifier(char: str) -> bool:
    """Return whether `char` would merge with a preceding name. A quote would turn that name into a string prefix."""
    return _is_identifier_char(char) or char in ("'", '"')
