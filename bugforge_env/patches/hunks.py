"""Locates a hunk in the code and applies it. Unified diffs and search/replace blocks are both reduced to hunks."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from bugforge_env.errors import InputError

CONTEXT_MARKER, REMOVAL_MARKER, ADDITION_MARKER = " ", "-", "+"
MAX_HUNKS = 500
_MAX_MATCHES = 200
_MAX_QUOTED_CHARS = 80

type _HunkMatch = list[int | None]
"""The index in the code of each old line of a hunk, or None for a blank line that the match ignored."""


class PatchError(InputError):
    """A reply contains no patch, or its patch does not apply. The message is feedback for the reply's author."""


class HunkNotFoundError(PatchError):
    """The old lines of a hunk are not in the code."""


class HunkLine(NamedTuple):
    marker: str
    """`CONTEXT_MARKER`, `REMOVAL_MARKER` or `ADDITION_MARKER`."""
    text: str
    """The line without its line ending."""


class Hunk(NamedTuple):
    lines: list[HunkLine]
    start_index: int | None = None
    """The zero-based index of its first line in the code, if its header gives one."""

    @property
    def old_lines(self) -> list[str]:
        return [line.text for line in self.lines if line.marker != ADDITION_MARKER]


def split_on_newlines(text: str) -> list[str]:
    """Return the lines of `text` without their LF endings."""
    return text.removesuffix("\n").split("\n") if text else []


def check_hunk_count(count: int, plural_noun: str) -> None:
    """Raise PatchError if `count` exceeds `MAX_HUNKS`. The message calls the counted items `plural_noun`."""
    if count > MAX_HUNKS:
        raise PatchError(f"{count:,} {plural_noun} are over the limit of {MAX_HUNKS}: send the whole program instead")


def apply_hunk(lines: list[str], hunk: Hunk, hunk_name: str) -> list[str]:
    """Return `lines` with `hunk` applied. Error messages refer to it as `hunk_name`.

    Try an exact match first, then ignore blank lines and trailing whitespace, then ignore indentation as well.

    Raises:
        HunkNotFoundError: If `hunk` does not match.
        PatchError: If the position of `hunk` is ambiguous.
    """
    old_lines, start = hunk.old_lines, hunk.start_index
    if not old_lines:
        if start is None and any(map(str.strip, lines)):
            raise PatchError(f"{hunk_name} quotes no line of the code, so nothing says where it goes")
        start = start or 0
        return [*lines[:start], *(line.text for line in hunk.lines), *lines[start:]]
    if start is not None and lines[start : start + len(old_lines)] == old_lines:
        return _splice_hunk(lines, hunk, list(range(start, start + len(old_lines))))
    for normalize in (None, str.rstrip, str.strip):
        if matches := list(islice(_find_matches(lines, old_lines, normalize), _MAX_MATCHES)):
            return _splice_hunk(lines, hunk, _select_match(matches, start, hunk_name))
    stripped_lines = set(map(str.strip, lines))
    if missing_line := next((text for text in map(str.strip, old_lines) if text and text not in stripped_lines), None):
        quoted_line = missing_line[:_MAX_QUOTED_CHARS]
        raise HunkNotFoundError(f"{hunk_name} does not match: the code has no line `{quoted_line}`")
    raise HunkNotFoundError(f"{hunk_name} does not match: its lines do not follow one another in the code")


def _find_matches(
    lines: list[str], old_lines: list[str], normalize: Callable[[str], str] | None
) -> Iterator[_HunkMatch]:
    """Yield each occurrence of `old_lines` in `lines`. With `normalize`, compare only normalized non-blank lines."""

    def index_lines(texts: list[str]) -> dict[int, str]:
        if normalize is None:
            return dict(enumerate(texts))
        return {index: normalize(text) for index, text in enumerate(texts) if text.strip()}

    code_lines, hunk_lines = index_lines(lines), index_lines(old_lines)
    if not (code_lines and hunk_lines):
        return
    haystack, needle = ("\n" + "\n".join(texts.values()) + "\n" for texts in (code_lines, hunk_lines))
    code_indices, line_count, previous_offset = list(code_lines), 0, 0
    offset = haystack.find(needle)
    while offset >= 0:
        line_count += haystack.count("\n", previous_offset, offset)
        index_map = dict(zip(hunk_lines, code_indices[line_count : line_count + len(hunk_lines)], strict=True))
        yield [index_map.get(index) for index in range(len(old_lines))]
        previous_offset, offset = offset, haystack.find(needle, offset + 1)


def _get_first_index(match: _HunkMatch) -> int:
    return next(index for index in match if index is not None)


def _select_match(matches: list[_HunkMatch], start_index: int | None, hunk_name: str) -> _HunkMatch:
    """Return the only one of `matches`, or the one strictly nearest to `start_index`. Otherwise raise PatchError."""
    if len(matches) == 1:
        return matches[0]
    if start_index is not None and len(matches) < _MAX_MATCHES:
        distances = [abs(_get_first_index(match) - start_index) for match in matches]
        if distances.count(min(distances)) == 1:
            return matches[distances.index(min(distances))]
    raise make_ambiguity_error(hunk_name, [_get_first_index(match) + 1 for match in matches])


def make_ambiguity_error(hunk_name: str, line_numbers: list[int]) -> PatchError:
    line_list = ", ".join(map(str, line_numbers[:5])) + (", ..." if len(line_numbers) > 5 else "")
    return PatchError(
        f"{hunk_name} matches in more than one place (lines {line_list}): quote more of the lines around it"
    )


def _splice_hunk(lines: list[str], hunk: Hunk, match: _HunkMatch) -> list[str]:
    reindent = _infer_indentation_correction(lines, hunk, match)
    next_index, matched_indices = _get_first_index(match), iter(match)
    patched_lines = lines[:next_index]
    for marker, text in hunk.lines:
        if marker == ADDITION_MARKER:
            patched_lines.append(reindent(text) if text.strip() else text)
            continue
        index = next(matched_indices)
        if index is None:
            if next_index == len(lines) or lines[next_index].strip():
                continue
            index = next_index
        patched_lines += lines[next_index : index + (marker == CONTEXT_MARKER)]
        next_index = index + 1
    return patched_lines + lines[next_index:]


def _infer_indentation_correction(lines: list[str], hunk: Hunk, match: _HunkMatch) -> Callable[[str], str]:
    """Return a function that reindents an added line by the error that the old lines of `hunk` share, if any."""
    old_lines = [line for line in hunk.lines if line.marker != ADDITION_MARKER]
    pairs = [
        (line, lines[index])
        for line, index in zip(old_lines, match, strict=True)
        if index is not None and line.text.strip()
    ]
    removed_pairs = [(line, code_line) for line, code_line in pairs if line.marker == REMOVAL_MARKER]
    pairs = removed_pairs or pairs
    shifts = {_measure_indent(code_line) - _measure_indent(line.text) for line, code_line in pairs}
    # Context that is one space short has only lost the diff's own leading space.
    if len(shifts) != 1 or shifts == {0} or (shifts == {1} and not removed_pairs):
        return str
    shift, (_, code_line) = shifts.pop(), pairs[0]
    if shift > 0:
        return lambda text: code_line[:shift] + text
    return lambda text: text[min(-shift, _measure_indent(text)) :]


def _measure_indent(line: str) -> int:
    return len(line) - len(line.lstrip())
