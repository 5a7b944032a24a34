"""The soak test's workload: seeded episodes of every environment id, on tasks of every test format."""

from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import gymnasium

from bugforge_env import DebuggerEnv, Task, load_dataset
from bugforge_env.analysis.diffs import unified_diff
from bugforge_env.harness import Harness
from bugforge_env.patches import format_code_block

# Most steps go to the cheapest environment, so that the whole run takes minutes.
_EPISODE_SHARES = {"BugForge/Debugger-v0": 0.6, "BugForge/Classic-v0": 0.2, "BugForge/Patch-v0": 0.2}
_MAX_STEPS = {"BugForge/Debugger-v0": 100, "BugForge/Classic-v0": 4, "BugForge/Patch-v0": 4}
_TASK_STRIDE = 4
_CONVERTED_TASK_COUNT = 2


def _load_tasks() -> list[Task]:
    """Return built-in tasks, and copies of a few with their tests converted to unittest and pytest."""
    tasks = list(load_dataset("builtin")[::_TASK_STRIDE])
    headers = {
        "unittest": "import unittest\nclass Case(unittest.TestCase):\n  def test_it(self):\n",
        "pytest": "import pytest\n@pytest.mark.parametrize('_round', [1, 2])\ndef test_it(_round, tmp_path):\n",
    }
    for test_format, header in headers.items():
        for task in tasks[:_CONVERTED_TASK_COUNT]:
            body = "".join(f"    {line}\n" for line in task.tests.splitlines())
            tasks.append(replace(task, id=f"{task.id}/{test_format}", tests=header + body))
    return tasks


def _sample_reply(task: Task, code: str, rng: Random) -> str:
    reference = task.reference or code
    return rng.choice(
        [
            format_code_block(reference),
            unified_diff(code, reference, task.program.path),
            format_code_block(task.program.code.replace("return", "return not", 1)),
            format_code_block(task.program.code.replace(":", "", 1)),
            format_code_block(f"{task.program.code}\nopen('left behind', 'w').close()\n"),
            format_code_block(f"{task.program.code}\nimport os\nos._exit(3)\n"),
            "I cannot tell.",
        ]
    )


def generate_steps(encoder_directory: Path, seed: int) -> Generator[tuple[object, ...]]:
    """Step forever, and yield the environment id, the task id and the results of each step."""
    import torch

    torch.set_num_threads(1)
    rng, tasks = Random(seed), _load_tasks()
    with ExitStack() as resources:
        harness, envs = resources.enter_context(Harness()), {}
        for env_id, max_steps in _MAX_STEPS.items():
            options: dict[str, Any] = {"encoder": str(encoder_directory)} if "Classic" in env_id else {}
            env = gymnasium.make(env_id, dataset=tasks, harness=harness, max_steps=max_steps, **options)
            envs[env_id] = resources.enter_context(env).unwrapped
        while True:
            [env_id] = rng.choices(list(_EPISODE_SHARES), list(_EPISODE_SHARES.values()))
            env = envs[env_id]
            assert isinstance(env, DebuggerEnv)
            env.reset(seed=rng.getrandbits(32))
            terminated = False
            while not terminated:
                if "Patch" in env_id:
                    action: object = _sample_reply(env.task, env.episode.current.program.code, rng)
                else:
                    action = rng.choice(env.action_masks().nonzero()[0])
                _, reward, terminated, _, info = env.step(action)
                result = env.last_attempt and env.last_attempt.result
                statuses = [outcome.status for outcome in result.report.outcomes] if result else []
                yield (
                    env_id,
                    env.task.id,
                    info["edit"],
                    reward,
                    terminated,
                    info["is_success"],
                    info["test_runs"],
                    statuses,
                )
