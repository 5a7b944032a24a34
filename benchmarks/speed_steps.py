"""Environment steps per second, compared with a new interpreter. Call each `measure_*` function in a new process."""

import logging
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from time import perf_counter
from typing import Any

import gymnasium
from speed_inputs import TEST_FORMATS, extract_calls, make_long_task
from speed_peers import pin_to_last_core

from bugforge_env import Task, load_dataset
from bugforge_env.agents import Agent, HeuristicAgent, RandomAgent
from bugforge_env.errors import InvalidTaskError

PEER_RUN_COUNT = 80
FORMAT_TASK_COUNT = 50

# One interpreter runs all of a script's tests. Starting one for each test would make the peer slower.
_SCRIPT_RUNNER = """\
import io, os, sys
def run_script(stdin="", code=compile({code!r}, "script", "exec")):
    reader, writer = os.pipe()
    os.write(writer, stdin.encode()), os.close(writer), os.dup2(reader, 0)
    sys.stdin, sys.stdout = open(0, closefd=False), io.TextIOWrapper(io.BytesIO(), write_through=True)
    try:
        exec(code, {{"__name__": "__main__"}})
    except SystemExit:
        pass
    return sys.stdout.buffer.getvalue().decode()
"""


def time_new_interpreter(task: Task) -> float:
    """Return the seconds that a new interpreter takes to run the reference of `task` with its visible tests."""
    code = _SCRIPT_RUNNER.format(code=task.reference) if "__script__" in task.tests else task.reference
    start_time = perf_counter()
    subprocess.run([sys.executable, "-c", f"{code}\n{task.tests}"], capture_output=True, check=False, timeout=60)
    return perf_counter() - start_time


def run_episode(env: gymnasium.Env, agent: Agent, task: Task) -> int:
    """Return the step count of one episode on `task`, which is 0 if the task is invalid."""
    try:
        observation, info = env.reset(options={"task": task.id})
    except InvalidTaskError:
        return 0
    step_count, terminated = 0, False
    while not terminated:
        observation, _, terminated, _, info = env.step(agent.act(observation, info["action_mask"]))
        step_count += 1
    return step_count


def _measure_rates(
    tasks: Sequence[Task], agent: Agent, options: dict[str, Any], *, times_peer: bool = True
) -> tuple[float, float]:
    pin_to_last_core()
    logging.disable(logging.WARNING)
    step_count, episode_seconds, peer_seconds = 0, 0.0, []
    with gymnasium.make("BugForge/Debugger-v0", dataset=tasks, **options) as env:
        for index, task in enumerate(tasks):
            start_time = perf_counter()
            step_count += (episode_step_count := run_episode(env, agent, task))
            episode_seconds += perf_counter() - start_time
            if times_peer and episode_step_count and index % max(1, len(tasks) // PEER_RUN_COUNT) == 0:
                peer_seconds.append(time_new_interpreter(task))
    # With a mean, one slow reference in the sample would halve the peer's rate.
    return step_count / episode_seconds, 1 / median(peer_seconds or [1])


def measure_step_rate(dataset: str, agent_name: str, options: dict[str, Any]) -> tuple[float, float]:
    """Return steps per second over one episode of each task, resets included, and runs per second of the peer."""
    return _measure_rates(
        load_dataset(dataset), {"random": RandomAgent, "heuristic": HeuristicAgent}[agent_name](), options
    )


def measure_format_step_rate(test_format: str, seed: int) -> float:
    """Return the steps per second on files of five built-in programs, whose 15 or so tests are in `test_format`."""
    tasks = [make_long_task(1, seed + index) for index in range(FORMAT_TASK_COUNT)]
    tasks = [replace(task, tests=TEST_FORMATS[test_format](extract_calls(task.tests))) for task in tasks]
    return _measure_rates(tasks, RandomAgent(), {}, times_peer=False)[0]
