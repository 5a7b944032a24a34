"""The vectorized training environments. Workers import this module, so it must not import torch at module level."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from bugforge_env.agents.dqn.config import TrainConfig
from bugforge_env.agents.dqn.curriculum import BugSampler
from bugforge_env.env import DebuggerEnv
from bugforge_env.env.tasks import TaskSource
from bugforge_env.env.views import ClassicView
from bugforge_env.harness import Harness

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

_WIDE_SEARCH_OPTIONS = {"widen_after": 20, "max_steps": 200}
_WIDE_SEARCH_BUG_COUNT_WEIGHTS = (0.5, 0.4, 0.1)


class _ActionMaskObservation(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Adds the action mask to the observation, so that the replay buffer stores it for the network to apply."""

    def __init__(self, env: DebuggerEnv) -> None:
        super().__init__(env)
        self._get_action_mask: Callable[[], NDArray[np.int8]] = env.view.get_action_mask
        mask_space = spaces.MultiBinary(spaces.flatdim(env.action_space))
        self.observation_space = spaces.Dict({"state": env.observation_space, "action_mask": mask_space})

    def observation(self, observation: Any) -> dict[str, Any]:
        return {"state": observation, "action_mask": self._get_action_mask()}


def _make_environment(
    tasks: TaskSource, config: TrainConfig, *, wide_search: bool, harness: Harness | None = None
) -> gymnasium.Env[Any, Any]:
    options: dict[str, Any] = {"max_steps": config.episode_steps, "encoder": config.encoder, "device": config.device}
    if config.view_type is ClassicView:
        return _ActionMaskObservation(DebuggerEnv(tasks, view=config.view, harness=harness, **options))
    if wide_search:
        options |= _WIDE_SEARCH_OPTIONS
        if isinstance(tasks, BugSampler):
            tasks = replace(tasks, bug_count_weights=_WIDE_SEARCH_BUG_COUNT_WEIGHTS)
    return DebuggerEnv(tasks, slots=config.slots, tokens=True, harness=harness, **options)


def make_environments(tasks: TaskSource, config: TrainConfig, cluster: str | None = None) -> VecEnv:
    """Create `config.envs` environments. For a given seed, the episodes do not depend on the number of workers."""
    from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

    from bugforge_env.agents.dqn.vec_env import PoolVecEnv

    # Sharding reduces the number of programs that each worker validates and analyses.
    task_sources = tasks.shard_programs(config.envs) if isinstance(tasks, BugSampler) else [tasks] * config.envs
    # The wide-search environments are evenly spaced, so that every worker has some.
    wide_count = int(config.envs * config.wide_share)
    wide_indices = {index * config.envs // wide_count for index in range(wide_count)}
    factories = [
        partial(_make_environment, task_source, config, wide_search=index in wide_indices)
        for index, task_source in enumerate(task_sources)
    ]
    worker_count = config.workers or (config.envs if cluster else 1 if config.encoder else 2)
    use_workers = cluster or worker_count > 1
    return VecMonitor(PoolVecEnv(factories, worker_count, cluster) if use_workers else DummyVecEnv([*factories]))
