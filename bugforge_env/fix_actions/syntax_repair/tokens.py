"""Error-tolerant tokenization of single lines, and text edits on lines and tokens."""

import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

CLOSER_BY_OPENER = {"(": ")", "[": "]", "{": "}"}
OPENER_BY_CLOSER = {closer: opener for opener, closer in CLOSER_BY_OPENER.items()}
OPENERS = frozenset(CLOSER_BY_OPENER)
CLOSERS = frozenset(OPENER_BY_CLOSER)
HEADER_KEYWORDS = frozenset({"if", "elif", "else", "for", "while", "def", "class", "try", "except", "finally", "with"})
KEYWORDS = frozenset(keyword.kwlist) - {"True", "False", "None"}

_TOKEN_PATTERN = re.compile(
    r"""\#.*|[rbfRBF]{0,2}(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\d+\.\d+|\w+"""
    r"|[=!]==|&&|\|\||\+\+|--|->|<>|=[<>]|/\*|\*/|(?:\*\*|//|<<|>>|[-+*/%&|^<>=!:])=?|\S"
)
_MAX_TOKENIZED_CHARS = 400


class TextEdit(NamedTuple):
    """A replacement of `code[start:end]` with `text`. The search compiles the result, so it may be speculative."""

    start: int
    end: int
    text: str
    plausibility: float = 1.0


class Token(NamedTuple):
    """A token, with its offsets in the program."""

    text: str
    start: int
    end: int

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier() and self.text not in KEYWORDS

    @property
    def is_string(self) -> bool:
        return len(self.text) > 1 and self.text[-1] in "'\""

    @property
    def is_value_start(self) -> bool:
        return self.text in OPENERS or self._is_atom

    @property
    def is_value_end(self) -> bool:
        return self.text in CLOSERS or self._is_atom

    @property
    def _is_atom(self) -> bool:
        text = self.text
        return (text.isidentifier() and text not in KEYWORDS) or text[0].isdigit() or self.is_string

    def replace_with(self, text: str, plausibility: float = 1.0) -> TextEdit:
        return TextEdit(self.start, self.end, text, plausibility)

    def insert_after(self, text: str, plausibility: float = 1.0) -> TextEdit:
        return TextEdit(self.end, self.end, text, plausibility)

    def insert_before(self, text: str, plausibility: float = 1.0) -> TextEdit:
        return TextEdit(self.start, self.start, text, plausibility)


@dataclass(frozen=True)
class SourceLine:
    """A line without its line ending, with its one-based `number` and its `start` offset in the program."""

    number: int
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def indent(self) -> str:
        return self.text[: len(self.text) - len(self.text.lstrip(" \t"))]

    @property
    def is_code(self) -> bool:
        return self.text.lstrip()[:1] not in ("", "#")

    @cached_property
    def tokens(self) -> list[Token]:
        """The tokens, excluding the comment. An unmatched quote is a token by itself."""
        return [
            Token(match[0], self.start + match.start(), self.start + match.end())
            for match in _TOKEN_PATTERN.finditer(self.text[:_MAX_TOKENIZED_CHARS])
            if match[0][0] != "#"
        ]

    @property
    def first_token_text(self) -> str:
        return self.tokens[0].text if self.tokens else ""

    @property
    def last_token_text(self) -> str:
        return self.tokens[-1].text if self.tokens else ""

    def iter_with_previous(self) -> Iterator[tuple[Token | None, Token]]:
        """Yield `(previous, token)` for each token. `previous` is None for the first one."""
        return zip([None, *self.tokens], self.tokens, strict=False)

    def iter_with_next(self) -> Iterator[tuple[Token, Token | None]]:
        """Yield `(token, next_token)` for each token. `next_token` is None for the last one."""
        return zip(self.tokens, [*self.tokens[1:], None], strict=False)

    def iter_bracket_depths(self) -> Iterator[tuple[Token, int]]:
        """Yield each token with the number of this line's brackets that are open before it."""
        depth = 0
        for token in self.tokens:
            yield token, depth
            depth += (token.text in OPENERS) - (token.text in CLOSERS)

    def replace_code(self, text: str, plausibility: float = 1.0) -> TextEdit:
        """Return an edit that replaces the tokens with `text`, keeping the indentation and the comment."""
        return TextEdit(self.tokens[0].start, self.tokens[-1].end, text, plausibility)

    def delete_line(self, plausibility: float = 1.0) -> TextEdit:
        return TextEdit(self.start, self.end + 1, "", plausibility)
