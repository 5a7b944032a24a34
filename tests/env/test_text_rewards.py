"""No sequence of replies returns more than solving at once, and rewards do not depend on other tasks or threads."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from threading import Barrier

import pytest

from bugforge_env import DebuggerEnv, Program, Task
from bugforge_env.agents.trl import PatchReward, environment_factory
from bugforge_env.harness import Harness

ASSERTS = [f"assert square({n}) == {n * n}\n" for n in range(1, 14)]
FIX = "def square(x):\n    return x * x\n"
TASK = Task("square", Program("def square(x):\n    return -1\n"), "".join(ASSERTS), "assert square(20) == 400\n", FIX)
STAGED = replace(TASK, goal="implement", stages=tuple("".join(ASSERTS[:count]) for count in range(1, 13)))


def make_partial_fix(max_input):
    return f"def square(x):\n    return x * x if x <= {max_input} else -1\n"


@pytest.fixture(scope="module")
def harness():
    with Harness(allow_uncontained=True) as harness:
        yield harness


def collect_rewards(harness, task, replies):
    env = DebuggerEnv([task], view="patch", harness=harness)
    env.reset(seed=0)
    return [env.step(reply)[1] for reply in replies]


@pytest.mark.parametrize("task", [TASK, STAGED], ids=["repair", "staged"])
def test_partial_fixes_return_no_more_than_the_same_result_at_once(harness, task):
    partial_fixes = [make_partial_fix(count) for count in range(1, 14)]
    assert collect_rewards(harness, task, [FIX]) == [10]
    assert collect_rewards(harness, task, [*partial_fixes[:3], FIX]) == [1, 0, 0, 9]
    assert sum(collect_rewards(harness, task, partial_fixes)) == 1
    assert collect_rewards(harness, task, partial_fixes[-1:]) == [1]


def test_trl_environment_returns_at_most_10_in_every_rollout(harness):
    environment = environment_factory([TASK], harness=harness)()
    for _ in range(2):
        environment.reset("square", 0)
        for reply in (make_partial_fix(1), make_partial_fix(2), FIX):
            environment.submit_patch(reply)
        assert environment.get_reward() == 10


def test_patch_reward_runs_threads_in_parallel_with_serial_results(harness):
    barrier = Barrier(4, timeout=60)

    def wait_for_other_threads(task):
        barrier.wait()
        return "Fix it."

    reward = PatchReward([TASK], harness=harness, prompt=wait_for_other_threads)
    replies = [FIX, make_partial_fix(2), "no idea", FIX] * 2
    with ThreadPoolExecutor(4) as pool:
        rewards = list(pool.map(lambda reply: reward(None, [reply], ["square"], [0])[0], replies))
    assert rewards == [10, 1, -0.5, 10] * 2


def test_edit_budget_is_not_taken_from_a_task_with_another_goal(harness):
    fix = "def total(n):\n    s = 0\n    for i in range(n):\n        s += i\n    return s\n"
    task = Task("total", Program(fix.replace("s = 0", "s = 1")), "assert total(2001) == 2001000\n", reference=fix)
    collect_rewards(harness, replace(task, goal="implement"), [])
    env = DebuggerEnv([task], harness=harness)
    env.reset(seed=0)
    slot = [candidate and candidate.make_program().code for candidate in env.view.list_candidates()].index(fix)
    assert env.step(slot)[1] == 10


def test_allow_uncontained_does_not_change_the_callers_harness(monkeypatch):
    monkeypatch.setattr("bugforge_env.harness.harness.is_contained", lambda: False)
    with Harness() as shared, closing(DebuggerEnv([TASK], view="patch", harness=shared, allow_uncontained=True)) as env:
        env.reset(seed=0)
        assert env.step(FIX)[1] == 10 and not shared.allow_uncontained


@pytest.mark.parametrize("goal", ["repair", "implement"])
def test_later_stages_are_hidden_until_the_current_one_passes(harness, goal):
    env = DebuggerEnv([replace(STAGED, goal=goal)], view="patch", harness=harness)
    assert "square(2)" not in env.reset(seed=0)[0]
    prompt = env.step(make_partial_fix(1))[0]
    assert "square(2)" in prompt and "square(3)" not in prompt and "square(2)" in env.view.get_last_feedback()
