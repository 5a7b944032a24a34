"""Rewards, rollback and what an agent may see, in Debugger-v0 and Classic-v0."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from bugforge_env import DebuggerEnv, Program, Task, load_dataset
from bugforge_env.agents import OracleAgent, make_env, run_episode
from bugforge_env.env.features import FEATURES
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.fix_actions import CLASSIC, OPERATORS, propose

CORRECT = """\
def count(n):
    if n < 0:
        return 0
    total = 1
    while n > 0:
        n -= 1
        total += 2
    return total
"""
ONE_BUG = CORRECT.replace("total += 2", "total -= 2")
TWO_BUGS = ONE_BUG.replace("return 0", "return 1")
TESTS = "assert count(-1) == 0\nassert count(0) == 1\nassert count(2) == 5\nassert count(3) == 7\n"


def start_env(code, hidden_tests=None, **options):
    env = DebuggerEnv([Task("t", Program(code), TESTS, hidden_tests, CORRECT)], **{"slots": 512, **options})
    env.reset(seed=0)
    return env


def step_to_code(env, code):
    """Take the action that results in `code`."""
    codes = [candidate and candidate.make_program().code for candidate in env.view.list_candidates()]
    return env.step(codes.index(code))


def test_steps_are_rewarded_and_non_improving_edits_are_rolled_back():
    env = start_env(TWO_BUGS)
    assert step_to_code(env, TWO_BUGS.replace("n > 0", "n > 1"))[1:3] == (-0.5, False)
    assert step_to_code(env, TWO_BUGS.replace("n -= 1", "n += 1"))[1] == -1
    assert env.step(511)[1] == -0.5
    assert (env.episode.current.program.code, env.episode.test_runs) == (TWO_BUGS, 2)
    assert step_to_code(env, ONE_BUG)[1:3] == (1, False)
    _, reward, terminated, truncated, info = step_to_code(env, CORRECT)
    assert (reward, terminated, truncated, info["is_success"], info["passed"]) == (10, True, False, True, 4)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_breaking_and_fixing_a_test_earns_nothing():
    env = start_env(ONE_BUG, rollback=False)
    assert [step_to_code(env, code)[1] for code in (TWO_BUGS, ONE_BUG, TWO_BUGS, ONE_BUG)] == [-0.5] * 4


def test_passing_only_the_visible_tests_ends_unsolved():
    task = Task(
        "t", Program("def f(n): return n - 2"), "assert f(2) == 4", "assert f(3) == 5", "def f(n): return n + 2"
    )
    env = DebuggerEnv([task])
    env.reset()
    _, reward, terminated, _, info = step_to_code(env, "def f(n): return n * 2")
    assert (reward, terminated, info["is_success"]) == (1, True, False)


def test_edits_of_earlier_variants_remain_after_a_misleading_improvement():
    code = "def f(n): return n - 2"
    env = DebuggerEnv([Task("t", Program(code), "assert f(2) == 4\nassert f(3) == 5")])
    env.reset()
    assert step_to_code(env, "def f(n): return n * 2")[1] == 1
    assert step_to_code(env, "def f(n): return n + 2")[1] == 10
    assert [edit.describe() for edit in env.episode.current.edits] == ["line 1: `-` became `+`"]


def test_every_edit_is_reached_once_through_two_slots():
    env = DebuggerEnv([Task("t", Program(ONE_BUG), "assert count(2) == 'never'")], slots=2, max_steps=None)
    env.reset()
    tried_edits, terminated = [], False
    while not terminated:
        observation, _, terminated, _, _ = env.step(0)
        tried_edits.append(env.last_attempt.edit)
    assert sorted(tried_edits) == sorted(
        proposal.edit for proposal in propose(ONE_BUG) if not OPERATORS[proposal.edit.operator].is_synthesis
    )
    assert observation["action_mask"].tolist() == [1, 0]


def test_episode_terminates_at_max_steps():
    env = start_env(ONE_BUG, max_steps=2)
    assert [env.step(511)[2:4] for _ in range(2)] == [(False, False), (True, False)]


def test_suspiciousness_follows_coverage_and_the_traceback():
    def get_feature_by_line(code, feature):
        env = start_env(code)
        column = env.view.observe()["features"].reshape(512, -1)[:, FEATURES.index(feature)]
        edits = [candidate.edit for candidate in env.view.list_candidates() if candidate]
        # An edit that moves a statement may start on another line.
        single_line_edits = [
            (edit, value) for edit, value in zip(edits, column, strict=False) if "\n" not in edit.old + edit.new
        ]
        return {edit.line: round(float(value), 2) for edit, value in single_line_edits}, edits[0].line

    assert get_feature_by_line(ONE_BUG, "ochiai") == (
        {2: 0.71, 3: 0, 4: 0.82, 5: 0.82, 6: 1, 7: 1, 8: 0.82},
        pytest.approx(6, abs=1),
    )
    raising_fractions, first_edit_line = get_feature_by_line(
        CORRECT.replace("total += 2", "total += 2 // 0"), "raised_here"
    )
    assert ([line for line, fraction in raising_fractions.items() if fraction], first_edit_line) == ([7], 7)


def test_earlier_attempts_appear_in_the_features():
    env = start_env(TWO_BUGS)
    observation = step_to_code(env, TWO_BUGS.replace("n < 0", "n <= 0"))[0]
    rows = observation["features"].reshape(512, -1)
    tried_lines = {
        candidate.edit.line
        for candidate, row in zip(env.view.list_candidates(), rows, strict=True)
        if row[FEATURES.index("same_line_tried")]
    }
    assert tried_lines == {2}


def test_observations_reveal_nothing_of_the_reference():
    plain_task = Task("a", Program(TWO_BUGS), TESTS, None, CORRECT)
    other_reference = CORRECT.replace("total = 1", "total = 2 - 1")
    annotated_task = replace(
        plain_task, id="off_by_one/7", hidden_tests="assert count(9) == 19", reference=other_reference, bug_types=("x",)
    )

    def collect_observations(task):
        env = DebuggerEnv([task], tokens=True, render_mode="ansi")
        return [env.reset(seed=0), *(env.step(40) for _ in range(10)), env.render()]

    assert data_equivalence(collect_observations(plain_task), collect_observations(annotated_task), exact=True)


def test_invalid_tasks_are_reported_and_excluded():
    valid_task = Task("valid", Program(ONE_BUG), TESTS, None, CORRECT)
    invalid_tasks = [
        replace(valid_task, id="passes", program=Program(CORRECT)),
        replace(valid_task, id="wrong reference", reference=ONE_BUG),
        replace(valid_task, id="no tests", tests="x = 1", reference=None),
        replace(valid_task, id="too long a chain", program=Program(ONE_BUG + "x = " + " and ".join("1" * 400))),
    ]
    env = DebuggerEnv([valid_task, *invalid_tasks])
    for seed in range(30):
        env.reset(seed=seed)
        assert env.task is valid_task
    assert env.tasks.invalid.keys() == {task.id for task in invalid_tasks}
    with pytest.raises(InvalidTaskError, match="already passes"):
        env.reset(options={"task": "passes"})
    with pytest.raises(InputError, match="no valid task"):
        DebuggerEnv(invalid_tasks).reset()
    with pytest.raises(InputError, match="no task with the id"):
        env.reset(options={"task": "absent"})


def test_render_shows_the_last_edit_and_the_failures():
    env = start_env(TWO_BUGS, render_mode="ansi")
    step_to_code(env, ONE_BUG)
    text = env.render()
    assert "2 of 4 tests pass" in text
    assert "line 3: `1` became `0`, kept (reward +1)" in text
    assert "expected 5, got -3" in text


def test_oracle_solves_every_classic_bug():
    tasks = [task for task in load_dataset("builtin") if len(task.bug_types) == 1 and task.bug_types[0] in CLASSIC[:7]]
    agent = OracleAgent()
    with make_env(agent, tasks, max_steps=2) as env:
        assert [task.id for task in tasks[::5] if not run_episode(env, agent, task).solved] == []


def test_classic_view_keeps_every_edit_and_encodes_the_result(tiny_encoder):
    env = DebuggerEnv([Task("t", Program(ONE_BUG), TESTS)], view="classic", encoder=tiny_encoder, max_steps=4)
    first_observation, info = env.reset()
    assert first_observation[-3:].tolist() == [0.5, 0, 1]
    assert info["action_mask"].tolist() == [1, 0, 0, 0, 1, 1, 1, 1]
    observation, reward, *_ = env.step(CLASSIC.index("invert_conditional"))
    assert reward == -0.5
    assert "if not (n < 0)" in env.episode.current.program.code  # kept, although fewer tests pass
    assert observation[-1] == 0.75
    assert not np.array_equal(first_observation[:-3], observation[:-3])
