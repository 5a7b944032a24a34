"""Converts a script's standard input to and from arguments, so that mutation keeps counts consistent with the data."""

import re
from collections.abc import Sequence
from typing import Any

from bugforge_env.analysis.input_mutation import Argument

_MAX_FIELDS = 5
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")


class StdinFormat:
    """The layout of a script's input: a header, and the remaining lines as one argument.

    The header is every line if all examples have the same line count, and otherwise the first line.
    """

    def __init__(self, examples: Sequence[str]) -> None:
        inputs = list(map(_parse_lines, examples))
        has_fixed_line_count = len(set(map(len, inputs))) == 1
        self._header_widths: list[int | None] = []
        """For each header line, its word count if each word is an argument, or None if the line is one list."""
        for lines in zip(*inputs, strict=False):
            widths = set(map(len, lines))
            self._header_widths.append(len(lines[0]) if len(widths) == 1 and len(lines[0]) <= _MAX_FIELDS else None)
            if not has_fixed_line_count:
                break

    def parse_arguments(self, text: str) -> list[Argument]:
        lines, arguments = _parse_lines(text), []
        for line_index, (width, words) in enumerate(zip(self._header_widths, lines, strict=False)):
            if width:
                arguments += [Argument((f"line {line_index}", index), word) for index, word in enumerate(words)]
            else:
                arguments.append(Argument((f"line {line_index}", "words"), words))
        return [*arguments, Argument(("stdin", "other lines"), lines[len(self._header_widths) :])]

    def format_values(self, values: Sequence[Any]) -> str:
        """Return the text, with a final line break, that `parse_arguments` parses to `values`."""
        remaining = iter(values)
        header = [
            [next(remaining) for _ in range(width)] if width else next(remaining) for width in self._header_widths
        ]
        return "".join(" ".join(map(str, words)) + "\n" for words in (*header, *next(remaining)))


def _parse_lines(text: str) -> list[list[int | str]]:
    lines = text.removesuffix("\n").split("\n")
    return [[int(word) if _INTEGER.fullmatch(word) else word for word in line.split(" ")] for line in lines]
