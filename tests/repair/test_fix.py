"""`fix` on single files."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

import pytest

import bugforge_env
from bugforge_env.agents import HeuristicAgent
from bugforge_env.errors import InputError, InvalidTestsError

fix = partial(bugforge_env.fix, seconds=200)  # so that a busy machine does not reach the deadline
BUGGY = "def total(xs):\n    result = 1  # the sum so far\n    for x in xs:\n        result += x\n    return result\n"
FIXED = BUGGY.replace("= 1", "= 0")
TESTS = "assert total([]) == 0\nassert total([1, 2]) == 3\nassert total([5]) == 5\n"


@pytest.mark.parametrize("agent", ["dqn", "heuristic", "random"])
def test_fix_repairs_a_bug_reproducibly(agent):
    attempts = []
    repair = fix(BUGGY, TESTS, agent, on_step=attempts.append)
    assert (repair.status, repair.passed, repair.total, repair.before.passed) == ("fixed", 3, 3, 0)
    assert len(attempts) < repair.test_runs < 1_000
    assert not any(attempt.result.report.all_passed for attempt in attempts[: repair.found_after - 1])
    assert fix(repair.code, TESTS).status == "already-passing"
    assert fix(BUGGY, TESTS, agent) == repair


@pytest.mark.parametrize(
    "reformat", [lambda s: s.replace("\n", "\r\n"), lambda s: "\ufeff" + s, lambda s: s.replace("    ", "\t")]
)
def test_fix_keeps_line_endings_byte_order_mark_and_tabs(reformat):
    assert fix(reformat(BUGGY), reformat(TESTS), "heuristic").code == reformat(FIXED)


def test_failed_search_leaves_the_code_unchanged():
    repair = fix(BUGGY, TESTS + "assert total([]) == 'never'", max_runs=20)
    assert (repair.status, repair.code, repair.diff, repair.test_runs, repair.passed) == ("not-fixed", BUGGY, "", 20, 0)


def test_failed_search_reports_the_original_syntax_error():
    repair = fix("def total(xs)\n", TESTS, "heuristic", max_runs=3)
    assert (repair.status, repair.after.error_line) == ("not-fixed", 1)


def test_slow_passing_code_is_unchanged():
    code = "def f(n):\n    t = 0\n    for i in range(n):\n        t += 1\n    return t\n"
    repair = fix(code, "assert f(3_000_000) == 3_000_000")
    assert (repair.status, repair.code, repair.test_runs) == ("already-passing", code, 0)


def test_fix_repairs_an_endless_loop():
    code = "def f(n):\n    while n > 0:\n        n += 1\n    return n\n"
    assert fix(code, "assert f(3) == 0\nassert f(-2) == -2\nassert f(0) == 1 - 1", "heuristic").status == "fixed"


def test_fix_finds_a_patch_that_runs_far_longer_than_the_bug():
    code = "def f(n):\n    t = 0\n    while n < 0:\n        t += n % 7\n        n -= 1\n    return t\n"
    tests = f"assert f(20_000) == {sum(n % 7 for n in range(20_001))}"
    assert fix(code, tests, "heuristic").status == "fixed"


def test_fix_repairs_a_slow_program():
    code = "def f(n):\n    t = 1\n    for i in range(n):\n        t += 2\n    return t\n"
    assert fix(code, "assert f(200_000) == 400_000\nassert f(100_001) == 200_002", "heuristic").status == "fixed"


def test_fix_runs_no_candidate_after_the_deadline():
    repair = fix(BUGGY, TESTS, seconds=1e-9)
    assert (repair.status, repair.code, repair.test_runs) == ("not-fixed", BUGGY, 0)


def test_fix_stops_when_should_stop_returns_true():
    stop = Event()
    repair = fix(BUGGY, "assert total([]) == 'x'", "heuristic", on_step=lambda _: stop.set(), should_stop=stop.is_set)
    assert (repair.status, repair.code, repair.test_runs) == ("not-fixed", BUGGY, 1)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs os.sched_setaffinity")
def test_batches_count_every_run_and_do_not_depend_on_the_core_count():
    batch_sizes = []

    class RecordingAgent(HeuristicAgent):
        def rank_actions(self, observation, mask, max_count):
            batch_sizes.append(max_count)
            return super().rank_actions(observation, mask, max_count)

    def list_tried_edits():
        attempts = []
        repair = fix(BUGGY, "assert total([1]) == 'x'", RecordingAgent(), max_runs=150, on_step=attempts.append)
        assert repair.test_runs == len(attempts) == 150
        return [attempt.edit for attempt in attempts]

    cores, parallel_edits = os.sched_getaffinity(0), list_tried_edits()
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert list_tried_edits() == parallel_edits
    finally:
        os.sched_setaffinity(0, cores)
    assert max(batch_sizes) >= 10


@pytest.mark.parametrize("size", [20_000, 400_000])
def test_retry_finds_a_slow_fix_after_a_syntax_repair(size):
    code = "def total(n)\n    result = 1\n    for i in range(n):\n        result += i\n    return result\n"
    repair = fix(code, f"assert total({size}) == {size * (size - 1) // 2}", "heuristic")
    assert repair.status == "fixed"
    assert "def total(n):" in repair.code


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"tests": ""}, InvalidTestsError, "empty"),
        ({"code": "x = " + "[" * 500}, InputError, "nested"),
        ({"code": "#" * 600_000}, InputError, "limit"),
        ({"agent": "nobody"}, InputError, "heuristic"),
        ({"agent": "heuristic", "llm": "random"}, InputError, "must write patches"),
        ({"seconds": 0}, InputError, "seconds"),
        ({"max_runs": 0}, InputError, "max_runs"),
    ],
)
def test_fix_names_the_cause_of_bad_input(options, error, cause):
    with pytest.raises(error, match=cause):
        fix(**{"code": BUGGY, "tests": TESTS, **options})


def test_long_file_is_edited_only_in_functions_that_failing_tests_execute():
    other_classes = "".join(
        f"class C{n}:\n    def g(self, é):\n        '''doc\nstring'''\n        return é + {n}\n\n" for n in range(300)
    )
    proposed_lines = []
    repair = fix(
        other_classes + BUGGY + other_classes,
        TESTS,
        "heuristic",
        on_start=lambda _, choices: proposed_lines.extend(choice.edit.line for choice in choices),
    )
    assert repair.code == other_classes + FIXED + other_classes
    assert set(proposed_lines) <= set(range(1801, 1806))


def test_concurrent_calls_give_the_results_of_serial_calls():
    programs = [BUGGY, BUGGY.replace("+=", "-="), BUGGY.replace("xs):", "xs)"), BUGGY + "print(total(input()))\n"]

    def run_fix(code):
        return fix(code, TESTS, max_runs=15, seed=3)

    with ThreadPoolExecutor(8) as pool:
        concurrent_repairs = list(pool.map(run_fix, programs * 2))
    assert concurrent_repairs == list(map(run_fix, programs)) * 2
    assert concurrent_repairs[0].code == FIXED


@pytest.mark.parametrize(
    ("attributes", "error", "cause"),
    [
        ({"env_options": {"slot": 3}}, TypeError, "slot"),
        ({"views": ("patch",)}, InputError, "does not support the slots"),
    ],
)
def test_fix_checks_the_options_of_a_custom_agent(attributes, error, cause):
    with pytest.raises(error, match=cause):
        fix(BUGGY, TESTS, type("CustomAgent", (HeuristicAgent,), attributes)())
