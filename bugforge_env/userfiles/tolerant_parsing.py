"""Parses a file with syntax errors statement by statement, well enough to tell its tests from its code."""

import ast
import inspect
import keyword
import re
from bisect import bisect_right
from itertools import pairwise
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.errors import InvalidSourceError, InvalidTestsError
from bugforge_env.userfiles.statement_queries import Definition

_MAX_END_CANDIDATES = 20
_MAX_INVALID_STATEMENTS = 100
_STATEMENT_START_PATTERN = re.compile(r"(?!(?:else|elif|except|finally)\b)[^\s#)\]}]")
_CLOSING_DELIMITER_PATTERN = re.compile(r"\"\"\"|'''|^[)\]}]")
_INCOMPLETE_INPUT_PHRASES = ("was never closed", "unterminated triple-quoted", "unexpected EOF")
_DEFINITION_PATTERN = re.compile(
    r"^(?:async +)?(?!if\b|for\b|while\b|with\b|print\b|return\b)\w+ +([^\W\d]\w*) *[(:\n]", re.MULTILINE
)
_ASSIGNMENT_PATTERN = re.compile(r"([^\W\d]\w*) *=(?!=)")
_TEST_PATTERN = re.compile(
    r"^(?:assert\b|(?:async +)?def test_\w*\(\)|(?:(?:async +)?def (?:test|check\(candidate)|class (?:Test|.*TestCase)"
    r"|if __name__|for |with )(?s:.{0,5000})(?:\bassert|\.raises\())",
    re.MULTILINE,
)
_TRIPLE_QUOTED_STRING_PATTERN = re.compile(r"(\"\"\"|''')(.*?)\1", re.DOTALL)


class TolerantParse(NamedTuple):
    tree: ast.Module
    """Each invalid statement is replaced with a placeholder on the same line that binds and reads the same names."""
    errors_by_line: dict[int, SyntaxError]
    """The key is the first line number of the invalid statement."""


def parse_tolerantly(code: str) -> TolerantParse:
    """Parse `code`, replacing each top-level statement that has a syntax error with a placeholder.

    Raises:
        InvalidTestsError: If a test has a syntax error.
        InvalidSourceError: If `code` contains tests, but too many syntax errors to separate them.
    """
    if isinstance(tree_or_error := _parse_or_get_error(code), ast.Module):
        return TolerantParse(tree_or_error, {})
    first_error, lines = tree_or_error, source.split_lines(code)
    boundaries = [index for index, line in enumerate(lines) if index and _STATEMENT_START_PATTERN.match(line)]
    boundaries.append(len(lines))
    # A long string or table can have many lines that resemble statement starts, so these boundaries are tried too.
    closing_boundaries = [
        stop
        for start, stop in pairwise([0, *boundaries])
        if any(map(_CLOSING_DELIMITER_PATTERN.search, lines[start:stop]))
    ]
    errors_by_line: dict[int, SyntaxError] = {}
    start = 0
    while start < len(lines) and len(errors_by_line) < _MAX_INVALID_STATEMENTS:
        stop_candidates = {*_get_next_boundaries(boundaries, start), *_get_next_boundaries(closing_boundaries, start)}
        stop, error = _find_statement_end(lines, start, sorted(stop_candidates))
        if error:
            error.lineno = start + (error.lineno or 1)
            errors_by_line[start + 1], text = error, "".join(lines[start:stop])
            if _TEST_PATTERN.search(text):
                raise make_test_syntax_error(error)
            lines[start:stop] = [_make_placeholder(text, start)] + ["\n"] * (stop - start - 1)
        start = stop
    if isinstance(tree := _parse_or_get_error("".join(lines)), ast.Module):
        return TolerantParse(tree, errors_by_line)
    if _TEST_PATTERN.search(code):
        cause = f"{first_error.msg} (line {first_error.lineno})"
        raise InvalidSourceError("code", f"too many syntax errors to separate the tests: {cause}")
    return TolerantParse(ast.Module([], []), {1: first_error})


def make_test_syntax_error(error: SyntaxError) -> InvalidTestsError:
    return InvalidTestsError(f"the tests in the file do not parse: {error.msg} (line {error.lineno})")


def _get_next_boundaries(boundaries: list[int], line_index: int) -> list[int]:
    start = bisect_right(boundaries, line_index)
    return boundaries[start : start + _MAX_END_CANDIDATES]


def _parse_or_get_error(text: str) -> ast.Module | SyntaxError:
    try:
        tree = source.parse_source(text, "code")
    except SyntaxError as error:
        return error
    # The parser accepts a top-level `return`, which is the usual result of lost indentation.
    pending_nodes: list[ast.AST] = list(tree.body)
    while pending_nodes:
        if isinstance(node := pending_nodes.pop(), ast.Return):
            return SyntaxError("'return' outside function", ("code", node.lineno, 0, ""))
        if not isinstance(node, Definition | ast.expr):
            pending_nodes += ast.iter_child_nodes(node)
    return tree


def _find_statement_end(lines: list[str], start: int, stop_candidates: list[int]) -> tuple[int, SyntaxError | None]:
    """Return the first of `stop_candidates` for which `lines[start:stop]` parses, and None.

    If there is none, return the earliest possible stop index and its syntax error.
    """
    first_failure: tuple[int, SyntaxError] | None = None
    for previous_stop, stop in pairwise([start, *stop_candidates]):
        if lines[previous_stop].startswith("@") and stop < stop_candidates[-1]:
            continue
        if isinstance(error := _parse_or_get_error("".join(lines[start:stop])), ast.Module):
            return stop, None
        first_failure = first_failure or (stop, error)
        if not any(phrase in error.msg for phrase in _INCOMPLETE_INPUT_PHRASES):
            break
    assert first_failure
    return first_failure


def _make_placeholder(text: str, line_index: int) -> str:
    """Return a valid one-line statement with the name, docstrings and read names of the invalid statement `text`."""
    words = re.findall(r"(?<![\w.])\w+", re.sub(r"#.*", "", _TRIPLE_QUOTED_STRING_PATTERN.sub("", text)))
    name_list = f"[{', '.join(dict.fromkeys(word for word in words if _is_name(word)))}]"
    if (assignment := _ASSIGNMENT_PATTERN.match(text)) and _is_name(assignment[1]):
        return f"{assignment[1]} = {name_list}\n"
    definition = _DEFINITION_PATTERN.search(text)
    name = definition[1] if definition and _is_name(definition[1]) else f"line_{line_index}"
    docstring = "\n\n".join(inspect.cleandoc(match[2]) for match in _TRIPLE_QUOTED_STRING_PATTERN.finditer(text))
    return f"def {name}(_): {docstring!r}; return _({name_list})\n"


def _is_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)
