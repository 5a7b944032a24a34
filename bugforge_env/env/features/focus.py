"""Restricts the edits of a long file to the functions that a failing test executes."""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache

from bugforge_env import source
from bugforge_env.analysis.functions import FunctionNode, get_first_line
from bugforge_env.fix_actions import BODY_PLACEHOLDER, Proposal
from bugforge_env.harness import TestReport

MIN_BLANKED_FILE_CHARS = 3_000


def blank_unreached_functions(code: str, report: TestReport) -> str:
    """Return `code` with a placeholder for the body of each function that no failing test of `report` entered.

    An edit of such a body cannot fix a test. All offsets are preserved, so edits of the result also apply to `code`.
    Code shorter than `MIN_BLANKED_FILE_CHARS` is returned unchanged.
    """
    if len(code) < MIN_BLANKED_FILE_CHARS:
        return code
    failing_lines = (outcome.lines for outcome in report.outcomes if outcome.status != "passed")
    return _blank_functions(code, report.load_lines.union(*failing_lines))


@lru_cache(maxsize=2)  # the cost of a node is estimated just before it is expanded
def _blank_functions(code: str, executed_lines: frozenset[int]) -> str:
    try:
        tree = source.parse_source(code, "code")
    except SyntaxError:
        return code
    lines = source.split_lines(code)
    for function in _walk_functions(tree):
        first_statement = function.body[0]
        first_line = get_first_line(first_statement)
        body_lines = range(first_line, (function.end_lineno or first_line) + 1)
        indentation = lines[first_line - 1][: first_statement.col_offset]
        if executed_lines and executed_lines.isdisjoint(body_lines) and indentation.isspace():
            for line_number in body_lines:
                text = lines[line_number - 1].removesuffix("\n")
                placeholder = indentation + BODY_PLACEHOLDER if line_number == first_line else ""
                lines[line_number - 1] = placeholder.ljust(len(text)) + lines[line_number - 1][len(text) :]
    return "".join(lines)


def remove_blank_proposals(code: str, proposals: list[Proposal]) -> list[Proposal]:
    """Return the `proposals` for blanked `code` that neither copy a placeholder nor edit a blanked body."""
    if BODY_PLACEHOLDER not in code:
        return proposals
    # Start and end offsets alternate, so an odd insertion index lies inside a blanked body.
    bounds = [bound for blank in re.finditer(rf"\n[ \t]*{BODY_PLACEHOLDER}\s*", code) for bound in blank.span()]
    return [
        proposal
        for proposal in proposals
        if BODY_PLACEHOLDER not in proposal.edit.old + proposal.edit.new
        and not bisect_right(bounds, proposal.edit.start) % 2
    ]


def _walk_functions(parent: ast.Module | ast.ClassDef) -> Iterator[FunctionNode]:
    for node in parent.body:
        if isinstance(node, ast.ClassDef):
            yield from _walk_functions(node)
        elif isinstance(node, FunctionNode):
            yield node
