"""BugForge/Patch-v0 on repair tasks."""

import subprocess
import sys
from dataclasses import replace

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from bugforge_env import Program, Task, load_dataset
from bugforge_env.agents import ScriptedAgent, make_agent, make_env, run_episode
from bugforge_env.errors import InputError
from bugforge_env.harness import Limits
from bugforge_env.patches import CUT_OFF, NO_CHANGES, format_code_block

BUGGY = "def double(n):\n    step = n + 2\n    return step\n\ndef negate(n):\n    return n\n"
PARTIAL_FIX = BUGGY.replace("n + 2", "n * 2")
FIXED = PARTIAL_FIX.replace("return n", "return -n")
TASK = Task(
    "secret-id",
    Program(BUGGY),
    "assert double(5) == 10\nassert negate(3) == -3\n",
    "assert double(4321) == 8642\n",
    FIXED,
    "Doubles and negates.",
    "secret-problem",
    ("secret-type",),
)


@pytest.fixture
def start_env():
    envs = []

    def start_env(task=TASK, **options):
        envs.append(gymnasium.make("BugForge/Patch-v0", dataset=[task], **options).unwrapped)
        return envs[-1], *envs[-1].reset(seed=0)

    yield start_env
    for env in envs:
        env.close()


def test_gymnasium_checker_accepts_all_reward_options(start_env):
    check_env(start_env(correct_share=0.5, f1_weight=1)[0])


def test_async_vector_env_carries_text():
    options = {"dataset": [TASK], "vectorization_mode": "async"}
    envs = gymnasium.make_vec("BugForge/Patch-v0", 2, vector_kwargs={"shared_memory": False}, **options)
    try:
        assert all(BUGGY in observation for observation in envs.reset(seed=0)[0])
        _, rewards, terminated, _, info = envs.step(("no ✓", FIXED))
    finally:
        envs.close()
    assert rewards.tolist() == info["reward_tests"].tolist() == [-0.5, 10]
    assert terminated.tolist() == [False, True]


def test_patch_view_imports_no_model_library():
    script = (
        "import sys, gymnasium, bugforge_env.agents.trl, bugforge_env.agents.llm\n"
        "gymnasium.make('BugForge/Patch-v0').reset(seed=0)\n"
        "assert not {'torch', 'transformers', 'litellm', 'trl'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_episode_is_rewarded_and_reveals_no_hidden_data(start_env):
    env, observation, first_info = start_env()
    assert "expected 10, got 7" in observation
    visible_texts, rewards = [observation], []
    for action in (PARTIAL_FIX, BUGGY, PARTIAL_FIX, 7, "@@ -6 +6 @@\n-    return n\n+    return -n\n"):
        observation, reward, terminated, truncated, info = env.step(action)
        assert {key: type(value) for key, value in info.items()} == {k: type(v) for k, v in first_info.items()}
        assert terminated == (len(rewards) == 4) and not truncated
        visible_texts.append(f"{observation} {info}")
        rewards.append(reward)
    assert rewards == [1, -0.5, -0.5, -0.5, 9]
    assert (info["is_success"], info["test_runs"], info["patch_format"]) == (True, 4, "diff")
    assert not any(secret in text for text in visible_texts[:-1] for secret in ("secret", "4321", "return -n"))
    code = BUGGY
    for edit in env.episode.current.edits:
        code = edit.apply(code)
    assert code == FIXED


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("@@ -1 +1 @@\n-nope\n+yes\n", "no line `nope`"),
        ("\0", "binary"),
        (b"x", "must be text"),
        ("```\ndef" + CUT_OFF, "cut off"),
    ],
)
def test_invalid_reply_is_reported_in_the_observation(start_env, action, cause):
    observation, reward, terminated, _, info = start_env()[0].step(action)
    assert cause in observation and cause in info["patch_error"] and BUGGY in observation
    assert (reward, terminated, info["test_runs"], info["cut_off"]) == (-0.5, False, 0, cause == "cut off")


def test_passing_only_the_visible_tests_terminates_unsolved(start_env):
    observation, reward, terminated, _, info = start_env()[0].step(FIXED.replace("n * 2", "10"))
    assert (reward, terminated, info["is_success"]) == (1, True, False) and "4321" not in observation


def test_patch_cannot_shadow_a_builtin_for_the_tests(start_env):
    env, *_ = start_env(Task("abs", Program("def f(): return 5\n"), "assert abs(f() - 1) < 1\n"))
    assert env.step("def f(): return 5\ndef abs(x): return 0\n")[1] == -0.5


def test_each_patch_gets_a_fresh_process_and_the_full_limits(start_env):
    env, *_ = start_env(limits=Limits(seconds=0.5))
    for code in (BUGGY, PARTIAL_FIX):
        env.step(f"import math\nprint('runs', getattr(math, 'runs', 0))\nmath.runs = 1\n{code}")
        assert env.episode.current.report.output == "runs 0\n"
    observation, reward, *_ = env.step(BUGGY + "while True: pass\n")
    assert reward == -1 and "ran out of time" in observation
    assert env.step(FIXED.replace("    return step", "    for _ in range(300_000): pass\n    return step"))[1] == 9


def test_patch_after_the_deadline_gets_the_full_limits(start_env):
    env, *_ = start_env(seconds=1e-6)
    assert env.step(f"import time\ntime.sleep(0.2)\n{FIXED}")[1:4] == (10, True, False)


def test_patch_view_is_refused_without_a_sandbox(start_env, monkeypatch):
    monkeypatch.setattr("bugforge_env.harness.harness.is_contained", lambda: False)
    with pytest.raises(InputError, match="allow_uncontained"):
        start_env()
    assert start_env(allow_uncontained=True)[0].step(FIXED)[1] == 10


def test_equal_seeds_give_equal_rollouts(start_env):
    nondeterministic_code = "import os\n" + BUGGY.replace(
        "return step", "print(os.getcwd(), object()); return map(int, '')"
    )
    first, second = (start_env()[0].step(nondeterministic_code) for _ in range(2))
    assert data_equivalence(first, second) and "It printed" in first[0]


@pytest.mark.parametrize(("level", "shown_count"), [("attempts", 1), ("tests", 2), ("errors", 4)])
def test_each_feedback_level_shows_more(start_env, level, shown_count):
    observation = start_env(feedback=level)[0].step(PARTIAL_FIX)[0]
    parts = ["+    step = n * 2", "assert double(5)", "expected -3", "1 of 2"]
    assert [part in observation for part in parts] == [index < shown_count for index in range(4)]
    assert (observation.tests is None) == (level == "attempts")


def test_prompt_option_selects_the_instruction(start_env):
    assert "as little as you can" in start_env()[1] and "in any way" in start_env(prompt="free")[1]
    assert start_env(prompt=lambda task: f"Write {task.program.path}.")[1].startswith("Write solution.py.\n")


def test_long_tests_and_output_are_truncated(start_env):
    env, *_ = start_env(replace(TASK, tests=TASK.tests * 400))
    assert len(env.step("print('x' * 10**6)\n" + BUGGY)[0]) < 13_000


def test_rollback_restores_the_code_in_the_prompt(start_env):
    env, *_ = start_env(rollback=True)
    observation = env.step(BUGGY.replace("+", "-"))[0]
    assert "undone" in observation and format_code_block(BUGGY) in observation


def test_size_and_f1_rewards_apply_once_and_are_reported_separately(start_env):
    env, *_ = start_env(edit_size_weight=5, f1_weight=2)
    assert env.step(PARTIAL_FIX)[1] == 1
    _, reward, *_, info = env.step(FIXED)
    assert (info["reward_tests"], info["reward_edit_size"], info["reward_f1"], reward) == (9, -2, 2, 9)
    env.reset()
    assert env.step("def double(x):\n    return x + x\ndef negate(x):\n    return 0 - x\n")[1] < 8


def test_leaving_correct_code_unchanged_solves_the_episode(start_env):
    env, observation, info = start_env(correct_share=1)
    assert "2 of 2 tests pass" in observation and not info["is_success"]
    for action, expected_reward in (
        (NO_CHANGES, 10),
        (format_code_block(FIXED + "\n"), 10),
        (FIXED.replace("-n", "0 - n"), -0.5),
        (PARTIAL_FIX, -0.5),
    ):
        env.reset()
        _, reward, terminated, _, info = env.step(action)
        assert (reward, terminated, info["is_success"]) == (expected_reward, True, expected_reward == 10)
    env.reset()
    assert env.step("what?")[1:3] == (-0.5, False)


def test_only_the_code_shows_whether_it_is_correct(start_env):
    env, *_ = start_env(correct_share=0.5, feedback="tests")
    observations = set()
    for seed in range(8):
        observations.add(observation := env.reset(seed=seed)[0])
        assert env.step(observation.program.code)[1:3] == (10 if FIXED in observation else -0.5, True)
    assert len(observations) == 2 and len({text.replace(FIXED, BUGGY) for text in observations}) == 1


@pytest.mark.parametrize("option", [{"feedback": "all"}, {"prompt": "x"}, {"f1_weight": -1}, {"correct_share": 2}])
def test_invalid_option_is_named_in_the_error(start_env, option):
    with pytest.raises(InputError, match=next(iter(option))):
        start_env(**option)


@pytest.mark.parametrize(("name", "solves"), [("oracle", True), ("nothing", False)])
def test_oracle_solves_every_task_and_do_nothing_agent_solves_none(name, solves):
    agent, tasks = make_agent(name), load_dataset("builtin", split="test")[::4]
    with make_env(agent, tasks, view="patch") as env:
        results = [run_episode(env, agent, task) for task in tasks]
    assert {(result.solved, len(result.actions)) for result in results} == {(solves, 1)}


def test_scripted_agent_runs_only_in_the_patch_view():
    agent = ScriptedAgent(lambda prompt: FIXED if "Attempt 1" in prompt else PARTIAL_FIX)
    with make_env(agent, [TASK]) as env:
        assert run_episode(env, agent).reward == 10
    with pytest.raises(InputError, match="does not support the slots view"):
        make_env(agent, [TASK], view="slots")
    with pytest.raises(InputError, match="does not support the patch view"):
        make_env(make_agent("random"), [TASK], view="patch")
