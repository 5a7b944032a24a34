import subprocess
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bugforge_env.analysis import diffs
from bugforge_env.analysis.diffs import (
    DiffRange,
    align_sequences,
    diff_lines,
    diff_sequences,
    find_changed_span,
    group_hunks,
    restore_layout,
    unified_diff,
)
from bugforge_env.source import normalize_source

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=100)
LINE_LISTS = st.lists(st.sampled_from(["", "a", "b", "c"]), min_size=1, max_size=12)
MIXED_LINE_ENDING_TEXTS = st.lists(
    st.tuples(st.sampled_from(["", " ", "x = 1", "é\f"]), st.sampled_from(["\n", "\r\n", "\r"])).map("".join)
).map("".join)


def apply_changes(old_lines, new_lines, changes):
    patched_lines = list(old_lines)
    for change in reversed(changes):
        patched_lines[change.old_slice] = new_lines[change.new_slice]
    return patched_lines


@SEEDED
@given(LINE_LISTS, LINE_LISTS)
def test_changed_ranges_transform_old_into_new(old_lines, new_lines):
    for changes in (
        diff_lines("\n".join(old_lines), "\n".join(new_lines)),
        diff_sequences(old_lines, new_lines),
        [find_changed_span(old_lines, new_lines)],
    ):
        assert apply_changes(old_lines, new_lines, changes) == new_lines
        assert all(change.old_stop < next_change.old_start for change, next_change in pairwise(changes))
        assert any(change.is_changed for change in changes) == (old_lines != new_lines)


@SEEDED
@given(LINE_LISTS, LINE_LISTS)
def test_aligned_ranges_partition_both_sequences(old_lines, new_lines):
    ranges = align_sequences(old_lines, new_lines)
    assert [line for diff_range in ranges for line in old_lines[diff_range.old_slice]] == old_lines
    assert [line for diff_range in ranges for line in new_lines[diff_range.new_slice]] == new_lines
    for diff_range in ranges:
        assert diff_range.is_changed == (old_lines[diff_range.old_slice] != new_lines[diff_range.new_slice])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("abcde", "aXcYe", DiffRange(1, 4, 1, 4)),
        ("aa", "aaa", DiffRange(2, 2, 2, 3)),
        ("abc", "c", DiffRange(0, 2, 0, 0)),
        ("ab", "ab", DiffRange(2, 2, 2, 2, is_changed=False)),
    ],
)
def test_changed_span_excludes_common_prefix_and_suffix(old, new, expected):
    assert find_changed_span(old, new) == expected


def test_diff_lines_aligns_only_the_changed_span_of_a_repetitive_file(monkeypatch):
    aligned_lengths = []

    def record_lengths(old, new, **options):
        aligned_lengths.append((len(old), len(new)))
        return align_sequences(old, new, **options)

    monkeypatch.setattr(diffs, "align_sequences", record_lengths)
    padding = "pass\n" * 50_000
    assert diff_lines(f"{padding}a\n{padding}", f"{padding}b\nc\n{padding}") == (
        DiffRange(50_000, 50_001, 50_000, 50_002),
    )
    assert aligned_lengths == [(1, 2)]


def test_diff_lines_separates_distant_changes_in_a_long_file():
    body = "".join(f"x{index} = 1\n\n" for index in range(diffs.MAX_EXACT_DIFF_LINES))
    last_index = body.count("\n") + 1
    assert diff_lines(f"a\n{body}b", f"c\n{body}d") == (
        DiffRange(0, 1, 0, 1),
        DiffRange(last_index, last_index + 1, last_index, last_index + 1),
    )


def test_hunks_contain_the_requested_context():
    hunks = group_hunks(list("abcdefghi"), list("aXcdefgYi"), context_line_count=1)
    assert [[(diff_range.old_start, diff_range.is_changed) for diff_range in hunk] for hunk in hunks] == [
        [(0, False), (1, True), (2, False)],
        [(6, False), (7, True), (8, False)],
    ]


@pytest.mark.parametrize(("old", "new"), [("a\nb\n", "a\nc"), ("a\nb", "a\nb\n"), ("a\r\nb\r\n", "a\r\nc\r\n")])
def test_git_applies_unified_diff(tmp_path, old, new):
    path = tmp_path / "module.py"
    path.write_bytes(old.encode())
    subprocess.run(["git", "apply"], input=unified_diff(old, new, path.name).encode(), cwd=tmp_path, check=True)
    assert path.read_bytes() == new.encode()


@SEEDED
@given(st.sampled_from(["", "\ufeff"]), MIXED_LINE_ENDING_TEXTS, MIXED_LINE_ENDING_TEXTS, st.sampled_from(["", "last"]))
def test_restore_layout_preserves_the_normalized_text(bom, original, edited, unterminated_line):
    original, edited = bom + original + unterminated_line, normalize_source(edited)
    assert restore_layout(original, normalize_source(original)) == original
    assert normalize_source(restore_layout(original, edited)) == edited


def test_restore_layout_gives_a_changed_line_the_ending_of_the_line_it_replaces():
    assert restore_layout("\ufeffa\nb\r\nc\r", "a\nB\nc\n") == "\ufeffa\nB\r\nc\r"
