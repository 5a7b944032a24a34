"""Syntax highlighting and side-by-side diffs, as lines of styled spans."""

import re
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

from pygments.filters import TokenMergeFilter
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, String, is_token_subtype

from bugforge_env.analysis.diffs import align_sequences, group_hunks
from bugforge_env.source import normalize_source

_CSS_CLASS_BY_TOKEN_TYPE = {
    Comment: "comment",
    String: "string",
    Number: "number",
    Keyword: "keyword",
    Operator.Word: "keyword",
    Name.Function: "defined",
    Name.Class: "defined",
}
_LEXER = PythonLexer(stripnl=False, filters=[TokenMergeFilter()])  # the filter makes `<=` one token
MAX_HIGHLIGHTED_CHARS = 60_000
_MAX_COMPARED_SPANS = 400
_MAX_FULL_DIFF_LINES, _CONTEXT_LINES = 30, 3


class StyledSpan(NamedTuple):
    text: str
    css_class: str = ""
    is_changed: bool = False


class HighlightedLine(NamedTuple):
    number: int
    spans: list[StyledSpan]
    is_changed: bool = False

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


DiffRow = tuple[HighlightedLine | None, HighlightedLine | None]
"""The old line and the new line. One is None if the line was added or deleted."""


def highlight_lines(code: str) -> list[HighlightedLine]:
    """Split `code` into highlighted lines. Code longer than `MAX_HIGHLIGHTED_CHARS` is left unstyled."""
    code = normalize_source(code).removesuffix("\n")
    if len(code) > MAX_HIGHLIGHTED_CHARS:
        return [HighlightedLine(number, [StyledSpan(text)]) for number, text in enumerate(code.split("\n"), 1)]
    lines = [HighlightedLine(1, [])]
    for token_type, text in _LEXER.get_tokens(code + "\n"):
        css_class = next(
            (name for base_type, name in _CSS_CLASS_BY_TOKEN_TYPE.items() if is_token_subtype(token_type, base_type)),
            "",
        )
        for part in filter(None, re.split("(\n)", text)):
            if part == "\n":
                lines.append(HighlightedLine(len(lines) + 1, []))
            else:
                lines[-1].spans.append(StyledSpan(part, css_class))
    return lines[:-1]


def build_diff_hunks(old_code: str, new_code: str) -> list[list[DiffRow]]:
    """Return the rows of a side-by-side diff, by hunk. A file of up to `_MAX_FULL_DIFF_LINES` is shown in full."""
    old_lines, new_lines = highlight_lines(old_code), highlight_lines(new_code)
    context_line_count = _MAX_FULL_DIFF_LINES if len(old_lines) <= _MAX_FULL_DIFF_LINES else _CONTEXT_LINES
    hunks = []
    for ranges in group_hunks([line.text for line in old_lines], [line.text for line in new_lines], context_line_count):
        rows: list[DiffRow] = []
        for diff_range in ranges:
            pairs = zip_longest(old_lines[diff_range.old_slice], new_lines[diff_range.new_slice])
            rows += (_build_changed_row(*pair) for pair in pairs) if diff_range.is_changed else pairs
        hunks.append(rows)
    return hunks


def _build_changed_row(old: HighlightedLine | None, new: HighlightedLine | None) -> DiffRow:
    if not (old and new) or len(old.spans) + len(new.spans) > _MAX_COMPARED_SPANS:
        return old and old._replace(is_changed=True), new and new._replace(is_changed=True)
    ranges = align_sequences(old.spans, new.spans)
    return (
        _mark_spans(old, ((diff_range.old_slice, diff_range.is_changed) for diff_range in ranges)),
        _mark_spans(new, ((diff_range.new_slice, diff_range.is_changed) for diff_range in ranges)),
    )


def _mark_spans(line: HighlightedLine, segments: Iterable[tuple[slice, bool]]) -> HighlightedLine:
    """Return `line` marked as changed. `segments` partitions its spans into `(slice, is_changed)` pairs."""
    spans = [span._replace(is_changed=is_changed) for segment, is_changed in segments for span in line.spans[segment]]
    return HighlightedLine(line.number, spans, is_changed=True)
