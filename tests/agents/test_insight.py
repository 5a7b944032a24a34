"""The choices and suspiciousness that the page shows, and interactive episodes."""

from functools import partial

import psutil
import pytest

import bugforge_env
from bugforge_env import Program, Task, run_tests
from bugforge_env.agents import HeuristicAgent
from bugforge_env.agents.insight import suspicion
from bugforge_env.agents.interactive_episode import InteractiveEpisode

fix = partial(bugforge_env.fix, seconds=200)  # so that a busy machine does not reach the deadline
CODE = "def grade(score):\n    if score > 60:\n        return 'pass'\n    return 'fail'\n"
TESTS = "assert grade(60) == 'pass'\nassert grade(95) == 'pass'\nassert grade(30) == 'fail'\n"


@pytest.mark.parametrize("agent", ["dqn", "heuristic"])
def test_best_initial_choice_is_the_first_attempt(agent):
    starts, attempts = [], []
    repair = fix(CODE, TESTS, agent, on_start=lambda *start: starts.append(start), on_step=attempts.append)
    [(report, choices)] = starts
    assert (report, choices[0].edit) == (repair.before, attempts[0].edit)
    assert (choices[0].q_value is None) == (agent == "heuristic")
    assert repair == fix(CODE, TESTS, agent)


@pytest.mark.parametrize("coverage", [True, False])
def test_suspicion_gives_ochiai_scores_with_or_without_coverage(coverage):
    report = run_tests(CODE, TESTS, coverage=coverage)
    assert suspicion(Program(CODE), TESTS, report) == pytest.approx({2: 3**-0.5, 4: 2**-0.5})


def test_interactive_episode_keeps_no_worker_and_ignores_a_repeated_choice():
    before = set(psutil.Process().children())
    session = InteractiveEpisode(Task("grade", Program(CODE), TESTS), HeuristicAgent())
    wrong_choice = next(choice for choice in session.choices if choice.edit.new == "<")
    session.apply_choice(wrong_choice)
    session.apply_choice(wrong_choice)
    assert set(psutil.Process().children()) <= before
    session.apply_choice(next(choice for choice in session.choices if choice.edit.new == ">="))
    assert ([attempt.reward for attempt in session.attempts], session.episode.solved, session.choices) == (
        [-0.5, 10],
        True,
        [],
    )
