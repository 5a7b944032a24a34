"""`DebuggerEnv`: the Gymnasium interface to episodes."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from bugforge_env.discovery import AppRuntime
from bugforge_env.discovery.verifier import VerifierModel
from bugforge_env.env.episode import Episode, EpisodeSettings
from bugforge_env.env.rendering import render_episode
from bugforge_env.env.rewards import Rewards
from bugforge_env.env.state import Attempt
from bugforge_env.env.task_kinds import get_task_kind
from bugforge_env.env.tasks import TaskSampler, TaskSource
from bugforge_env.env.views import SlotView, View, get_view_type
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.harness import DEFAULT_LIMITS, Harness, Limits
from bugforge_env.task import Task

_DEFAULT_REWARDS = Rewards()


class DebuggerEnv(gymnasium.Env[Any, Any]):
    """Holds a task and its program. A step applies one change, runs the tests and computes the reward.

    Args:
        dataset: A name or path for `load_dataset`, a sequence of tasks, or a function `(rng, harness) -> Task`.
        split: The split of a dataset that is given by name or path.
        view: The name of the view, which defines the actions and observations.
        max_steps: The step count at which an episode is terminated. None for no limit.
        seconds: The duration after which an episode is truncated. Rollouts then depend on the machine.
        rollback: Whether a non-improving step is undone. By default it is only in the "slots" view.
        rewards: The reward of each kind of step.
        limits: The resource limits of a test run.
        harness: Runs the tests. By default the environment starts and closes its own.
        app_runtime: Runs web apps. By default the environment starts and closes its own.
        verify: Whether a patch of a web app is tested and rewarded.
        verifier: The language model for a web app's tests that are written in prose.
        allow_uncontained: Whether to run an agent's own code on a machine that has no sandbox.
        render_mode: "ansi" or None.
        **view_options: The options of the view; see docs/environments.md.

    Example:
        >>> with DebuggerEnv() as env:
        ...     observation, info = env.reset(seed=0)
        ...     observation, reward, terminated, truncated, info = env.step(0)
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012 - Gymnasium declares it so

    def __init__(
        self,
        dataset: TaskSource = "builtin",
        split: str | None = None,
        *,
        view: str = SlotView.name,
        max_steps: int | None = 100,
        seconds: float | None = None,
        rollback: bool | None = None,
        rewards: Rewards = _DEFAULT_REWARDS,
        limits: Limits = DEFAULT_LIMITS,
        harness: Harness | None = None,
        app_runtime: AppRuntime | None = None,
        verify: bool = True,
        verifier: VerifierModel | None = None,
        allow_uncontained: bool = False,
        render_mode: str | None = None,
        **view_options: Any,
    ) -> None:
        view_type = get_view_type(view)
        if render_mode not in (None, "ansi"):
            raise InputError(f"unknown render_mode {render_mode!r}: there is only 'ansi'")
        for name, value in (("max_steps", max_steps), ("seconds", seconds)):
            if value is not None and not value > 0:
                raise InputError(f"{name} must be above 0, not {value}")
        self.render_mode = render_mode
        # The permission applies to this environment alone, so a caller's harness or runtime without it is not used.
        allow_uncontained |= bool(harness and harness.allow_uncontained)
        harness = harness if harness and harness.allow_uncontained >= allow_uncontained else None
        app_runtime = app_runtime if app_runtime and app_runtime.allow_uncontained >= allow_uncontained else None
        self._owns_harness, self._owns_app_runtime = harness is None, app_runtime is None
        self._settings = EpisodeSettings(
            harness=harness or Harness(allow_uncontained),
            limits=limits,
            rewards=rewards,
            max_steps=max_steps,
            seconds=seconds,
            rollback=view_type.default_rollback if rollback is None else rollback,
            app_runtime=app_runtime or AppRuntime(limits, allow_uncontained=allow_uncontained),
            verify=verify,
            verifier_model=verifier,
        )
        self.tasks = TaskSampler(dataset, split, self._settings.harness, limits.seconds)
        self.view: View = view_type(**view_options)
        self.action_space, self.observation_space = self.view.action_space, self.view.observation_space
        self.episode: Episode
        self.last_attempt: Attempt | None = None
        self._is_running = False

    @property
    def task(self) -> Task:
        return self.episode.task

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode on a random task, or on `options["task"]`, which is an id in the dataset or a `Task`."""
        super().reset(seed=seed)
        self._is_running = False
        if options and options.get("task") is not None:
            self._start_episode(self.tasks.find_task(options["task"]))
        invalid_count = 0
        while not self._is_running:
            task = self.tasks.sample_task(self.np_random)
            try:
                self._start_episode(task)
            except InvalidTaskError as error:
                self.tasks.exclude_task(task, error)
                self.tasks.check_invalid_count(invalid_count := invalid_count + 1, error)
        return self.view.observe(), self._make_info()

    def prepare_reset(self) -> Iterator[None]:
        """Fill the caches that the next `reset()` will use, and yield after every few milliseconds of work.

        Running this, in whole or in part, changes no rollout.
        """
        task = self.tasks.sample_task(deepcopy(self.np_random))
        if not task.program.project:  # checking it would close the runner of the current project
            yield
            self.tasks.get_reference_work(task)
            yield from self.view.prepare_episode(task)

    def _start_episode(self, task: Task) -> None:
        reference_work = self.tasks.get_reference_work(task)
        if (reason := get_task_kind(task.goal).text_only_reason) and not self.view.is_text:
            raise InputError(f"this task {reason}, so it needs the patch view")
        self.episode = self.view.start_episode(task, self._settings, reference_work, self.np_random)
        self.last_attempt, self._is_running = None, True

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take one action. An illegal action changes nothing, and is rewarded as a non-improving step."""
        if not self._is_running:
            raise gymnasium.error.ResetNeeded("call reset() first: no episode is running")
        self.last_attempt = attempt = self.episode.step(action)
        terminated = self.episode.is_terminated
        truncated = not terminated and self.episode.is_past_deadline
        self._is_running = not (terminated or truncated)
        return self.view.observe(), attempt.reward, terminated, truncated, self._make_info()

    def action_masks(self) -> NDArray[np.bool_]:
        """Return which actions are legal. sb3-contrib looks for this method by name."""
        return self.view.get_action_mask().astype(bool)

    def _make_info(self) -> dict[str, Any]:
        # The task's id is left out, because in many datasets it names the bug's type.
        episode, attempt = self.episode, self.last_attempt
        return {
            "passed": episode.current.report.passed,
            "total": episode.current.report.total,
            "test_runs": episode.test_runs,
            "is_success": episode.solved,
            "edit": attempt.edit.describe() if attempt and attempt.edit else "",
            "kept": bool(attempt and attempt.kept),
            "action_mask": self.view.get_action_mask(),
            **self.view.get_info(),
        }

    def render(self) -> Any:
        return render_episode(self.episode, self.last_attempt) if self.render_mode == "ansi" else None

    def close(self) -> None:
        if self._owns_harness:
            self._settings.harness.close()
        if self._owns_app_runtime:
            self._settings.app_runtime.close()
