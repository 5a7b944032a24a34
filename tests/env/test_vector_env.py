"""`gymnasium.make_vec` gives the rollouts of the synchronous vector environment, and meets its contract."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path
from random import Random
from threading import Lock

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from polling import wait_until

from bugforge_env import DebuggerEnv, Program, Task, load_dataset
from bugforge_env.env.features.program_edits import _cache as edit_cache
from bugforge_env.env.vector import DebuggerVectorEnv
from bugforge_env.errors import InputError

ENV_COUNT = 5
SCRIPT = Task("script", Program("print(int(input()) + 1)\n"), "__script__ = True\nassert run_script('3') == '6\\n'")
PASSING = Task("passing", Program("x = 1\n"), "assert x")
TASKS = [*load_dataset("builtin", split="test")[::12], SCRIPT, PASSING]
OPTIONS = {"dataset": TASKS, "max_steps": 6, "slots": 16, "tokens": True, "render_mode": "ansi"}


def make_both(env_id="BugForge/Debugger-v0", mode=AutoresetMode.NEXT_STEP, **options):
    envs = gymnasium.make_vec(env_id, ENV_COUNT, workers=2, autoreset_mode=mode, **options)
    return envs, gymnasium.make_vec(env_id, ENV_COUNT, "sync", {"autoreset_mode": mode}, **options)


def list_worker_processes():
    return [child for child in psutil.Process().children() if "serve_messages" in " ".join(child.cmdline())]


def collect_rollout(envs, step_count, before_step=lambda _: None):
    rng, rollout = np.random.default_rng(0), [envs.reset(seed=7)]
    for step in range(step_count):
        before_step(step)
        rollout.append(envs.step(rng.integers(rollout[-1][0]["action_mask"].sum(axis=1))))
        is_done = rollout[-1][2] | rollout[-1][3]
        if envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED and is_done.any():
            rollout.append(envs.reset(options={"reset_mask": is_done}))
    return rollout


@pytest.fixture(scope="module")
def both():
    envs, sync_envs = make_both(**OPTIONS)
    with closing(envs), closing(sync_envs):
        yield envs, sync_envs


@pytest.mark.parametrize("mode", AutoresetMode)
def test_rollout_equals_the_synchronous_one_even_if_a_worker_is_killed(mode):
    existing_workers = list_worker_processes()
    envs, sync_envs = make_both(mode=mode, max_episode_steps=5, **OPTIONS)

    def kill_worker(step):
        if step in (5, 8):  # at the end of an episode, and in the middle of one
            next(worker for worker in list_worker_processes() if worker not in existing_workers).kill()

    with closing(envs), closing(sync_envs):
        rollout = collect_rollout(envs, 20, kill_worker)
        assert data_equivalence(rollout, collect_rollout(sync_envs, 20), exact=True)
    assert sum(step[3].sum() for step in rollout if len(step) == 5) > ENV_COUNT


def test_spaces_and_metadata_equal_the_synchronous_ones(both):
    envs, sync_envs = both
    assert type(envs) is DebuggerVectorEnv and envs.spec.id == "BugForge/Debugger-v0"
    for name in "num_envs observation_space action_space single_observation_space single_action_space metadata".split():
        assert getattr(envs, name) == getattr(sync_envs, name)
    assert envs.reset(seed=[3, 1, 4, 1, 5])[0] in envs.observation_space


def test_calls_and_attributes_reach_every_environment(both):
    for envs in both:
        envs.reset(seed=1, options={"task": "script"})
        envs.set_attr("label", list("abcde"))
    for name in ("label", "action_masks", "render", "task"):
        np.testing.assert_equal(both[0].call(name), both[1].call(name))


def test_later_steps_do_not_change_an_observation(both):
    envs, _ = both
    observation = envs.reset(seed=0)[0]
    features = observation["features"].copy()
    assert not np.array_equal(envs.step([0] * ENV_COUNT)[0]["features"], features)
    np.testing.assert_array_equal(observation["features"], features)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda envs: envs.step([0]), "actions must have 5 items"),
        (lambda envs: envs.step([0, 0, 0, 0, "text"]), "an action must be one integer"),
        (lambda envs: envs.reset(seed=[1]), "seed must have 5 items"),
        (lambda envs: envs.reset(options={"reset_mask": np.ones(5)}), "reset_mask must hold 5 booleans"),
        (lambda envs: envs.reset(options={"task": "unknown"}), "no task with the id 'unknown'"),
    ],
)
def test_bad_input_is_named_and_leaves_the_environments_usable(both, call, message):
    envs, sync_envs = both
    envs.reset(seed=0)
    with pytest.raises(InputError, match=message):
        call(envs)
    assert data_equivalence(collect_rollout(envs, 2), collect_rollout(sync_envs, 2), exact=True)


@pytest.mark.parametrize(("options", "message"), [({"slots": 0}, "slots must be"), ({"workers": 0}, "workers must be")])
def test_bad_option_is_named_and_leaves_no_worker(options, message):
    existing_workers = list_worker_processes()
    with pytest.raises(InputError, match=message):
        gymnasium.make_vec("BugForge/Debugger-v0", 2, dataset=TASKS, **options)
    assert list_worker_processes() == existing_workers


def test_calls_continue_from_the_last_completed_one_after_an_interruption(both, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    envs, sync_envs = both
    assert data_equivalence(envs.reset(seed=0), sync_envs.reset(seed=0))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(envs._pool._workers, "gather_results", interrupt)
        envs.step([1] * ENV_COUNT)
    with pytest.raises(InputError, match="cannot be sent"):
        envs.set_attr("lock", Lock())
    assert data_equivalence(envs.step([0] * ENV_COUNT), sync_envs.step([0] * ENV_COUNT), exact=True)


def test_calls_out_of_order_are_named():
    with closing(DebuggerVectorEnv(2, TASKS, workers=1)) as envs:
        with pytest.raises(gymnasium.error.ResetNeeded):
            envs.step([0, 0])
        with pytest.raises(InputError, match="the first reset must include every environment"):
            envs.reset(options={"reset_mask": np.array([True, False])})
    with pytest.raises(InputError, match="closed"):
        envs.reset()


def test_text_observations_and_replies_cross_unchanged():
    results = []
    for envs in make_both("BugForge/Patch-v0", dataset=[SCRIPT]):
        with closing(envs):
            results.append([envs.reset(seed=0), envs.step(["no ✓"] * 4 + ["print(int(input()) * 2)"])])
    assert data_equivalence(*results, exact=True)
    assert results[0][1][1].tolist() == [-0.5] * 4 + [10]


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), 9)"], ids=["exit", "kill"])
def test_script_without_a_main_guard_or_close_leaves_nothing_behind(tmp_path, ending):
    (script := tmp_path / "script.py").write_text(
        "import os, gymnasium, psutil\n"
        "envs = gymnasium.make_vec('bugforge_env:BugForge/Debugger-v0', 2, workers=1)\n"
        "envs.reset(seed=0)\n"
        "memory = envs._pool._settings[0].shared_batch._memory\n"
        "print(memory.name, *(child.pid for child in psutil.Process().children(recursive=True)), flush=True)\n"
        f"{ending}\n"
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    memory_name, *pids = result.stdout.split()
    assert len(pids) > 3 and (ending or not result.stderr)

    def is_running(pid):
        try:
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_until(lambda: not any(map(is_running, pids)) and not Path("/dev/shm", memory_name).exists())


def test_prepared_reset_makes_its_task_and_edits_only_once():
    made_tasks = []

    def make_task(rng: Random, harness):
        made_tasks.append(Task("new", Program(f"x = {rng.getrandbits(60)}\n"), "assert x < 0"))
        return made_tasks[-1]

    with closing(DebuggerEnv(make_task)) as env:
        env.reset(seed=0)
        list(env.prepare_reset())
        cached_keys = set(edit_cache)
        env.reset()
        assert env.task is made_tasks[1] and len(made_tasks) == 2
        assert set(edit_cache) == cached_keys
