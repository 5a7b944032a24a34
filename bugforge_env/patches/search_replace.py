"""Applies search/replace blocks in order. Each block must have exactly one match."""

import re
from collections.abc import Iterator
from itertools import islice

from bugforge_env.patches.hunks import (
    ADDITION_MARKER,
    REMOVAL_MARKER,
    Hunk,
    HunkLine,
    HunkNotFoundError,
    PatchError,
    apply_hunk,
    check_hunk_count,
    make_ambiguity_error,
    split_on_newlines,
)

SEARCH_MARKER_PATTERN = re.compile(r"^[ \t]*+<{4,}+ *+SEARCH\b.*$", re.MULTILINE)
_DIVIDER_PATTERN = re.compile(r"[ \t]*+={4,}+[ \t]*+")
_REPLACE_MARKER_PATTERN = re.compile(r"[ \t]*+>{4,}+ *+REPLACE\b.*")


def apply_search_replace(code: str, text: str) -> str:
    """Return `code` with every search/replace block in `text` applied.

    Raises:
        PatchError: If there are too many blocks, or a block is incomplete or has no unique match.
    """
    blocks = list(_parse_blocks(text, set(split_on_newlines(code))))
    check_hunk_count(len(blocks), "search/replace blocks")
    for block_number, (old_lines, new_lines) in enumerate(blocks, 1):
        code = _apply_block(code, old_lines, new_lines, f"search block {block_number}")
    return code


def _parse_blocks(text: str, code_lines: set[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the search lines and the replacement lines of each block in `text`."""
    for block_number, block_text in enumerate(SEARCH_MARKER_PATTERN.split(text)[1:], 1):
        lines = block_text.split("\n")[1:]
        end_index = next((index for index, line in enumerate(lines) if _REPLACE_MARKER_PATTERN.fullmatch(line)), None)
        divider_indices = [index for index, line in enumerate(lines[:end_index]) if _DIVIDER_PATTERN.fullmatch(line)]
        if end_index is None or not divider_indices:
            missing_marker = ">>>>>>> REPLACE" if divider_indices else "======="
            raise PatchError(f"search block {block_number} is incomplete: it has no `{missing_marker}` line")
        # A heading's underline in a docstring also matches `_DIVIDER_PATTERN`.
        divider_index = next((index for index in divider_indices if lines[index] not in code_lines), divider_indices[0])
        yield _strip_fences(lines[:divider_index]), _strip_fences(lines[divider_index + 1 : end_index])


def _strip_fences(lines: list[str]) -> list[str]:
    return lines[1:-1] if len(lines) > 1 and lines[0].startswith("```") and lines[-1] == "```" else lines


def _apply_block(code: str, old_lines: list[str], new_lines: list[str], block_name: str) -> str:
    """Replace `old_lines` in `code` as whole lines or, if they do not match that way, as a substring."""
    hunk = Hunk(
        [HunkLine(REMOVAL_MARKER, line) for line in old_lines] + [HunkLine(ADDITION_MARKER, line) for line in new_lines]
    )
    try:
        return "".join(f"{line}\n" for line in apply_hunk(split_on_newlines(code), hunk, block_name))
    except HunkNotFoundError:
        old_text = "\n".join(old_lines)
        matches = list(islice(re.finditer(f"(?={re.escape(old_text)})", code), 6)) if old_text.strip() else []
        if not matches:
            raise
    if len(matches) > 1:
        raise make_ambiguity_error(block_name, [code.count("\n", 0, match.start()) + 1 for match in matches])
    return code.replace(old_text, "\n".join(new_lines))
