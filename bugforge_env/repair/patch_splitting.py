"""Splits a rewritten program into single-line edits, so that minimization can test each one."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from bugforge_env.analysis.diffs import MAX_EXACT_DIFF_LINES, align_sequences
from bugforge_env.env.task_kinds.patching import PATCH_OPERATOR
from bugforge_env.fix_actions import Edit
from bugforge_env.source import split_lines

_Lines = list[str]

_MAX_COMPARED_LINES = 20


def split_patch(old_code: str, new_code: str) -> tuple[Edit, ...]:
    """Return the edits from `old_code` to `new_code`, top to bottom. Each applies to the result of the earlier ones."""
    old_lines, new_lines = split_lines(old_code), split_lines(new_code)
    edits, offset, line_number = [], 0, 1
    for diff_range in align_sequences(old_lines, new_lines, autojunk=len(new_lines) > MAX_EXACT_DIFF_LINES):
        hunk = old_lines[diff_range.old_slice], new_lines[diff_range.new_slice]
        for removed_lines, added_lines in _split_hunk(*hunk) if diff_range.is_changed else [hunk]:
            removed, added = "".join(removed_lines), "".join(added_lines)
            if removed != added:
                edits.append(Edit(PATCH_OPERATOR, "Module", line_number, offset, offset + len(removed), removed, added))
            offset, line_number = offset + len(added), line_number + added.count("\n")
    return tuple(edits)


def _split_hunk(removed: _Lines, added: _Lines) -> Iterator[tuple[_Lines, _Lines]]:
    """Yield pairs of similar code lines as replacements, and every other line as a deletion or an insertion."""
    old_stop = new_stop = 0
    for old_index, new_index in [*_pair_lines(removed, added), (len(removed), len(added))]:
        yield from (([line], []) for line in removed[old_stop:old_index])
        yield from (([], [line]) for line in added[new_stop:new_index])
        yield removed[old_index : old_index + 1], added[new_index : new_index + 1]
        old_stop, new_stop = old_index + 1, new_index + 1


def _pair_lines(left: _Lines, right: _Lines) -> Iterator[tuple[int, int]]:
    """Pair each code line of the shorter side with the most similar line of the other side, preserving order."""
    left_indices, right_indices = _list_code_indices(left), _list_code_indices(right)
    if len(left_indices) > len(right_indices):
        yield from ((left_index, right_index) for right_index, left_index in _pair_lines(right, left))
        return
    start = 0
    for paired_count, left_index in enumerate(left_indices):
        stop = min(len(right_indices) - len(left_indices) + paired_count + 1, start + _MAX_COMPARED_LINES)
        similarities = [
            SequenceMatcher(None, left[left_index], right[index]).quick_ratio() for index in right_indices[start:stop]
        ]
        start += similarities.index(max(similarities)) + 1
        yield left_index, right_indices[start - 1]


def _list_code_indices(lines: _Lines) -> list[int]:
    """Return the indices of the `lines` that are neither blank nor comments."""
    return [index for index, line in enumerate(lines) if line.strip()[:1] not in ("", "#")]
