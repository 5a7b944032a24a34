"""Removes the edits that a patch does not need. A search keeps every edit that passes another test, even by chance."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from bugforge_env.fix_actions import Edit
from bugforge_env.repair.budget import SearchBudget
from bugforge_env.repair.patch_tester import PatchTester
from bugforge_env.validation.variant import ProgramVariant

_MAX_EDITS_TRIED_ALONE = 40
_MAX_SLIDING_LENGTH = 3  # an added `if` and its body can only be removed together


class FileEdit(NamedTuple):
    path: str
    edit: Edit


FileEdits = tuple[FileEdit, ...]
"""A patch of any number of files. Each edit applies to the result of the earlier edits of its file."""


def minimize_edits(edits: FileEdits, passes_tests: Callable[[FileEdits], bool], budget: SearchBudget) -> FileEdits:
    """Return a subset of `edits` that passes, and that fails without any one of its edits if `budget` suffices."""
    failed_subsets: set[FileEdits] = set()
    while True:
        for subset in _generate_subsets(edits):
            if subset in failed_subsets:
                continue
            if not budget.allows_ranking:
                return edits
            if passes_tests(subset):
                edits = subset
                break
            failed_subsets.add(subset)
        else:
            return edits


def minimize_patch(patch: ProgramVariant, tester: PatchTester) -> ProgramVariant:
    """Return `minimize_edits` of `patch`, which changes one file and passes the tests."""
    start = tester.validator.original
    # Our own search has already run the program without its last edit, and that failed.
    tested_codes = {start.code, apply_edits(patch.edits[: 0 if tester.is_untrusted else -1], start.code)}

    def passes_tests(subset: FileEdits) -> bool:
        nonlocal patch
        edits = select_file_edits(subset, start.path)
        if (code := apply_edits(edits, start.code)) in tested_codes:
            return False
        report = tester.validate(program := start.with_code(code))
        if report.all_passed:
            patch = ProgramVariant(program, report, edits)
        else:
            tested_codes.add(code)
        return report.all_passed

    minimize_edits(list_file_edits(patch), passes_tests, tester.budget)
    return patch


def list_file_edits(variant: ProgramVariant) -> FileEdits:
    return tuple(FileEdit(variant.program.path, edit) for edit in variant.edits)


def select_file_edits(edits: FileEdits, path: str) -> tuple[Edit, ...]:
    return tuple(file_edit.edit for file_edit in edits if file_edit.path == path)


def apply_edits(edits: Sequence[Edit], code: str) -> str:
    return reduce(lambda edited_code, edit: edit.apply(edited_code), edits, code)


def _generate_subsets(edits: FileEdits) -> Iterator[FileEdits]:
    """Yield each edit alone, since the others may only work together, as in a renaming. Then omit ranges of edits."""
    indices = range(len(edits))
    removals: list[Collection[int]] = [
        {*indices} - {index} for index in indices if len(edits) <= _MAX_EDITS_TRIED_ALONE
    ]
    length = len(edits) // 2
    while length > _MAX_SLIDING_LENGTH:
        removals += [indices[start : start + length] for start in indices[::length]]
        length //= 2
    removals += [indices[start : start + length] for length in range(1, _MAX_SLIDING_LENGTH + 1) for start in indices]
    for removed_indices in removals:
        subset: FileEdits | None = edits
        for index in sorted(removed_indices, reverse=True):
            subset = subset and _remove_file_edit(subset, index)
        if subset and removed_indices:
            yield subset


def _remove_file_edit(edits: FileEdits, index: int) -> FileEdits | None:
    path = edits[index].path
    remaining = remove_edit(select_file_edits(edits, path), len(select_file_edits(edits[:index], path)))
    if remaining is None:
        return None
    shifted_edits = iter(remaining)
    other_edits = edits[:index] + edits[index + 1 :]
    return tuple(FileEdit(path, next(shifted_edits)) if other.path == path else other for other in other_edits)


def remove_edit(edits: Sequence[Edit], index: int) -> tuple[Edit, ...] | None:
    """Return `edits` without the one at `index`, with adjusted offsets. None if a later edit changed its text."""
    removed, remaining = edits[index], list(edits[:index])
    start, end = removed.start, removed.start + len(removed.new)
    growth, line_growth = len(removed.new) - len(removed.old), removed.new.count("\n") - removed.old.count("\n")
    for edit in edits[index + 1 :]:
        if edit.start >= end:
            remaining.append(
                edit._replace(start=edit.start - growth, end=edit.end - growth, line=edit.line - line_growth)
            )
        elif edit.end <= start:
            remaining.append(edit)
            shift = len(edit.new) - len(edit.old)
            start, end = start + shift, end + shift
        else:
            return None
    return tuple(remaining)
