"""Ranking of plausible patches, by static checks and differential testing."""

import ast
from functools import partial
from math import inf
from threading import Event

import pytest

import bugforge_env
from bugforge_env import Program, run_tests
from bugforge_env.env import ProgramVariant, Rewards
from bugforge_env.env.state import SearchState
from bugforge_env.fix_actions import Edit
from bugforge_env.harness import DEFAULT_LIMITS, borrow_harness
from bugforge_env.repair.budget import SearchBudget
from bugforge_env.repair.diagnosis import Diagnoser, UserEnvironment
from bugforge_env.repair.file_target import FileTarget
from bugforge_env.repair.minimization import apply_edits
from bugforge_env.repair.patch_splitting import split_patch
from bugforge_env.repair.patch_tester import PatchTester
from bugforge_env.repair.ranking import static_checks
from bugforge_env.repair.ranking.call_extraction import extract_calls
from bugforge_env.repair.ranking.call_mutation import mutate_calls
from bugforge_env.repair.ranking.ranker import PatchRanker
from bugforge_env.repair.ranking.selection import rank_patches
from bugforge_env.repair.ranking.specifications import extract_examples, extract_return_types

fix = partial(bugforge_env.fix, seconds=200)  # so that a busy machine does not reach the deadline
CODE = "def f(a, b):\n    return a - b\n"
SINGLE_TEST = "assert f(2, 2) == 4"


def add_docstring(docstring):
    return CODE.replace("    return", f'    """{docstring}"""\n    return')


def test_alternative_patches_pass_and_return_the_reported_results():
    repair = fix(CODE, SINGLE_TEST, "heuristic")
    codes = [repair.code, *(apply_edits(edits, CODE) for edits in repair.rivals)]
    assert len(set(codes)) == len(codes) > 1 and all(run_tests(code, SINGLE_TEST).all_passed for code in codes)
    assert repair.disagreements
    for call, result, alternatives in repair.disagreements:
        assert run_tests(repair.code, f"assert {call} == {result}").all_passed
        for edits, other_result in alternatives:
            assert other_result != result
            assert run_tests(apply_edits(edits, CODE), f"assert {call} == {other_result}").all_passed


@pytest.mark.parametrize(("example", "operator"), [("f(3, 4) -> 7", "+"), ("f(3, 4) -> 12", "*")])
def test_docstring_example_selects_the_patch(example, operator):
    repair = fix(add_docstring(example), SINGLE_TEST, "heuristic")
    assert (repair.code, repair.missed_examples) == (add_docstring(example).replace("a - b", f"a {operator} b"), ())


def select_patch(code, tests, *patches):
    """Return the index of the best-ranked patch, if `patches` are discovered in the given order."""
    with borrow_harness() as harness:
        target = FileTarget(Program(code), Diagnoser(tests, harness, DEFAULT_LIMITS, UserEnvironment()), seconds=10)
        validator, start = target.make_validator(target.list_regions()[0], inf)
        tester = PatchTester(SearchState(start, Rewards(), None, rollback=True), validator, SearchBudget())
        ranker = PatchRanker(tester, target)
        for patch in patches:
            report = tester.validate(Program(patch))
            assert report.all_passed
            ranker.add_patch(ProgramVariant(Program(patch), report, split_patch(code, patch)))
    assert len(ranker.patches) == len(patches)
    return ranker.patches.index(rank_patches(ranker.patches)[0])


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        ("xs[0] / n", "xs[0] // n"),
        ("xs[2] - n", "xs[-1] - n"),
        ("xs[0] // 2", "xs[0] // n"),
        ("xs[0] * n % 1 + 4", "xs[0] // n"),
        ("max(xs[0] - n * n, min(n + 1, len(xs) - 9))", "xs[0] // n"),
    ],
    ids=["type hint", "crashes", "unused parameter", "constant result", "much longer"],
)
def test_first_patch_is_selected_unless_there_is_evidence_against_it(worse, better):
    code, tests = "def f(xs, n) -> int:\n    return {}\n", "assert f([8, 1, 6], 2) == 4"
    start, worse, better, equal = map(code.format, ["xs[0] + n", worse, better, "xs[0] - n * n"])
    assert (select_patch(start, tests, worse, better), select_patch(start, tests, better, worse)) == (1, 0)
    assert select_patch(start, tests, equal, better) == 0


def test_incorrect_docstring_example_is_reported_and_does_not_block_the_repair():
    repair = fix(add_docstring("f(3, 4) == 'no'"), SINGLE_TEST + "\nassert f(1, 5) == 6", "heuristic", max_runs=150)
    assert "a + b" in repair.code and repair.missed_examples == ("f(3, 4) == 'no'",)


def test_patch_is_returned_when_max_runs_is_exhausted_after_its_discovery():
    found_after = fix(CODE, SINGLE_TEST, "heuristic").found_after
    for max_runs in range(found_after, found_after + 6):
        repair = fix(CODE, SINGLE_TEST, "heuristic", max_runs=max_runs)
        assert repair.status == "fixed" and repair.test_runs <= max_runs


def test_patch_is_returned_when_the_search_is_cancelled_after_its_discovery():
    stop = Event()
    repair = fix(
        CODE, SINGLE_TEST, "heuristic", on_step=lambda attempt: attempt.kept and stop.set(), should_stop=stop.is_set
    )
    assert (repair.status, repair.test_runs, repair.rivals) == ("fixed", repair.found_after, ())


@pytest.mark.parametrize(
    ("docstring", "expected"),
    [
        (">>> f(1, 'a')\n[2]", [("f(1, 'a')", "[2]")]),
        (">>> f(1) == 2\nTrue", [("f(1)", "2")]),
        (">>> f(1) == 2\nFalse", []),
        (
            "f(1) == 2\n* f('(') -> ')'\nFor example, f(b=3) => true.",
            [("f(1)", "2"), ("f('(')", "')'"), ("f(b=3)", "True")],
        ),
        ("f([1]) should return -1\nf(2)  # returns (1, 2)", [("f([1])", "-1"), ("f(2)", "(1, 2)")]),
        ("f(n) == 2 * n\ng(1) == 2\nf(1) is slow\nf(1)\n2\nf(((", []),
    ],
)
def test_extract_examples_parses_literal_calls_in_docstrings(docstring, expected):
    assert extract_examples(ast.parse(f"def f(a):\n    {docstring!r}")) == expected


def test_extract_return_types_omits_unsupported_hints():
    code = "def a() -> List[int]: ...\ndef b() -> Optional[str]: ...\ndef c() -> int | Tree: ...\ndef d(): ..."
    assert extract_return_types(ast.parse(code)) == {"a": {"list"}, "b": {"str", "NoneType"}}


@pytest.mark.parametrize(
    ("tests", "call"),
    [
        ("assert abs(f(1, b=2)) == 3", "f(1, b=2)"),
        (">>> f(1, 2)\n3", "f(1, 2)"),
        ("def check(candidate):\n    assert candidate(1, 2) == 3", "f(1, 2)"),
        ("def check(candidate):\n    assert candidate(1) == 3\ncheck(S().m)", "S().m(1)"),
        ("def test_it():\n    xs = [1]\n    assert f(xs, 2)", "f([1], 2)"),
        ("ROWS = [((1, 2), 3)]\nfor (a, b), c in ROWS:\n    assert f(a, b) == c", "f(1, 2)"),
        (
            "import pytest\n@pytest.mark.parametrize('a, c', [(1, 3)])\ndef test_it(a, c):\n    assert f(a, 2)",
            "f(1, 2)",
        ),
        ("import solution\nassert solution.f(1, 2)", "solution.f(1, 2)"),
    ],
)
def test_extract_calls_inlines_variables_and_table_rows(tests, call):
    extracted = extract_calls(tests, ast.parse("class S:\n    def m(self, a): ...\n" + CODE))
    assert list(map(ast.unparse, extracted.calls)) == [call]
    assert extracted.setup_code == "import solution\n" * ("solution" in call)


def test_mutated_calls_keep_the_shape_of_the_test_inputs():
    test_calls = ["f([[1, 2], [3, 4]], 'ab', n=5)", "f([[0, 9]], 'c', n=1)"]
    calls = [ast.parse(call, mode="eval").body for call in test_calls]
    mutated_calls = mutate_calls(calls, (), 100)
    assert len(mutated_calls) > 50
    assert mutated_calls == mutate_calls(calls, (), 100)
    assert set(mutated_calls).isdisjoint(test_calls)
    for call in mutated_calls:
        grid, text, n = eval(call, {"f": lambda grid, text, n: (grid, text, n)})
        assert {len(row) for row in grid} == {2} and text.islower() and n >= 1


@pytest.mark.parametrize(
    "body",
    [
        "return a",
        "c = 1; return a + b",
        "return a + b; a = b",
        "a + 1; return b",
        "return a == a or b",
        "return a + b * 0",
    ],
)
def test_dead_code_is_counted(body):
    assert static_checks.count_dead_code(ast.parse(CODE)) == 0
    assert static_checks.count_dead_code(ast.parse(f"def f(a, b): {body}")) == 1


@pytest.mark.parametrize(
    ("condition", "expected"), [("a == 17", True), ("(a, b) == (17, 0)", True), ("b == 0", False), ("a == 99", False)]
)
def test_branch_that_hardcodes_a_test_input_is_detected(condition, expected):
    patched = ast.parse(CODE.replace("    return", f"    if {condition}:\n        return 5\n    return"))
    calls = extract_calls("assert f(17, 0) == 5", patched).calls
    assert static_checks.hardcodes_test_input(CODE, patched, calls) == expected
    assert static_checks.hardcodes_test_input(CODE.replace(":", ""), patched, calls) == expected


LOOKUP_FUNCTION = "def describe(n):\n    if n == 200:\n        return 'OK'\n"


@pytest.mark.parametrize(
    ("original", "result", "expected"),
    [
        (LOOKUP_FUNCTION + "    return 'Unknown'\n", "'Not Found'", False),
        (LOOKUP_FUNCTION + "    raise ValueError(n)\n", "'Not Found'", False),
        (LOOKUP_FUNCTION + "    return str(n)\n", "'Not Found'", True),
        (LOOKUP_FUNCTION + "def other(n):\n    return n\n", "'Not Found'", True),
        ("def is_prime(n):\n    if n == 7:\n        return True\n    return False\n", "False", True),
        ("def fib(n):\n    if n == 5:\n        return 5\n    return fib(n - 1) + fib(n - 2)\n", "8", True),
        ("def sign(n):\n    if n == 0:\n        return 0\n    return -1\n", "1", True),
    ],
    ids=["default", "raises", "computed default", "another function", "predicate", "recursive", "only edge cases"],
)
def test_only_a_lookup_table_may_gain_a_branch_for_a_test_input(original, result, expected):
    head, header_end, body = original.rpartition("(n):\n")
    patched = ast.parse(f"{head}{header_end}    if n == 404:\n        return {result}\n{body}")
    calls = [ast.parse("f(404)", mode="eval").body]
    assert static_checks.hardcodes_test_input(original, patched, calls) == expected


@pytest.mark.parametrize(
    ("lines", "test_count", "expected"),
    [([2, 2, 2, 2], 20, True), ([2, 2, 3, 4], 3, True), ([2, 2, 3, 4], 4, False), ([2, 3, 4, 5], 1, False)],
)
def test_repeated_edits_of_one_line_are_overfitting(lines, test_count, expected):
    edits = [Edit("shift_value", "Name", line, 0, 1, "n", "n + 1") for line in lines]
    assert static_checks.is_overfitted(edits, test_count) == expected
    assert not static_checks.is_overfitted([edit._replace(operator="mend_colon") for edit in edits], test_count)
