from dataclasses import astuple, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bugforge_env import Program, Task, score_patch
from bugforge_env.dataset.pdb.bug_records import serialize_edits
from bugforge_env.dataset.pdb.edits import apply_edits, compute_line_edits, group_into_blocks
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.scoring import Scores, format_score_summary
from bugforge_env.scoring.matching import match_blocks
from bugforge_env.scoring.scores import score_edits

CORRECT_CODE = "def f(n):\n    a = n + 1\n    b = 0\n    c = 0\n    d = n * 2\n    e = 0\n    return a, d\n"
BUGGY_CODE = CORRECT_CODE.replace("n + 1", "n - 1").replace("n * 2", "n * 3")
TASK = Task("two", Program(BUGGY_CODE), "assert f(5) == (6, 10)\n", reference=CORRECT_CODE)
PROGRAMS = st.lists(st.sampled_from(["a = 1", "a = 2", "  b", "return c", "if d:"]), max_size=9).map("\n".join)
SEEDED = settings(derandomize=True, max_examples=80, deadline=None, database=None)


def test_line_edits_pair_deletions_with_additions_and_skip_blank_lines():
    edits = compute_line_edits("a\nold\nb\ngone\nc  \n", "a\nxyz\nmore\nstill\nb\n\nc\n\n")
    assert {key: edit["type"] for key, edit in serialize_edits(edits).items()} == {"2": "Modify", "3": "Add", "3 ": "Add", "4": "Modify"}  # fmt: skip
    assert list(map(len, group_into_blocks(edits))) == [3, 1]


def test_later_edit_layer_overrides_only_edits_with_the_same_key():
    reference = compute_line_edits("a\nb", "a\none\ntwo\nb")
    assert apply_edits("a\nb", reference, compute_line_edits("a\nb", "a\nnew\nb")) == "a\nnew\ntwo\nb"
    assert apply_edits("a\nb", reference, compute_line_edits("a\nb", "a\nc")) == "a\ntwo\nc"


@SEEDED
@given(PROGRAMS, PROGRAMS)
def test_line_edits_transform_old_code_into_new(old, new):
    assert apply_edits(old, compute_line_edits(old, new)) == new


@SEEDED
@given(PROGRAMS, PROGRAMS, PROGRAMS, st.integers(0, 3), st.randoms(use_true_random=False))
def test_scores_are_between_zero_and_one_for_any_test_results(buggy, reference, patch, tolerance, rng):
    reference_edits = compute_line_edits(buggy, reference)
    scores = score_edits(buggy, reference_edits, patch, tolerance, lambda _: rng.random() < 0.6)
    assert all(0 <= value <= 1 for value in astuple(scores))
    assert min(scores.precision, scores.recall) - 1e-9 <= scores.f1 <= max(scores.precision, scores.recall) + 1e-9
    if reference_edits:
        assert score_edits(buggy, reference_edits, reference, tolerance, reference.__eq__) == Scores(1, 1, 1, 1)


@pytest.mark.parametrize(
    ("solution", "expected"),
    [
        (CORRECT_CODE, (1, 1, 1)),
        (CORRECT_CODE.replace("\n", " \r\n") + "\r\n", (1, 1, 1)),
        (BUGGY_CODE, (0, 0, 0)),
        (BUGGY_CODE.replace("n - 1", "n + 1"), (0, 1, 0.5)),
        (CORRECT_CODE.replace("n + 1", "1 + n"), (1, 1, 1)),
        (CORRECT_CODE.replace("n + 1", "n + 2"), (0, 0.5, 0.5)),
        (CORRECT_CODE.replace("a, d", "(a, d)"), (1, 2 / 3, 1)),
        # An extra edit next to a fix gets no credit if one edit is sufficient.
        (CORRECT_CODE.replace("b = 0", "b = 9"), (1, 2 / 3, 1)),
        ("def f(:", (0, 0, 0)),
        ("", (0, 0, 0)),
        ("\0", (0, 0, 0)),
        ("#" * 600_000, (0, 0, 0)),
    ],
    ids=range(12),
)
def test_score_patch_returns_expected_unit_precision_and_recall(solution, expected, harness):
    assert astuple(score_patch(TASK, solution, harness=harness))[:3] == pytest.approx(expected)


@pytest.mark.parametrize(("tolerance", "precision"), [(0, 2 / 4), (1, 3 / 4), (2, 1)])
def test_necessary_extra_edits_are_credited_up_to_the_tolerance(tolerance, precision):
    buggy, reference, patch = "x\nbad\ny\nz\nworse", "x\ngood\ny\nz\nbetter", "x\n111\n222\n333\ny\nz\nbetter"
    scores = score_edits(buggy, compute_line_edits(buggy, reference), patch, tolerance, patch.__eq__)
    assert scores.precision == pytest.approx(precision)


def test_block_matches_by_range_then_context_then_content():
    def get_matched_lines(buggy, reference, patch):
        blocks, bugs = (group_into_blocks(compute_line_edits(buggy, code)) for code in (patch, reference))
        matches = match_blocks(buggy.split("\n"), blocks, bugs)
        return [(match.block[0].line, [bug[0].line for bug in match.bugs]) for match in matches]

    assert get_matched_lines("a\nb\nc\nd", "1\nb\n3\nd", "7\n8\n9\nd") == [(1, [1, 3])]
    assert get_matched_lines("a\nb\nc\nd\ne", "a\n2\nc\nd\ne", "a\nb\nc\n4\ne") == [(4, [2])]
    assert get_matched_lines("a\nb\nc", "new\na\nb\nc", "a\nb\nnew\nc") == [(3, [1])]
    assert get_matched_lines("a\nb\nc", "new\na\nb\nc", "a\nb\nodd\nc") == []


def test_unit_score_is_zero_when_a_hidden_test_fails(harness):
    task = replace(TASK, hidden_tests="assert f(0) == (1, 0)\n")
    assert score_patch(task, "def f(n):\n    return 6, 10\n", harness=harness).unit == 0


def test_patch_cannot_pass_by_shadowing_a_builtin_that_the_tests_use(harness):
    task = replace(TASK, tests="assert abs(f(5)[0] - 6) < 1\n")
    assert score_patch(task, BUGGY_CODE + "def abs(x):\n    return 0\n", harness=harness).unit == 0


@pytest.mark.parametrize(
    "overrides",
    [{"reference": "import no_such_library\n" + CORRECT_CODE}, {"tests": "import no_such_library\nassert f(1)\n"}],
)
def test_missing_library_raises_invalid_task_error(overrides, harness):
    with pytest.raises(InvalidTaskError, match="no_such_library"):
        score_patch(replace(TASK, **overrides), BUGGY_CODE, harness=harness)


def test_score_patch_rejects_missing_reference_and_negative_tolerance():
    with pytest.raises(InputError, match="has none"):
        score_patch(replace(TASK, reference=None), CORRECT_CODE)
    with pytest.raises(InputError, match="tolerance"):
        score_patch(TASK, CORRECT_CODE, -1)


def test_score_summary_uses_pdb_format():
    line = format_score_summary([Scores(1, 1, 0.5, 2 / 3), Scores(0, 0, 0, 0)])
    assert line == "unit=0.500 prec=0.500 rec=0.250 f1=0.333 (n=2)"
