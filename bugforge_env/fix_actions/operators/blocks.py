"""Statement-level helpers: navigate blocks, and insert, reindent and move lines."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, takewhile

import libcst as cst

from bugforge_env.fix_actions.registry import Replacement
from bugforge_env.fix_actions.site import SITE_START, Site

LOOP_TYPES = (cst.For, cst.While)
CONTROL_FLOW_TYPES = (*LOOP_TYPES, cst.If)
SIDE_EFFECT_TYPES = (cst.Assign, cst.AugAssign, cst.Expr)
JUMP_TYPES = (cst.Return, cst.Raise, cst.Break, cst.Continue)
STATEMENT_TYPES = (
    *SIDE_EFFECT_TYPES,
    *JUMP_TYPES,
    *CONTROL_FLOW_TYPES,
    cst.AnnAssign,
    cst.Del,
    cst.Pass,
    cst.Try,
    cst.With,
    cst.FunctionDef,
)
MAX_EDIT_CHARS = 1500
"""The maximum length that one edit rewrites, so that the memory for all edits is linear in the program's size."""
_MAX_ANCESTORS = 20
"""Keeps edits within Python's limit on nested blocks."""
_MAX_MOVED_LINES = 8
_IMMOVABLE_SUBSTRINGS = ("global ", "nonlocal ", "assert ", "assert(", "\f")
_MULTILINE_STRING_MARKERS = ('"""', "'''", "\\\n")


def get_movable_statement(site: Site) -> Site | None:
    """Return the statement of an indented block that consists of `site` alone.

    Return None if there is none, or if inserting or moving lines there is unsafe.
    """
    statement = site.parent if site.is_child_of(cst.SimpleStatementLine) else site
    if statement is None or not statement.is_child_of(cst.IndentedBlock) or statement.scope.is_class:
        return None
    if statement is not site and len(statement.children) > 1:
        return None
    ancestor, depth = statement.parent, 0
    while ancestor:
        if depth == _MAX_ANCESTORS or type(ancestor.node) is cst.TryStar:
            return None
        ancestor, depth = ancestor.parent, depth + 1
    return None if get_indentation(statement).strip(" \t") else statement


def get_body_statements(clause: Site) -> list[Site]:
    """Return the statements in the indented body of `clause`, a compound statement or an `else`."""
    body = clause["body"]
    return body.children if type(body.node) is cst.IndentedBlock else []


def unwrap_statement(statement: Site) -> Site:
    """Return the last simple statement on the line `statement`, or `statement` itself if it is compound."""
    return statement.children[-1] if type(statement.node) is cst.SimpleStatementLine else statement


def is_jump(statement: Site) -> bool:
    return type(unwrap_statement(statement).node) in JUMP_TYPES


def is_docstring(statement: Site) -> bool:
    node = unwrap_statement(statement).node
    return type(node) is cst.Expr and type(node.value) in (cst.SimpleString, cst.ConcatenatedString)


def get_sibling(statement: Site, distance: int) -> Site | None:
    """Return the statement `distance` positions after `statement` in its block (before it, if negative), or None."""
    siblings = statement.parent.children if statement.parent else []
    index = bisect_left(siblings, statement.start, key=SITE_START) + distance
    return siblings[index] if 0 <= index < len(siblings) else None


def get_parent_clause(statement: Site) -> Site:
    """Return the loop, branch or definition whose body contains `statement`."""
    return next(islice(statement.iter_ancestors(), 1, None))


def iter_enclosing_statements(site: Site) -> Iterator[Site]:
    """Yield the statements that enclose `site` within its function, innermost first."""
    owner = site.scope.function.owner
    ancestors_in_function = takewhile(lambda ancestor: ancestor is not owner, site.iter_ancestors())
    return (ancestor for ancestor in ancestors_in_function if ancestor.is_child_of(cst.IndentedBlock))


def get_returning_function(site: Site) -> Site | None:
    """Return the function that contains `site`, or None if there is none or it is async and may not return a value."""
    owner = site.scope.owner
    return owner if owner and type(owner.node) is cst.FunctionDef and not owner.node.asynchronous else None


def is_in_try_star(site: Site) -> bool:
    """Return whether `site` is inside a `try` with `except*`, whose handlers cannot contain jump statements."""
    return any(type(ancestor.node) is cst.TryStar for ancestor in site.iter_ancestors())


def get_indentation(statement: Site) -> str:
    return statement.code[statement.code.rfind("\n", 0, statement.start) + 1 : statement.start]


def get_indent_unit(statement: Site) -> str:
    """Return the indentation that the block of `statement` adds to that of its parent clause."""
    return get_indentation(statement).removeprefix(get_indentation(get_parent_clause(statement)))


def get_line_span(statement: Site) -> tuple[int, int]:
    """Return the offsets of the full lines of `statement`, excluding the final line break."""
    code = statement.code
    end = code.find("\n", statement.end - 1)
    return code.rfind("\n", 0, statement.start) + 1, end if end >= 0 else len(code)


def reindent_statement(statement: Site, new_indent: str) -> str | None:
    """Return the lines of `statement` at `new_indent`, or None if it is too long or a string literal might change."""
    start, end = get_line_span(statement)
    if end - start > MAX_EDIT_CHARS:
        return None
    old_indent, lines = get_indentation(statement), statement.code[start:end].split("\n")
    if len(lines) > 1 and any(marker in statement.text for marker in _MULTILINE_STRING_MARKERS):
        return None
    if len(lines) > _MAX_MOVED_LINES or not all(line.startswith(old_indent) for line in lines if line.strip()):
        return None
    return "\n".join(new_indent + line[len(old_indent) :] if line.strip() else line for line in lines)


def insert_lines(text: str, anchor: Site, plausibility: float, *, after: bool = False) -> Replacement:
    """Return a replacement that inserts `text` before or `after` the statement `anchor`, at its indentation."""
    indent = get_indentation(anchor)
    lines = indent + text.replace("\n", "\n" + indent)
    start, end = get_line_span(anchor)
    if after and end == len(anchor.code):
        return Replacement("\n" + lines, plausibility, at=(end, end))
    offset = end + 1 if after else start
    return Replacement(lines + "\n", plausibility, at=(offset, offset))


def is_rewritable(code: str, start: int, end: int) -> bool:
    """Return whether `code[start:end]` is short enough for one edit and has no `global`, `nonlocal` or `assert`."""
    if end - start > MAX_EDIT_CHARS:
        return False
    return all(code.find(substring, start, end) < 0 for substring in _IMMOVABLE_SUBSTRINGS)


def relocate_statement(
    statement: Site, anchor: Site, plausibility: float, *, after: bool = False
) -> Iterator[Replacement]:
    """Yield a replacement that moves `statement` before or `after` the statement `anchor`, if that is safe.

    No block is left empty: if `statement` is the whole body of an `else`, the `else` is removed too.
    """
    code, (start, end) = statement.code, get_line_span(statement)
    if not get_sibling(statement, 1) and not get_sibling(statement, -1):
        clause = get_parent_clause(statement)
        if type(clause.node) is not cst.Else or clause.start < anchor.start < clause.end:
            return
        start = get_line_span(clause)[0]
    offset = get_line_span(anchor)[1 if after else 0]
    edit_start, edit_end = min(start, offset), max(end, offset)
    if not is_rewritable(code, edit_start, edit_end):
        return
    lines = reindent_statement(statement, get_indentation(anchor))
    if lines is None or (not anchor.loop_depth and ("break" in lines or "continue" in lines)):
        return
    if offset <= start:
        skipped_text = code[offset : start - 1]
        text = f"\n{lines}{skipped_text}" if after else f"{lines}\n{skipped_text}" if offset < start else lines
    else:
        skipped_text = code[end + 1 : offset]
        text = f"{skipped_text}{lines}\n" if not after else f"{skipped_text}\n{lines}" if offset > end else lines
    yield Replacement(text, plausibility, at=(edit_start, edit_end))


def swap_lines(first: Site, second: Site, plausibility: float) -> Iterator[Replacement]:
    """Yield a replacement that swaps the lines of `first` and `second`, which must have equal indentation."""
    code, (start, first_end), (second_start, end) = first.code, get_line_span(first), get_line_span(second)
    if is_rewritable(code, start, end):
        text = code[second_start:end] + code[first_end:second_start] + code[start:first_end]
        yield Replacement(text, plausibility, at=(start, end))
