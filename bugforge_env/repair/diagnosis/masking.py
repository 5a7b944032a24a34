"""Masks the top-level statements that interact with the user, so that the rest of a file can be loaded and repaired."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bugforge_env import source
from bugforge_env.fix_actions import Edit
from bugforge_env.task import Program
from bugforge_env.userfiles.data_flow import get_line_range

_INPUT_THEN_IMPORT = re.compile(r"(?s)\A(?>.*?\b(?:input|stdin|argv)\b).*?\bimport(?:_module)?\b")
_TOP_LEVEL_EXECUTION = re.compile(r"\b(?:__script__|run_script|runpy|subprocess|reload)\b|\bexec\(")


@dataclass(frozen=True, slots=True)
class MaskedProgram:
    """A program, and the numbers of the `lines` that are commented out while it is repaired."""

    original: Program
    lines: frozenset[int] = frozenset()

    @property
    def program(self) -> Program:
        """`original` with each masked line replaced by a comment of equal length, so that edit offsets fit both."""
        if not self.lines:
            return self.original
        lines = enumerate(self.original.code.split("\n"), 1)
        return self.original.with_code(
            "\n".join("#" * len(text) if line_number in self.lines else text for line_number, text in lines)
        )

    def is_preserved_by(self, edits: Sequence[Edit]) -> bool:
        """Return whether `edits` leave each masked statement intact."""
        spans, offset = list[tuple[int, int]](), 0
        for line_number, text in enumerate(source.split_lines(self.original.code) if self.lines else (), 1):
            if line_number in self.lines:
                start = spans.pop()[0] if line_number - 1 in self.lines else offset
                spans.append((start, offset + len(text)))
            offset += len(text)
        for edit in edits:
            if any(edit.start < end and start < edit.end for start, end in spans):
                return False
            length_change = len(edit.new) - len(edit.old)
            spans = [
                (start + length_change, end + length_change) if start >= edit.end else (start, end)
                for start, end in spans
            ]
        return True


def is_top_level_tested(tests: str) -> bool:
    """Return whether `tests` run the code as a script, so that its top level is under test."""
    return _TOP_LEVEL_EXECUTION.search(tests) is not None


def is_input_supplied_to_import(tests: str) -> bool:
    """Return whether `tests` import a module after they replace `input`, `sys.stdin` or `sys.argv`."""
    return _INPUT_THEN_IMPORT.search(tests) is not None


def mask_statements(program: Program, tree: ast.Module, statements: set[ast.stmt]) -> MaskedProgram:
    """Mask those of `statements` that share no line with another statement of `tree`."""
    kept_lines = {line for node in tree.body if node not in statements for line in get_line_range(node)}
    spans = [span for span in map(get_line_range, statements) if kept_lines.isdisjoint(span)]
    return MaskedProgram(program, frozenset(line for span in spans for line in span))
