"""Measures how much a patch changes, ignoring blank lines and trailing whitespace."""

import ast

from bugforge_env.analysis.diffs import diff_sequences
from bugforge_env.patches.programs import try_parse_module


def _get_significant_lines(code: str) -> list[str]:
    return [line.rstrip() for line in code.split("\n") if line.strip()]


def compute_changed_fraction(old: str, new: str) -> float:
    """Return the number of changed lines divided by the line count of the longer of `old` and `new`, at most 1."""
    old_lines, new_lines = _get_significant_lines(old), _get_significant_lines(new)
    changes = diff_sequences(old_lines, new_lines, autojunk=True)
    changed_line_count = sum(max(change.old_length, change.new_length) for change in changes)
    return min(1.0, changed_line_count / max(len(old_lines), len(new_lines), 1))


def is_same_code(old: str, new: str) -> bool:
    """Return whether `old` and `new` differ only in blank lines and trailing whitespace that Python ignores."""
    if _get_significant_lines(old) != _get_significant_lines(new):
        return False
    # Such whitespace is significant inside a string or after a backslash.
    old_dump, new_dump = (tree and ast.dump(tree) for tree in map(try_parse_module, (old, new)))
    return old_dump == new_dump
