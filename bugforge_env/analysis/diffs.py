"""Line diffs: changed ranges, hunks, unified diffs, and restoring a file's line endings after an edit."""

import difflib
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import compress, count, pairwise
from operator import ne
from typing import NamedTuple

from bugforge_env.source import normalize_source, split_lines

MAX_EXACT_DIFF_LINES = 2_000
"""Above this many lines, a diff without difflib's `autojunk` heuristic is too slow."""

_BOM = "\ufeff"


class DiffRange(NamedTuple):
    """A range of the old sequence and its counterpart in the new one. Indices are zero-based and half-open."""

    old_start: int
    old_stop: int
    new_start: int
    new_stop: int
    is_changed: bool = True

    @property
    def old_slice(self) -> slice:
        return slice(self.old_start, self.old_stop)

    @property
    def new_slice(self) -> slice:
        return slice(self.new_start, self.new_stop)

    @property
    def old_length(self) -> int:
        return self.old_stop - self.old_start

    @property
    def new_length(self) -> int:
        return self.new_stop - self.new_start


def find_changed_span(old: Sequence[Hashable], new: Sequence[Hashable]) -> DiffRange:
    """Return the range between the common prefix and the common suffix of `old` and `new`, in linear time.

    If the sequences are equal, the range is empty and lies at their end.
    """
    prefix_length = _count_common_prefix(old, new)
    suffix_length = _count_common_prefix(old[prefix_length:][::-1], new[prefix_length:][::-1])
    old_stop, new_stop = len(old) - suffix_length, len(new) - suffix_length
    return DiffRange(prefix_length, old_stop, prefix_length, new_stop, max(old_stop, new_stop) > prefix_length)


def align_sequences(old: Sequence[Hashable], new: Sequence[Hashable], *, autojunk: bool = False) -> list[DiffRange]:
    """Partition `old` and `new` into changed and unchanged ranges, matching the longest common block first.

    This takes quadratic time or more on repetitive input. Use `diff_lines` for whole files.

    Args:
        old: The lines, tokens or characters before the change.
        new: The same after the change.
        autojunk: Start no match at an item that makes up over 1% of `new`, if `new` has 200 items or more. This is
            faster, but the changed ranges can be larger.
    """
    return _convert_opcodes(difflib.SequenceMatcher(None, old, new, autojunk=autojunk).get_opcodes())


def diff_sequences(old: Sequence[Hashable], new: Sequence[Hashable], *, autojunk: bool = False) -> list[DiffRange]:
    """Return only the changed ranges of `align_sequences(old, new, autojunk=autojunk)`."""
    return [diff_range for diff_range in align_sequences(old, new, autojunk=autojunk) if diff_range.is_changed]


@lru_cache(maxsize=8)
def diff_lines(old: str, new: str) -> tuple[DiffRange, ...]:
    r"""Return the changed ranges of `old.split("\n")` and `new.split("\n")`, in order.

    The common prefix and suffix are trimmed first, so a local edit takes linear time in a file of any size.
    """
    return _diff_trimmed_lines(old.split("\n"), new.split("\n"))


def group_hunks(old_lines: Sequence[str], new_lines: Sequence[str], context_line_count: int) -> list[list[DiffRange]]:
    """Return the hunks of a unified diff: changed ranges with up to `context_line_count` unchanged lines each side."""
    matcher = difflib.SequenceMatcher(None, old_lines, new_lines)
    return [_convert_opcodes(opcodes) for opcodes in matcher.get_grouped_opcodes(context_line_count)]


def unified_diff(old: str, new: str, path: str) -> str:
    """Return a diff from `old` to `new` for the file `path`, in the format that `patch` and `git apply` accept."""
    lines = difflib.unified_diff(split_lines(old), split_lines(new), f"a/{path}", f"b/{path}")
    return "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)


def restore_layout(original: str, edited: str) -> str:
    """Return `edited` with the byte order mark and line endings of `original`.

    Args:
        original: The text as read from the file. Each unchanged line keeps its own line ending.
        edited: The new text, with LF line endings and no byte order mark.
    """
    old_lines, new_lines = split_lines(original.removeprefix(_BOM)), split_lines(edited)
    line_endings = [ending for line in old_lines if (ending := line[len(line.rstrip("\r\n")) :])] or ["\n"]
    restored_lines = [_BOM] if original.startswith(_BOM) else []
    old_index = 0
    for change in _diff_trimmed_lines([normalize_source(line) for line in old_lines], new_lines):
        restored_lines += old_lines[old_index : change.old_start]
        for index, line in enumerate(new_lines[change.new_slice], change.old_start):
            restored_lines.append(line.replace("\n", line_endings[min(index, len(line_endings) - 1)]))
        old_index = change.old_stop
    restored_lines += old_lines[old_index:]
    # A lone CR followed by the LF of an empty line would be read as one CRLF.
    return "".join(
        line + "\n" * (line[-1] == "\r" and next_line == "\n") for line, next_line in pairwise([*restored_lines, ""])
    )


def _count_common_prefix(old: Sequence[Hashable], new: Sequence[Hashable]) -> int:
    return next(compress(count(), map(ne, old, new, strict=False)), min(len(old), len(new)))


def _convert_opcodes(opcodes: Iterable[tuple[str, int, int, int, int]]) -> list[DiffRange]:
    return [DiffRange(*opcode[1:], is_changed=opcode[0] != "equal") for opcode in opcodes]


def _diff_trimmed_lines(old_lines: list[str], new_lines: list[str]) -> tuple[DiffRange, ...]:
    span = find_changed_span(old_lines, new_lines)
    changes = diff_sequences(
        old_lines[span.old_slice], new_lines[span.new_slice], autojunk=span.new_length > MAX_EXACT_DIFF_LINES
    )
    offset = span.old_start
    return tuple(
        DiffRange(
            offset + change.old_start, offset + change.old_stop, offset + change.new_start, offset + change.new_stop
        )
        for change in changes
    )
