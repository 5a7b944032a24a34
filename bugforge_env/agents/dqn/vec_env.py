"""The stable-baselines3 interface to a pool of environments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv

from bugforge_env.env.vector import EnvFactory, EnvPool


class PoolVecEnv(VecEnv):
    def __init__(self, factories: Sequence[EnvFactory], worker_count: int, cluster: str | None = None) -> None:
        self._pool = EnvPool(factories, worker_count, AutoresetMode.SAME_STEP, cluster)
        super().__init__(len(factories), self._pool.observation_space, self._pool.action_space)

    def reset(self) -> Any:
        observations, self.reset_infos = self._pool.reset(dict(enumerate(self._seeds)))
        self._reset_seeds()
        return observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self._pool.start_step(actions.tolist())

    def step_wait(self) -> Any:
        observations, transitions = self._pool.finish_step()
        infos = []
        for _, terminated, truncated, info, final_step in transitions:
            info = {**final_step[1], "terminal_observation": final_step[0]} if final_step else info
            infos.append(info | {"TimeLimit.truncated": truncated and not terminated})
        rewards = np.array([transition.reward for transition in transitions], np.float32)
        return observations, rewards, np.array([bool(transition.final_step) for transition in transitions]), infos

    def close(self) -> None:
        self._pool.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        _check_all_indices(indices)
        return self._pool.get_attr(attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        _check_all_indices(indices)
        self._pool.set_attr(attr_name, [value] * self.num_envs)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        _check_all_indices(indices)
        return self._pool.call(method_name, *args, **kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs  # stable-baselines3 queries only its own wrappers, which are never used here


def _check_all_indices(indices: Any) -> None:
    if indices is not None:
        raise NotImplementedError("`indices` must be None: a subset of the environments cannot be addressed")
