"""The first syntax error of a program, and the lines around it."""

import builtins
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, islice

from bugforge_env.fix_actions.syntax_repair.tokens import OPENERS, SourceLine, TextEdit, Token

_NAME_PATTERN = re.compile(r"[^\W\d]\w*")
_GENERIC_ALIAS_PATTERN = re.compile(r"(?m)^(?P<indent>[ \t]*)(?P<statement>type \w+\[.*(?:\n(?P=indent)[ \t)\]].*)*)")
_MAX_SCANNED_LINES = 400
"""The number of lines above or below a line that an operator may inspect."""


class Fault:
    """A program that does not compile, with its first syntax error: the input of a text operator.

    Lines and tokens are computed lazily, because the search only compares the positions of most faults.
    """

    def __init__(self, code: str, error: SyntaxError) -> None:
        self.code, self.message = code, error.msg
        self.line_number = max(1, min(error.lineno or 1, code.count("\n") + 1))
        self.column = max(0, (error.offset or 1) - 1)
        self.is_indentation_error = isinstance(error, IndentationError)
        self.is_compiler_error = error.text is None and not self.is_indentation_error
        """Whether the code parses and only the compiler rejects it, as for a `return` outside a function."""
        self._lines_by_number: dict[int, SourceLine] = {}

    @cached_property
    def _line_texts(self) -> list[str]:
        return self.code.split("\n")

    @cached_property
    def _line_offsets(self) -> list[int]:
        """The number of characters before each line, without line endings."""
        return [0, *accumulate(map(len, self._line_texts))]

    def get_line(self, line_number: int) -> SourceLine:
        """Return the line with the one-based `line_number`. Every call returns the same object."""
        if line_number not in self._lines_by_number:
            start, text = self._line_offsets[line_number - 1] + line_number - 1, self._line_texts[line_number - 1]
            self._lines_by_number[line_number] = SourceLine(line_number, start, text)
        return self._lines_by_number[line_number]

    @cached_property
    def line(self) -> SourceLine:
        """The line on which Python reports the error."""
        return self.get_line(self.line_number)

    @cached_property
    def offset(self) -> int:
        """The offset in `code` at which Python reports the error."""
        return min(self.line.start + self.column, self.line.end)

    def iter_lines_above(self, line: SourceLine) -> Iterator[SourceLine]:
        """Yield the lines before `line` that are not blank or comments, nearest first."""
        return self._iter_code_lines(range(line.number - 1, max(0, line.number - _MAX_SCANNED_LINES), -1))

    def iter_lines_below(self, line: SourceLine) -> Iterator[SourceLine]:
        """Yield the lines after `line` that are not blank or comments, nearest first."""
        stop = min(len(self._line_texts) + 1, line.number + _MAX_SCANNED_LINES)
        return self._iter_code_lines(range(line.number + 1, stop))

    def _iter_code_lines(self, line_numbers: range) -> Iterator[SourceLine]:
        return (line for line in map(self.get_line, line_numbers) if line.is_code)

    def get_nearby_lines(self, max_distance: int) -> list[SourceLine]:
        """Return all lines within `max_distance` lines of the error, including comments, nearest first."""
        first_line = max(1, self.line_number - max_distance)
        last_line = min(len(self._line_texts), self.line_number + max_distance)
        line_numbers = sorted(range(first_line, last_line + 1), key=lambda number: abs(number - self.line_number))
        return [self.get_line(number) for number in line_numbers]

    @cached_property
    def suspicious_lines(self) -> list[tuple[SourceLine, float]]:
        """The lines that may cause the error, each with a weight. Python often reports an error one line late."""
        weighted_lines = [(self.line, 0.1 if self.is_indentation_error else 1.0)] if self.line.tokens else []
        weighted_lines += [(line, 0.15) for line in islice(self.iter_lines_above(self.line), 1) if line.tokens]
        if self.line.last_token_text in (*OPENERS, ",", "\\") or "comma" in self.message:
            weighted_lines += [(line, 0.15) for line in islice(self.iter_lines_below(self.line), 2) if line.tokens]
        return weighted_lines

    def get_proximity(self, token: Token) -> float:
        """Return 1 if `token` is at or next to the error's offset, 0.5 within 8 characters of it, and else 0.25."""
        distance = max(token.start - self.offset, self.offset - token.end)
        return 1.0 if distance <= 1 else 0.5 if distance <= 8 else 0.25

    @cached_property
    def name_counts(self) -> Counter[str]:
        return Counter(_NAME_PATTERN.findall(self.code))

    def is_known_name(self, name: str) -> bool:
        """Return whether `name` is a builtin or occurs more than once in the program."""
        return self.name_counts[name] > 1 or hasattr(builtins, name)

    def delete_token(self, token: Token, plausibility: float = 1.0) -> TextEdit:
        """Return an edit that deletes `token`, and the space after it unless that would join two tokens."""
        has_redundant_space = (
            self.code[token.end : token.end + 1] == " " and self.code[token.start - 1 : token.start] in " \t\n"
        )
        return TextEdit(token.start, token.end + has_redundant_space, "", plausibility)


def find_syntax_fault(code: str) -> Fault | None:
    """Return the first syntax error in `code`, or None if `code` compiles."""
    error = _find_compile_error(code)
    if error and "Maybe you meant '=='" in error.msg:
        # CPython misreports a later parser error at any statement of the form `type Name[T = int] = ...`.
        error = _find_compile_error(_GENERIC_ALIAS_PATTERN.sub(_mask_valid_alias, code)) or error
    return Fault(code, error) if error else None


def _find_compile_error(code: str) -> SyntaxError | None:
    try:
        compile(code, "<bugforge>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error
    except RecursionError, MemoryError:
        return SyntaxError("too deeply nested", ("", 1, 1, ""))
    return None


def _mask_valid_alias(alias: re.Match[str]) -> str:
    """Return `pass` with the same line count as `alias`, or its text unchanged if it does not compile by itself."""
    if _find_compile_error(alias["statement"]):
        return alias[0]
    return alias["indent"] + "pass" + "\n" * alias[0].count("\n")
