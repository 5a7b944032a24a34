"""Invalid tasks and out-of-range actions end in a clear error or a legal step."""

from dataclasses import replace

import pytest

from bugforge_env import DebuggerEnv, Program, Task
from bugforge_env.agents import OracleAgent, make_env, run_episode
from bugforge_env.agents.baselines import HeuristicAgent
from bugforge_env.agents.interactive_episode import InteractiveEpisode
from bugforge_env.dataset import check_task
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.evaluation import evaluate
from bugforge_env.harness import Harness

TASK = Task("add", Program("def add(a, b):\n    return a - b\n"), "assert add(2, 3) == 5\n")


@pytest.fixture(scope="module")
def harness():
    with Harness() as harness:
        yield harness


@pytest.mark.parametrize("action", [(0, 1), None, "first"])
def test_non_integer_action_is_refused_and_costs_no_step(harness, action):
    env = DebuggerEnv([TASK], harness=harness)
    env.reset(seed=0)
    with pytest.raises(InputError, match=f"one integer, not {type(action).__name__}"):
        env.step(action)
    assert (env.episode.step_count, env.step(0)[4]["test_runs"]) == (0, 1)


def test_reset_raises_if_a_dataset_function_makes_only_invalid_tasks(harness):
    env = DebuggerEnv(lambda rng, harness: replace(TASK, defect="no tests"), harness=harness)
    with pytest.raises(InputError, match=r"invalid tasks in a row \(add: no tests"):
        env.reset(seed=0)


def test_log_lines_hold_no_control_characters(harness, caplog):
    env = DebuggerEnv([replace(TASK, id="a\x1b[2J\r\nb", defect="100%s")], harness=harness)
    with pytest.raises(InputError):
        env.reset(seed=0)
    assert caplog.messages == [r"left out a\x1b[2J\x0d\nb: 100%s"]


@pytest.mark.parametrize("hidden_tests", ["assert add(1, 1 == 2", "x = 1"])
def test_unusable_hidden_tests_make_a_task_without_reference_invalid(harness, tmp_path, hidden_tests):
    task = replace(TASK, id="broken", hidden_tests=hidden_tests)
    with pytest.raises(InvalidTaskError, match="hidden tests are unusable"):
        check_task(task, harness)
    with pytest.raises(InvalidTaskError, match="hidden tests are unusable"):
        InteractiveEpisode(task, HeuristicAgent())
    summary = evaluate(["heuristic"], [task, TASK], out=tmp_path).summary
    assert (summary.tasks, list(summary.invalid)) == (1, ["broken"])


def test_oracle_repairs_two_syntax_errors(harness):
    fix = "def sign(x):\n    if x < 0:\n        return -1\n    return 1\n"
    task = Task("sign", Program(fix.replace(":", "")), "assert sign(-2) == -1\nassert sign(2) == 1\n", reference=fix)
    agent = OracleAgent()
    assert run_episode(make_env(agent, [task], harness=harness), agent).solved


def test_patch_that_makes_hidden_tests_unusable_is_not_solved():
    hidden_tests = "import unittest\nclass T(unittest.TestCase):\n    @unittest.skipIf(add(0, 0), 'no')\n    def test_add(self):\n        assert add(1, 1) == 2\n"
    env = DebuggerEnv([replace(TASK, hidden_tests=hidden_tests)], view="patch", allow_uncontained=True)
    with env:
        env.reset(seed=0)
        assert env.step("def add(a, b):\n    return 5\n")[1:3] == (1, True)


@pytest.mark.parametrize(("goal", "cause"), [("fix", "unknown goal 'fix'"), ("discover", "has no web app")])
def test_task_with_an_unusable_goal_is_refused(harness, goal, cause):
    with pytest.raises(InputError, match=cause):
        DebuggerEnv([TASK], view="patch", harness=harness).reset(options={"task": replace(TASK, goal=goal)})
