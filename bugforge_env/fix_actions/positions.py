"""Compute the source position of each LibCST node.

Like LibCST's `PositionProvider`, this module hooks into the code generator, but at a fraction of the cost. No other
module depends on LibCST's internals.
"""

from itertools import accumulate
from typing import Any, NamedTuple

import libcst as cst

Span = tuple[int, int]

_WHITESPACE_CHARS = " \t\f\n\\"


class Positions(NamedTuple):
    """The token range of each node, keyed by `id(node)`, and the character offsets of each token."""

    inner: dict[int, Span]
    """Token ranges without parentheses and whitespace, only for the nodes that can have them."""
    outer: dict[int, Span]
    starts: list[int]
    ends: list[int]
    comments: list[Span]


class _PositionRecorder:
    """A replacement for LibCST's `CodegenState` that records tokens and the token range of each node."""

    def __init__(self, module: cst.Module) -> None:
        self.default_indent = module.default_indent
        self.default_newline = module.default_newline
        self.tokens: list[str] = []
        self.inner: dict[int, Span] = {}
        self.outer: dict[int, Span] = {}
        self._indents: list[str] = []
        self._open_outer: list[int] = []
        self._open_inner: list[tuple[cst.CSTNode, int, cst.CSTNode | None, cst.CSTNode | None]] = []
        self.add_token = self.tokens.append
        self.increase_indent = self._indents.append
        self.decrease_indent = self._indents.pop

    def add_indent_tokens(self) -> None:
        self.tokens += self._indents

    def pop_trailing_newline(self) -> None:
        if self.tokens:
            self.tokens[-1] = ""

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._open_outer.append(len(self.tokens))

    def after_codegen(self, node: cst.CSTNode) -> None:
        self.outer[id(node)] = (self._open_outer.pop(), len(self.tokens))

    def record_syntactic_position(
        self, node: cst.CSTNode, *, start_node: cst.CSTNode | None = None, end_node: cst.CSTNode | None = None
    ) -> _PositionRecorder:
        self._open_inner.append((node, len(self.tokens), start_node, end_node))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        if error is None:
            node, first_token, start_node, end_node = self._open_inner.pop()
            self.inner[id(node)] = (
                first_token if start_node is None else self._get_token_range(start_node)[0],
                len(self.tokens) if end_node is None else self._get_token_range(end_node)[1],
            )

    def _get_token_range(self, node: cst.CSTNode) -> Span:
        return self.inner.get(id(node)) or self.outer[id(node)]


def compute_positions(module: cst.Module, code: str) -> Positions | None:
    """Return the positions of the nodes of `module` in `code`, or None if `module` does not generate `code`."""
    recorder: Any = _PositionRecorder(module)
    module._codegen(recorder)
    tokens = recorder.tokens
    if "".join(tokens) == code:
        starts = [0, *accumulate(map(len, tokens))]
        ends = starts[1:]
    elif offsets := _align_tokens(tokens, code):
        starts, ends = offsets
    else:
        return None
    comments = (
        [(starts[index], ends[index]) for index, token in enumerate(tokens) if token[:1] == "#"] if "#" in code else []
    )
    return Positions(recorder.inner, recorder.outer, starts, ends, comments)


def _align_tokens(tokens: list[str], code: str) -> tuple[list[int], list[int]] | None:
    """Return the start and end offsets of `tokens` in `code`, or None if a token is missing.

    This is needed because LibCST drops some whitespace, such as a form feed in an indentation.
    """
    starts, ends, cursor = [], [], 0
    for token in tokens:
        text = token if token.strip(_WHITESPACE_CHARS) else ""
        while not code.startswith(text, cursor):
            if code.startswith("#", cursor):
                cursor = code.find("\n", cursor) % (len(code) + 1)
            elif cursor < len(code) and code[cursor] in _WHITESPACE_CHARS:
                cursor += 1
            else:
                return None
        starts.append(cursor)
        cursor += len(text)
        ends.append(cursor)
    return [*starts, cursor], ends
