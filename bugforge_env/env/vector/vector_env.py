"""The vector environment that `gymnasium.make_vec` returns by default."""

import os
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate
from gymnasium.wrappers import TimeLimit
from numpy.typing import NDArray

from bugforge_env.dataset import load_dataset
from bugforge_env.env.debugger import DebuggerEnv
from bugforge_env.env.tasks import TaskSource
from bugforge_env.env.vector.group import Env, Info
from bugforge_env.env.vector.pool import EnvPool
from bugforge_env.errors import InputError
from bugforge_env.harness import Harness
from bugforge_env.sandbox.cores import list_cores


class DebuggerVectorEnv(VectorEnv[Any, Any, NDArray[Any]]):
    """Runs `num_envs` environments in worker processes. Equal seeds give the rollouts of `SyncVectorEnv`.

    Args:
        num_envs: The number of environments.
        dataset: As for `DebuggerEnv`. A name or path is loaded once, in this process.
        split: As for `DebuggerEnv`.
        workers: The number of processes. By default one for each core, and never more than `num_envs`.
        autoreset_mode: When an environment whose episode has ended is reset, as Gymnasium defines it.
        max_episode_steps: The step count at which an episode is truncated, as in `gymnasium.make`.
        disable_env_checker: Accepted as in `gymnasium.make`. No checker is applied.
        **options: The other options of `DebuggerEnv`. They are pickled, with cloudpickle.

    Example:
        >>> envs = DebuggerVectorEnv(4, workers=2)
        >>> observations, infos = envs.reset(seed=0)
        >>> observations, rewards, terminations, truncations, infos = envs.step([0, 0, 0, 0])
        >>> envs.close()
    """

    def __init__(
        self,
        num_envs: int = 1,
        dataset: TaskSource = "builtin",
        split: str | None = None,
        *,
        workers: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        disable_env_checker: bool | None = None,
        **options: Any,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs must be at least 1, not {num_envs}")
        if isinstance(dataset, str | os.PathLike):
            dataset, split = load_dataset(dataset, split), None
        harness, mode = options.pop("harness", None), AutoresetMode(autoreset_mode)
        self._pool = EnvPool(
            [partial(_make_env, dataset, split, max_episode_steps, options)] * num_envs,
            len(list_cores()) if workers is None else workers,
            mode,
            allow_uncontained=options.get("allow_uncontained") or bool(harness and harness.allow_uncontained),
        )
        self._finalizer = weakref.finalize(self, _close_pool, self._pool, os.getpid())
        self.num_envs, self.render_mode = num_envs, options.get("render_mode")
        self.metadata = {**DebuggerEnv.metadata, "autoreset_mode": mode}
        self.single_observation_space, self.single_action_space = self._pool.observation_space, self._pool.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Reset all environments, or those that the boolean array `options["reset_mask"]` selects.

        An integer `seed` is that of the first environment, and each later one gets the next integer.
        """
        indices, env_options = range(self.num_envs), dict(options or {})
        seeds = list(seed) if isinstance(seed, Sequence) else [None if seed is None else seed + i for i in indices]
        mask = np.asarray(env_options.pop("reset_mask", [True] * self.num_envs))
        if len(seeds) != self.num_envs:
            raise InputError(f"seed must have {self.num_envs} items, one for each environment, not {len(seeds)}")
        if mask.shape != (self.num_envs,) or mask.dtype != np.bool_:
            raise InputError(f"reset_mask must hold {self.num_envs} booleans, one for each environment")
        observations, env_infos = self._pool.reset({i: seeds[i] for i in indices if mask[i]}, env_options or None)
        return observations, self._batch_infos(env_infos)

    def step(self, actions: Any) -> tuple[Any, NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_], Info]:
        action_list = actions.tolist() if isinstance(actions, np.ndarray) else list(iterate(self.action_space, actions))
        if len(action_list) != self.num_envs:
            raise InputError(
                f"actions must have {self.num_envs} items, one for each environment, not {len(action_list)}"
            )
        self._pool.start_step(action_list)
        observations, transitions = self._pool.finish_step()
        rewards, terminations, truncations, env_infos, final_steps = zip(*transitions, strict=True)
        infos = self._batch_infos(env_infos)
        for index, final_step in enumerate(final_steps):
            if final_step:
                self._add_info(infos, {"final_obs": final_step[0], "final_info": final_step[1]}, index)
        return observations, np.array(rewards), np.array(terminations), np.array(truncations), infos

    def _batch_infos(self, env_infos: Sequence[Info]) -> Info:
        """Return the result of `_add_info` for each of `env_infos`. If all have the same keys, fill whole columns."""
        infos: Info = {}
        keys = env_infos[0].keys()
        has_equal_keys = all(info.keys() == keys for info in env_infos)
        for index, info in enumerate(env_infos[:1] if has_equal_keys else env_infos):
            self._add_info(infos, info, index)
        for key in keys if has_equal_keys else ():
            infos[key][:], infos[f"_{key}"][:] = [info[key] for info in env_infos], True
        return infos

    def render(self) -> tuple[Any, ...]:
        return self.call("render")

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Return each environment's attribute `name`, or the result of calling it if it is callable."""
        return tuple(self._pool.call(name, *args, **kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: object) -> None:
        """Set the attribute `name` of each environment to its item of a list or tuple, or else to `values` itself."""
        value_list = list(values) if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(value_list) != self.num_envs:
            raise InputError(f"values must have {self.num_envs} items, one for each environment, not {len(value_list)}")
        self._pool.set_attr(name, value_list)

    def close_extras(self, **_: Any) -> None:
        self._finalizer()


def _make_env(
    dataset: TaskSource, split: str | None, max_episode_steps: int | None, options: Info, *, harness: Harness
) -> Env:
    env = DebuggerEnv(dataset, split, harness=harness, **options)
    return TimeLimit(env, max_episode_steps) if max_episode_steps else env


def _close_pool(pool: EnvPool, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a fork of the caller, such as a data loader, must leave the workers running
        pool.close()
