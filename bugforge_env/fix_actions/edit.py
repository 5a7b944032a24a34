"""The `Edit` and `Proposal` types, and one-line descriptions of edits."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from bugforge_env.analysis.diffs import align_sequences
from bugforge_env.fix_actions.site import Site

_MAX_QUOTED_CHARS = 60
_MAX_DESCRIBED_CHANGES = 4


class Edit(NamedTuple):
    """The replacement of one span of a program. Its fields are plain values, so it is hashable and picklable."""

    operator: str
    node: str
    """The LibCST class name of the site."""
    line: int
    start: int
    end: int
    old: str
    new: str

    def apply(self, code: str) -> str:
        """Return `code` with this edit applied. `code` must be the program that the edit was proposed for."""
        return code[: self.start] + self.new + code[self.end :]

    def describe(self) -> str:
        """Return a one-line description. For a multi-line edit, list only the lines that change."""
        if "\n" not in self.old + self.new:
            return _describe_change(self.line, self.old, self.new)
        changes = list(_describe_changed_lines(self.line, self.old, self.new))
        if not changes:
            return _describe_change(self.line, self.old, self.new)
        description = "; ".join(changes[:_MAX_DESCRIBED_CHANGES])
        omitted_count = len(changes) - _MAX_DESCRIBED_CHANGES
        return f"{description}; and {omitted_count} more" if omitted_count > 0 else description


class Proposal(NamedTuple):
    """An edit, with the site that it was generated for and its weight."""

    edit: Edit
    site: Site
    weight: float
    """The likelihood of the edit before any test has run, from 0 to 1: prior times plausibility."""


def _describe_changed_lines(first_line: int, old: str, new: str) -> Iterator[str]:
    """Yield a description of each changed range of lines. `first_line` is the line number at which `old` starts.

    Yield nothing if `old` or `new` has at most one line of text, unless they differ only in whitespace.
    """
    if old.split() != new.split() and ("\n" not in old.strip() or "\n" not in new.strip()):
        return
    old_lines, new_lines = old.split("\n"), new.split("\n")
    old_stripped, new_stripped = [line.strip() for line in old_lines], [line.strip() for line in new_lines]
    for diff_range in align_sequences(old_stripped, new_stripped, autojunk=True):
        before, after = old_lines[diff_range.old_slice], new_lines[diff_range.new_slice]
        line_number = first_line + diff_range.old_start
        if not diff_range.is_changed:
            yield from _describe_indentation_changes(line_number, before, after)
        elif len(before) == len(after):
            yield from map(_describe_change, range(line_number, line_number + len(before)), before, after, strict=True)
        elif "".join(before + after).strip():
            yield _describe_change(line_number, "\n".join(before), "\n".join(after))


def _describe_indentation_changes(first_line: int, old_lines: list[str], new_lines: list[str]) -> Iterator[str]:
    line_pairs = enumerate(zip(old_lines, new_lines, strict=True), first_line)
    line_states = [(number, old != new) for number, (old, new) in line_pairs if old.strip()]
    for is_reindented, group in groupby(line_states, key=lambda state: state[1]):
        if is_reindented:
            first_number, *other_numbers = (number for number, _ in group)
            location = f"lines {first_number} to {other_numbers[-1]}" if other_numbers else f"line {first_number}"
            yield f"{location}: the indentation was changed"


def _describe_change(line_number: int, old: str, new: str) -> str:
    if not new.strip():
        return f"line {line_number}: {_quote_code(old)} was removed"
    if not old.strip():
        return f"line {line_number}: {_quote_code(new)} was added"
    return f"line {line_number}: {_quote_code(old)} became {_quote_code(new)}"


def _quote_code(text: str) -> str:
    single_line = " ".join(map(str.strip, text.strip().split("\n")))
    if len(single_line) > _MAX_QUOTED_CHARS:
        return f"`{single_line[: _MAX_QUOTED_CHARS - 3]}...`"
    return f"`{single_line}`"
