"""The Gymnasium contract, for every registered id."""

import gc
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import bugforge_env

ENV_IDS = [name for name in gym.registry if name.startswith("BugForge/")]
DISCRETE_ENV_IDS = ["BugForge/Debugger-v0", "BugForge/Classic-v0"]
TASKS = bugforge_env.load_dataset("builtin", split="test")[::4]


def make_registered_env(name, encoder, **options):
    options |= {"encoder": encoder} if "Classic" in name else {}
    return gym.make(f"bugforge_env:{name}", dataset=TASKS, **options)


def collect_rollout(env, seed, step_count):
    rng, trace = Random(seed), [env.reset(seed=seed)]
    env.action_space.seed(seed)
    for _ in range(step_count):
        mask = trace[-1][-1].get("action_mask")
        is_discrete = isinstance(env.action_space, gym.spaces.Discrete)
        trace.append(env.step(rng.choice(mask.nonzero()[0]) if is_discrete else env.action_space.sample()))
        if trace[-1][2]:
            trace.append(env.reset())
    return trace


@pytest.mark.parametrize("name", ENV_IDS)
def test_gymnasium_checker_gives_no_warning(name, tiny_encoder):
    with make_registered_env(name, tiny_encoder, render_mode="ansi") as env, warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env.unwrapped)


@pytest.mark.parametrize("name", DISCRETE_ENV_IDS)
def test_stable_baselines_checker_gives_no_warning(name, tiny_encoder):
    from stable_baselines3.common import env_checker

    with make_registered_env(name, tiny_encoder) as env, warnings.catch_warnings():
        warnings.simplefilter("error")
        env_checker.check_env(env)


@pytest.mark.parametrize("name", ENV_IDS)
def test_equal_seeds_give_equal_rollouts_also_from_a_thread(name, tiny_encoder):
    with (
        make_registered_env(name, tiny_encoder, max_steps=12) as first_env,
        make_registered_env(name, tiny_encoder, max_steps=12) as second_env,
    ):
        first_rollout = collect_rollout(first_env, 1, 50)
        collect_rollout(second_env, 2, 20)  # earlier episodes must not affect later ones
        with ThreadPoolExecutor(1) as pool:
            assert data_equivalence(first_rollout, pool.submit(collect_rollout, second_env, 1, 50).result(), exact=True)
        assert not data_equivalence(first_rollout, collect_rollout(second_env, 2, 50))
        assert all(step[0] in first_env.observation_space for step in first_rollout)


def test_every_observation_is_in_its_space():
    with bugforge_env.DebuggerEnv(tokens=True, max_steps=8, slots=512) as env:
        assert all(step[0] in env.observation_space for step in collect_rollout(env, 0, 500))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_async_vector_env_equals_sync(context):
    factories = [partial(gym.make, "bugforge_env:BugForge/Debugger-v0", dataset=TASKS, max_steps=5, tokens=True)] * 2

    def collect_trace(envs):
        trace = [envs.reset(seed=3)[0], *(envs.step(np.array([0, 1]))[:3] for _ in range(30))]
        envs.close()
        return trace

    assert data_equivalence(
        collect_trace(gym.vector.SyncVectorEnv(factories)),
        collect_trace(gym.vector.AsyncVectorEnv(factories, context=context)),
    )


def test_subproc_vec_env_solves_tasks():
    from stable_baselines3.common.vec_env import SubprocVecEnv

    envs = SubprocVecEnv([partial(gym.make, "bugforge_env:BugForge/Debugger-v0", dataset=TASKS)] * 2)
    envs.seed(0)
    envs.reset()
    rewards = np.concatenate([envs.step(np.zeros(2, int))[1] for _ in range(100)])
    envs.close()
    assert 10 in rewards


def test_long_run_leaks_no_process_descriptor_or_memory():
    current_process = psutil.Process()

    def measure_usage():
        gc.collect()
        descendants = set(current_process.children(recursive=True)) - initial_descendants
        # Test processes are short-lived. The supervisor and the fork server persist.
        persistent = [child for child in descendants if current_process.pid in (child.ppid(), child.parent().ppid())]
        return (
            len(persistent),
            current_process.num_fds(),
            sum(process.memory_info().rss for process in [current_process, *persistent]),
        )

    def take_steps(step_count):
        rng = Random(0)
        env.reset(seed=0)
        for _ in range(step_count):
            if env.step(rng.choice(env.action_masks().nonzero()[0]))[2]:
                env.reset()

    gc.collect()
    initial_descendants, descriptor_count = set(current_process.children(recursive=True)), current_process.num_fds()
    with bugforge_env.DebuggerEnv(TASKS[:8]) as env:
        take_steps(1500)
        warm_usage = measure_usage()
        take_steps(5000)
        final_usage = measure_usage()
    assert final_usage[:2] == warm_usage[:2]
    assert final_usage[2] < warm_usage[2] + (8 << 20)
    assert set(current_process.children(recursive=True)) <= initial_descendants
    assert current_process.num_fds() == descriptor_count


def test_environment_without_an_encoder_imports_no_heavy_library():
    script = """
import sys, gymnasium, bugforge_env
gymnasium.make("BugForge/Debugger-v0").reset()
print(*{"torch", "transformers", "streamlit"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""


def test_seed_gives_the_same_task_after_invalid_tasks_are_known():
    invalid_tasks = [bugforge_env.Task(f"passing{n}", bugforge_env.Program("x = 1"), "assert x") for n in range(6)]
    with bugforge_env.DebuggerEnv([*TASKS[:3], *invalid_tasks]) as env:
        task_ids = [(env.reset(seed=seed), env.task.id)[1] for seed in [*range(8)] * 2]
    assert task_ids[:8] == task_ids[8:] and len(set(task_ids)) > 1
