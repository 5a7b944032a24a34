"""Applies unified diffs. A hunk is located by its text; its line number only selects among equal matches."""

import re
from contextlib import suppress
from typing import NamedTuple

from bugforge_env.patches.hunks import (
    ADDITION_MARKER,
    CONTEXT_MARKER,
    REMOVAL_MARKER,
    Hunk,
    HunkLine,
    HunkNotFoundError,
    PatchError,
    apply_hunk,
    check_hunk_count,
    split_on_newlines,
)

DIFF_START_PATTERN = re.compile(r"^(?:@@(?: |$)|--- .*\n\+\+\+ )", re.MULTILINE)
_HUNK_HEADER_PATTERN = re.compile(r"@@ *-(\d{1,9})(?:,(\d{1,9}))? +\+\d+(?:,(\d{1,9}))?")
_GIT_HEADER_PREFIXES = ("diff --git ", "index ")
_MARKERS = (CONTEXT_MARKER, REMOVAL_MARKER, ADDITION_MARKER)


class _LineCounts(NamedTuple):
    old: int
    new: int


_UNKNOWN_LINE_COUNTS = _LineCounts(-1, -1)


class _ParsedDiff(NamedTuple):
    hunks: list[Hunk]
    paths: set[str]
    has_final_newline: bool | None
    """None if the diff does not specify it."""


def apply_diff(code: str, diff: str, *, allow_prose: bool = False) -> str:
    """Return `code` with the unified diff `diff` applied. With `allow_prose`, skip prose around the hunks.

    Raises:
        PatchError: If `diff` changes no line, changes several files, has too many hunks, or does not apply.
    """
    lines = split_on_newlines(code)
    hunks, paths, has_final_newline = _parse_diff(split_on_newlines(diff), set(lines), allow_prose=allow_prose)
    if len(paths) > 1:
        raise PatchError(f"the diff changes {len(paths)} files, but only the one shown can be changed")
    if not hunks:
        raise PatchError("the diff has no line that starts with + or -")
    check_hunk_count(len(hunks), "hunks")
    original_line_count = len(lines)
    for hunk_number, hunk in enumerate(hunks, 1):
        if hunk.start_index is not None:
            hunk = hunk._replace(start_index=max(0, hunk.start_index + len(lines) - original_line_count))
        lines = _apply_hunk_with_fuzz(lines, hunk, f"hunk {hunk_number}")
    if has_final_newline is None:
        has_final_newline = code.endswith("\n") or not code
    return "\n".join(lines) + "\n" * (has_final_newline and bool(lines))


def _apply_hunk_with_fuzz(lines: list[str], hunk: Hunk, hunk_name: str) -> list[str]:
    """Apply `hunk` to `lines`. If it does not match, retry with less context, as `patch` does."""
    try:
        return apply_hunk(lines, hunk, hunk_name)
    except HunkNotFoundError:
        changed_indices = [index for index, line in enumerate(hunk.lines) if line.marker != CONTEXT_MARKER]
        for context_count in (1, 0):
            # A hunk with reduced context must have a unique match, so its line number is dropped.
            start, stop = max(0, changed_indices[0] - context_count), changed_indices[-1] + 1 + context_count
            reduced_hunk = Hunk(hunk.lines[start:stop])
            if any(map(str.strip, reduced_hunk.old_lines)):
                with suppress(PatchError):
                    return apply_hunk(lines, reduced_hunk, hunk_name)
        raise


def _parse_diff(diff_lines: list[str], code_lines: set[str], *, allow_prose: bool) -> _ParsedDiff:
    hunks, paths, has_final_newline = [Hunk([])], set[str](), None
    is_in_hunk, remaining_counts = not allow_prose, _UNKNOWN_LINE_COUNTS
    indexed_lines = iter(enumerate(diff_lines))
    for index, line in indexed_lines:
        next_line = diff_lines[index + 1] if index + 1 < len(diff_lines) else ""
        if line.startswith("--- ") and next_line.startswith("+++ ") and line[1:] not in code_lines:
            next(indexed_lines)
            paths.add(next_line.removeprefix("+++ ").partition("\t")[0])
            hunks.append(Hunk([]))
            is_in_hunk, remaining_counts = True, _UNKNOWN_LINE_COUNTS
        elif line.startswith("@@") or (line == "..." and is_in_hunk):
            start_index, remaining_counts = _parse_hunk_header(line)
            hunks.append(Hunk([], start_index))
            is_in_hunk = True
        elif not is_in_hunk or (line.startswith(_GIT_HEADER_PREFIXES) and line not in code_lines):
            continue
        elif line.startswith("\\ ") and hunks[-1].lines:
            has_final_newline = hunks[-1].lines[-1].marker == REMOVAL_MARKER and has_final_newline is not False
        elif allow_prose and _is_prose(line, code_lines, remaining_counts):
            is_in_hunk = False
        else:
            marker, text = (line[0], line[1:]) if line.startswith(_MARKERS) else (CONTEXT_MARKER, line)
            hunks[-1].lines.append(HunkLine(marker, text))
            remaining_counts = _LineCounts(
                remaining_counts.old - (marker != ADDITION_MARKER), remaining_counts.new - (marker != REMOVAL_MARKER)
            )
    hunks = [hunk for hunk in hunks if any(line.marker != CONTEXT_MARKER for line in hunk.lines)]
    return _ParsedDiff(hunks, paths, has_final_newline)


def _parse_hunk_header(line: str) -> tuple[int | None, _LineCounts]:
    """Return the zero-based start index and the line counts that the header `line` declares, if it has numbers."""
    if not (match := _HUNK_HEADER_PATTERN.match(line)):
        return None, _UNKNOWN_LINE_COUNTS
    line_number, old_count, new_count = (int(number or 1) for number in match.groups())
    # For a hunk with no old lines, `line_number` refers to the line before the hunk.
    return line_number - (old_count > 0), _LineCounts(old_count, new_count)


def _is_prose(line: str, code_lines: set[str], remaining_counts: _LineCounts) -> bool:
    if not line:
        # A Markdown list may follow a complete hunk, and its dashes would be parsed as removals.
        return remaining_counts == (0, 0)
    return not line.startswith(_MARKERS) and line not in code_lines
