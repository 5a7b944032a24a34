"""Patch-v0 for TRL's `GRPOTrainer`: a reward function for one turn, and an environment for several.

This module does not import TRL. See examples/grpo.py for both.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from bugforge_env.env import DebuggerEnv, prompts
from bugforge_env.env.batch_scoring import score_replies
from bugforge_env.env.views.patch import DEFAULT_TURNS, PatchView
from bugforge_env.errors import InvalidTaskError
from bugforge_env.harness import Harness
from bugforge_env.patches import NO_CHANGES
from bugforge_env.task import Task

Completion = str | Sequence[dict[str, Any]]
"""Plain text, or the messages of a conversation."""


def training_rows(tasks: Sequence[Task], *, multi_turn: bool = False, seed: int = 0, **options: Any) -> list[Any]:
    """Return one row per valid task, for `datasets.Dataset.from_list`.

    Args:
        tasks: The tasks. Invalid ones are reported and omitted.
        multi_turn: Leave the prompts empty, because TRL appends the result of the environment's `reset`.
        seed: The seed of every episode. It is stored in each row.
        options: Options of Patch-v0. Pass the same ones to `PatchReward` or `environment_factory`.
    """
    rows = []
    with closing(DebuggerEnv(tasks, view=PatchView.name, **options)) as env:
        for task in tasks:
            try:
                observation, _ = env.reset(seed=seed, options={"task": task})
            except InvalidTaskError as error:
                env.tasks.exclude_task(task, error)
                continue
            prompt = [{"role": "user", "content": "" if multi_turn else str(observation)}]
            rows.append({"prompt": prompt, "task": task.id, "seed": seed})
    return rows


class PatchReward:
    """A reward function that scores each completion as the only step of a Patch-v0 episode with `options`.

    It calls `score_replies`, so it uses all cores and is thread-safe.
    """

    def __init__(self, tasks: Sequence[Task], **options: Any) -> None:
        self.__name__ = "patch_reward"  # TRL logs the reward under this name
        options |= {"view": PatchView.name}
        with closing(DebuggerEnv(tasks, **options)) as env:  # it checks the options
            self._find_task = env.tasks.find_task
        self._options = {name: value for name, value in options.items() if name != "split"}

    def __call__(
        self, prompts: object, completions: Sequence[Completion], task: Sequence[str], seed: Sequence[int], **_: object
    ) -> list[float]:
        replies = [text if isinstance(text, str) else text[-1].get("content") or "" for text in completions]
        return score_replies(list(map(self._find_task, task)), replies, seed, **self._options)


class PatchEnvironment:
    """One rollout. TRL exposes each public method except `reset` and `get_reward` to the model as a tool.

    The name and docstring of `submit_patch` are therefore part of the prompt.
    """

    def __init__(self, tasks: Sequence[Task], **options: Any) -> None:
        self._env = DebuggerEnv(tasks, view=PatchView.name, **{"max_steps": DEFAULT_TURNS, **options})
        self._total_reward, self._is_done = 0.0, True

    def reset(self, task: str, seed: int, **_: object) -> str:
        observation, _info = self._env.reset(seed=seed, options={"task": task})
        self._total_reward, self._is_done = 0.0, False
        return prompts.make_tool_prompt(observation)

    def submit_patch(self, patch: str) -> str:
        """Apply a patch to the code, and run the tests.

        Args:
            patch: The whole program, a unified diff, or search/replace blocks.

        Returns:
            What became of the patch.
        """
        if self._is_done:
            return prompts.EPISODE_OVER_NOTICE
        _, reward, terminated, truncated, _ = self._env.step(patch)
        self._total_reward, self._is_done = self._total_reward + reward, terminated or truncated
        assert isinstance(self._env.view, PatchView)
        feedback = self._env.view.get_last_feedback()
        return f"{feedback}\n{prompts.EPISODE_OVER_NOTICE}" if self._is_done else feedback

    def get_reward(self) -> float:
        """Return the rollout's total reward. If the model stopped early, first end the episode with NO_CHANGES."""
        if not self._is_done:
            has_submitted = self._env.episode.step_count > 0
            _, reward, _, _, info = self._env.step(NO_CHANGES)
            # Waive the penalty for stopping after a submission, or never submitting would have the higher reward.
            self._total_reward += reward - min(0.0, info["reward_tests"]) * has_submitted
            self._is_done = True
        return self._total_reward


def environment_factory(tasks: Sequence[Task], **options: Any) -> Callable[[], PatchEnvironment]:
    """Return a factory of `PatchEnvironment`s over `tasks`, with Patch-v0's `options`.

    TRL creates one environment per rollout and calls them sequentially, so they share one harness.
    """
    harness = Harness(allow_uncontained=options.get("allow_uncontained", False))
    return partial(PatchEnvironment, tasks, **{"harness": harness, **options})
