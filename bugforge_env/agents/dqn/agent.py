"""Inference with a trained policy, in NumPy."""

from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from bugforge_env.agents.base import Agent
from bugforge_env.agents.dqn.network import apply_action_mask, compute_logits, reshape_by_slot
from bugforge_env.agents.dqn.policy import Policy
from bugforge_env.env.views import SlotView

DEFAULT_POLICY_DIRECTORY = Path(__file__).with_name("shipped")
_INFERENCE_SLOT_COUNT = 384

_get_threadpool_controller = cache(ThreadpoolController)
_blas_lock = Lock()


@cache
def _load_default_policy() -> Policy:
    return Policy.load(DEFAULT_POLICY_DIRECTORY)


def _sum_embeddings(table: NDArray[Any], token_ids: NDArray[Any]) -> Any:
    return table.take(np.moveaxis(token_ids, -1, 0), axis=0).sum(axis=0)


class DQNAgent(Agent):
    """Selects the legal action with the highest Q-value under `policy`."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        slot_options = {"slots": _INFERENCE_SLOT_COUNT} if policy.view_type is SlotView else {}
        self.env_options = policy.env_options | slot_options

    @classmethod
    def load(cls, directory: Path | None = None) -> DQNAgent:
        """Load the policy in `directory`, a policy or training directory. By default, load the bundled policy."""
        return cls(_load_default_policy() if directory is None else Policy.load(directory))

    def compute_q_values(self, observation: Any, mask: NDArray[np.int8]) -> NDArray[np.float32]:
        """Return the Q-value of each action, up to the last legal action in `mask`."""
        return np.asarray(self.policy.shape.convert_to_q_values(self._compute_logits(observation, mask)), np.float32)

    def act(self, observation: Any, mask: NDArray[np.int8]) -> int:
        return int(self._compute_logits(observation, mask).argmax())

    def rank_actions(self, observation: Any, mask: NDArray[np.int8], max_count: int) -> tuple[int, ...]:
        return tuple(np.argsort(-self._compute_logits(observation, mask), kind="stable")[:max_count].tolist())

    def _compute_logits(self, observation: Any, mask: NDArray[np.int8]) -> Any:
        if isinstance(observation, dict):
            mask = mask[: np.count_nonzero(mask)]  # the occupied slots come first
            inputs = reshape_by_slot({name: array[None] for name, array in observation.items()})
            inputs = {name: array[:, : len(mask)] if array.ndim == 3 else array for name, array in inputs.items()}
        else:
            inputs = {"state": observation[None]}
        # On matrices this small, extra BLAS threads only busy-wait, which is 50 times slower on a loaded machine.
        with _blas_lock, _get_threadpool_controller().limit(limits=1, user_api="blas"):
            logits = compute_logits(self.policy.weights, inputs, _sum_embeddings)[0]
            return apply_action_mask(logits, mask.astype(np.float32))
