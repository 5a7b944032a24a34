"""Matches the edit blocks of a patch to the bugs that they address, without running any code."""

from collections.abc import Sequence
from typing import NamedTuple

from bugforge_env.dataset.pdb.edits import EditBlock, get_line_after


class BlockMatch(NamedTuple):
    """An edit block of the patch, and the reference's edit blocks for the bugs that it addresses."""

    block: EditBlock
    bugs: tuple[EditBlock, ...]


class _BlockContext(NamedTuple):
    lines_above: frozenset[str]
    lines_below: frozenset[str]

    def is_similar_to(self, other: _BlockContext) -> bool:
        return all(lines & other_lines or lines == other_lines for lines, other_lines in zip(self, other, strict=True))


def match_blocks(lines: Sequence[str], blocks: Sequence[EditBlock], bugs: Sequence[EditBlock]) -> list[BlockMatch]:
    """Match each of `blocks` that is not identical to a bug's fix, from the last to the first.

    A block matches by line range, else by context, else by content. Each bug is matched at most once.

    Args:
        lines: The lines of the buggy program.
        blocks: The edit blocks of the patch.
        bugs: The edit blocks of the reference, one for each bug.
    """
    inexact_blocks = [block for block in blocks if block not in bugs]
    unmatched_bugs = [bug for bug in bugs if bug not in blocks]
    block_contexts, bug_contexts = _compute_contexts(lines, inexact_blocks), _compute_contexts(lines, bugs)
    matches = []
    for block in reversed(inexact_blocks):
        matched_bugs = (
            [bug for bug in unmatched_bugs if block[0].line <= bug[0].line <= block[-1].line]
            or [bug for bug in unmatched_bugs if block_contexts[block].is_similar_to(bug_contexts[bug])][-1:]
            or [bug for bug in unmatched_bugs if _get_content(bug) == _get_content(block)][:1]
        )
        if matched_bugs:
            matches.append(BlockMatch(block, tuple(matched_bugs)))
            unmatched_bugs = [bug for bug in unmatched_bugs if bug not in matched_bugs]
    return matches


def _compute_contexts(lines: Sequence[str], blocks: Sequence[EditBlock]) -> dict[EditBlock, _BlockContext]:
    """Return, for each of `blocks`, the non-blank `lines` up to the adjacent blocks or the ends of the program."""
    starts = [1, *map(get_line_after, blocks)]
    stops = [*(block[0].line for block in blocks), len(lines) + 1]
    gaps = [frozenset(lines[start - 1 : stop - 1]) - {""} for start, stop in zip(starts, stops, strict=True)]
    return {block: _BlockContext(gaps[index], gaps[index + 1]) for index, block in enumerate(blocks)}


def _get_content(block: EditBlock) -> list[tuple[str, str, str]]:
    """Return the edits of `block` without their line numbers."""
    return [(edit.kind, edit.old, edit.new) for edit in block]
