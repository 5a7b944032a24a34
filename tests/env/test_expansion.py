"""Expansion of the candidate queue: variants that made progress, and synthesis edits."""

from bugforge_env import DebuggerEnv, Program, Task, run_tests
from bugforge_env.agents import HeuristicAgent, make_env, run_episode
from bugforge_env.env.candidates.progress import estimate_progress
from bugforge_env.fix_actions import OPERATORS

PRICE = """\
def price(items, fee):
    total = 0
    for index in range(len(items) + 1):
        total += items[index]
    return total - fee
"""
PRICE_TESTS = "assert price([30, 41], 5) == 76\nassert price([7, 12, 90], 13) == 122\nassert price([55], 21) == 76\n"
UNSOLVABLE_TASK = Task("t", Program(PRICE), "assert price([1], 2) == 'never'\nassert price([4, 1], 2) == 'ever'")


def run_heuristic(task, **options):
    attempts, agent = [], HeuristicAgent()
    with make_env(agent, [task], **{"max_steps": 600, **options}) as env:
        return run_episode(env, agent, task, on_step=attempts.append), attempts


def test_two_bugs_are_fixed_although_neither_edit_alone_passes_a_test():
    task = Task("t", Program(PRICE), PRICE_TESTS)
    assert not run_heuristic(task, widen_after=None)[0].solved
    result, attempts = run_heuristic(task)
    assert result.solved
    assert {edit.line for edit in result.final.edits} == {3, 5}
    assert [attempt.reward > 0 for attempt in attempts].count(True) == 1


def test_syntax_repair_is_expanded_without_widen_after():
    code = "def double(n)\n    return n * 3\n"
    result, _ = run_heuristic(
        Task("t", Program(code), "assert double(4) == 8\nassert double(5) == 10"), widen_after=None
    )
    assert result.final.program.code == "def double(n):\n    return n * 2\n"


def test_progress_is_higher_for_results_closer_to_the_expected_value():
    def compute_progress(before, after):
        return estimate_progress(
            *(run_tests(f"def f(): return {value}", "assert f() == 10") for value in (before, after))
        )

    assert (
        compute_progress("1 / 0", 3)
        > compute_progress(3, 9)
        > compute_progress(3, 1)
        > compute_progress(3, "1 + 2")
        > 0
    )
    assert compute_progress(3, "1 / 0") == compute_progress(3, ")") == 0


def test_synthesis_edits_follow_non_improving_steps_and_no_program_runs_twice():
    _, attempts = run_heuristic(UNSOLVABLE_TASK, widen_after=30)
    is_synthesis = [OPERATORS[attempt.edit.operator].is_synthesis for attempt in attempts]
    assert is_synthesis.index(True) >= 30
    assert len({attempt.result.program.code for attempt in attempts}) == len(attempts) == 600
    with DebuggerEnv([UNSOLVABLE_TASK], slots=4096) as env:
        env.reset()
        assert not any(
            OPERATORS[candidate.edit.operator].is_synthesis for candidate in env.view.list_candidates() if candidate
        )
