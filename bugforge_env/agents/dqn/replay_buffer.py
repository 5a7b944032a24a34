"""A replay buffer that stores only the slots that a gradient update can use."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.buffers import DictReplayBuffer

type ObservationBatch = dict[str, NDArray[Any]]

_MAX_NEXT_SLOTS = 4


class TopSlotReplayBuffer(DictReplayBuffer):
    """Stores the selected slot of each observation, and the highest-ranked slots of the next observation.

    Slots are scored independently, so these suffice to compute the target, except in the rare case that the best next
    slot changes to one that was not stored. This reduces memory use and update time by a factor of dozens.
    """

    next_logits: NDArray[np.float32]
    """The online network's output for the next observation. It must be set before each call to `add`."""

    def __init__(self, size: int, space: spaces.Dict, action_space: spaces.Discrete, **kwargs: Any) -> None:
        self._slot_count = int(action_space.n)
        self._next_slot_count = min(_MAX_NEXT_SLOTS, self._slot_count)
        super().__init__(size, self._resize_space(space, 1), action_space, **kwargs)
        self.next_observations = {
            name: np.zeros((self.buffer_size, self.n_envs, spaces.flatdim(subspace)), subspace.dtype)
            for name, subspace in self._resize_space(space, self._next_slot_count).items()
        }

    def _resize_space(self, space: spaces.Dict, slot_count: int) -> spaces.Dict:
        """Return `space` reduced to `slot_count` slots of 16-bit values."""
        subspaces = dict(space.spaces)
        for name in subspaces.keys() - {"state"}:
            slot_width = spaces.flatdim(subspaces[name]) // self._slot_count
            subspaces[name] = spaces.Box(0, 1, (slot_count * slot_width,), np.int16 if name == "tokens" else np.float16)
        return spaces.Dict(subspaces)

    def _select_slots(self, observation: ObservationBatch, slot_indices: NDArray[Any]) -> ObservationBatch:
        env_indices = np.arange(self.n_envs)[:, None]
        return {
            name: array
            if name == "state"
            else array.reshape(self.n_envs, self._slot_count, -1)[env_indices, slot_indices].reshape(self.n_envs, -1)
            for name, array in observation.items()
        }

    def add(self, obs: ObservationBatch, next_obs: ObservationBatch, action: NDArray[Any], *args: Any) -> None:  # type: ignore[override]
        top_slots = np.argsort(-self.next_logits, axis=1, kind="stable")[:, : self._next_slot_count]
        obs, next_obs = self._select_slots(obs, action[:, None]), self._select_slots(next_obs, top_slots)
        super().add(obs, next_obs, np.zeros_like(action), *args)  # the selected slot is now at index 0
