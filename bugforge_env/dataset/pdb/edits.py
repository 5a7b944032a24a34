"""PDB's line diff: edits of whole lines, grouped into blocks. It uses `ndiff` to match PDB's evaluator exactly."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, zip_longest

from bugforge_env.errors import InputError
from bugforge_env.source import split_lines
from bugforge_env.task import LineEdit, Task

EditBlock = tuple[LineEdit, ...]


def split_trimmed_lines(code: str) -> list[str]:
    return [line.rstrip() for line in split_lines(code)]


def compute_line_edits(old: str, new: str) -> tuple[LineEdit, ...]:
    """Return the edits from `old` to `new` in line order, ignoring blank lines and trailing whitespace."""
    edit_counts: Counter[int] = Counter()
    edits = []
    for edit in _iter_ndiff_edits(split_trimmed_lines(old), split_trimmed_lines(new)):
        if edit.old or edit.new:
            edits.append(edit._replace(rank=edit_counts[edit.line]))
            edit_counts[edit.line] += 1
    return tuple(edits)


def _iter_ndiff_edits(old: list[str], new: list[str]) -> Iterator[LineEdit]:
    diff_rows = (row for row in difflib.ndiff(old, new) if row[0] != "?")
    line_number = 1
    for is_unchanged, group in groupby(diff_rows, key=lambda row: row[0] == " "):
        rows = list(group)
        if is_unchanged:
            line_number += len(rows)
            continue
        deleted, added = ([row[2:] for row in rows if row[0] == prefix] for prefix in "-+")
        for old_line, new_line in zip_longest(deleted, added):
            if old_line is None:
                yield LineEdit(line_number, 0, "Add", "", new_line)
            else:
                yield LineEdit(line_number, 0, "Delete" if new_line is None else "Modify", old_line, new_line or "")
                line_number += 1


def get_reference_edits(task: Task) -> tuple[LineEdit, ...]:
    """Return the edits from the code of `task` to its reference: the published ones, or else those of a diff.

    Raises:
        InputError: If `task` has no reference.
    """
    if task.reference is None:
        raise InputError(f"{task.id}: a patch is scored against a reference, and this task has none")
    return task.reference_edits or compute_line_edits(task.program.code, task.reference)


def group_into_blocks(edits: Iterable[LineEdit]) -> list[EditBlock]:
    """Group `edits` into maximal sequences with no unchanged line between them."""
    blocks: list[EditBlock] = []
    for edit in sorted(edits):
        if blocks and get_line_after(blocks[-1]) == edit.line:
            blocks[-1] += (edit,)
        else:
            blocks.append((edit,))
    return blocks


def get_line_after(block: EditBlock) -> int:
    """Return the number of the first unchanged line after `block`."""
    return block[-1].line + (block[-1].kind != "Add")


def apply_edits(code: str, *layers: Iterable[LineEdit]) -> str:
    """Return `code` with `layers` applied. An edit overrides one of an earlier layer with the same line and rank."""
    merged = {(edit.line, edit.rank): edit for layer in layers for edit in layer}
    lines = [line.removesuffix("\n") for line in split_lines(code)]
    # Apply in reverse line order. If the layers both insert before a line and modify it, modify the original line.
    for edit in sorted(merged.values(), key=lambda edit: (edit.line, edit.kind != "Add", edit.rank), reverse=True):
        start = edit.line - 1
        lines[start : start + (edit.kind != "Add")] = [] if edit.kind == "Delete" else [edit.new]
    return "\n".join(lines) + "\n" * code.endswith("\n")
