"""The work limit detects an edit that loops forever on a hidden test, and an edit that is only slow still passes."""

import pytest

from bugforge_env import Program, Task
from bugforge_env.evaluation import evaluate
from bugforge_env.harness import Harness, Limits
from bugforge_env.validation.hidden_tests import edit_passes_hidden_tests, run_hidden_tests

FORMULA = "def f(n):\n    return n * (n - 1) // 2\n"
LOOP = "def f(n):\n    total = 0\n    for i in range(n):\n        total += i\n    return total\n"
ENDLESS = "def f(n):\n    while n > 50:\n        pass\n    return 190\n"
BUILTIN_SUM = "def f(n):\n    return sum(range(n))\n"


def make_task(reference, n):
    hidden_tests = f"assert f(20) == 190\nassert f({n}) == {n * (n - 1) // 2}\n"
    return Task("sum", Program(LOOP.replace("= 0", "= 1")), "assert f(20) == 190\n", hidden_tests, reference)


@pytest.mark.parametrize(
    ("reference", "code", "n", "passes"),
    [
        (FORMULA, ENDLESS, 100, False),
        (FORMULA, LOOP, 400_000, True),
        (FORMULA, LOOP, 2_000_000, False),
        (FORMULA, BUILTIN_SUM, 5_000_000, True),
        (LOOP, LOOP, 2_000_000, True),
    ],
)
def test_edit_is_limited_by_work_only_if_the_reference_executes_few_lines(reference, code, n, passes):
    with Harness() as harness:
        limits = Limits(seconds=3600, total_seconds=3600)
        assert edit_passes_hidden_tests(make_task(reference, n), Program(code), harness, limits) == passes


def test_evaluation_scores_under_the_full_limits(tmp_path):
    record = evaluate("heuristic", [make_task(FORMULA, 2_000_000)], out=tmp_path).records["heuristic", "sum"]
    assert record.code == LOOP and record.steps[-1].reward == 1 and record.solved


@pytest.mark.parametrize("options", [{}, {"untrusted": True, "reference": "def f(n):\n    return n\n"}])
def test_every_case_runs_when_hidden_tests_are_distributed_over_the_cores(options):
    hidden_tests = "cases = range(9)\n" + "".join(f"assert f(cases[{n}]) == {n}\n" for n in range(9))
    task = Task("id", Program("def f(n):\n    pass\n"), "assert f(0) == 0", hidden_tests, hidden_screen="assert 1")
    with Harness() as harness:
        programs = [Program(f"def f(n):\n    return n + (n == {wrong_case})\n") for wrong_case in range(10)]
        assert [run_hidden_tests(task, program, harness, **options) for program in programs] == [False] * 9 + [True]


@pytest.mark.parametrize(
    ("code", "hidden_tests"),
    [
        ("def f(n, memo={}):\n    return memo.setdefault(n // 2, n)", "assert f(0) == 0\nassert f(1) == 1\n"),
        ("memo = {}\ndef f(n):\n    return memo.setdefault(n // 2, n)", "assert f(0) == 0\nassert f(1) == 1\n"),
        (
            "last = 0\ndef f(n):\n    global last\n    last += 1\n    return last",
            "assert f(0) == 1\nassert f(1) == 1\n",
        ),
        ("def f(n):\n    return 0", "def test_one():\n    assert f(1) == 1\n"),
    ],
)
def test_verdict_does_not_depend_on_the_core_count(code, hidden_tests):
    task = Task("id", Program("def f(n):\n    pass\n"), "assert f(0) == 0", hidden_tests, hidden_screen="assert 1")
    with Harness() as harness:
        assert not run_hidden_tests(task, Program(code), harness)
