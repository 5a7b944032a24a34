"""Masked Double DQN, as a subclass of stable-baselines3's DQN."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.dqn.policies import DQNPolicy
from torch import Tensor, nn
from torch.nn import functional

from bugforge_env.agents.dqn.config import TrainConfig
from bugforge_env.agents.dqn.network import NetworkShape, apply_action_mask, compute_logits, reshape_by_slot
from bugforge_env.agents.dqn.replay_buffer import ObservationBatch, TopSlotReplayBuffer
from bugforge_env.env import Rewards
from bugforge_env.env.views import ClassicView

type TensorDict = dict[str, Tensor]

_INITIAL_OUTPUT_BIAS = -2.5
_STATE_DICT_PREFIX = "weights"
"""Checkpoints store each tensor under this submodule name."""


class QNetwork(nn.Module):
    def __init__(self, shape: NetworkShape, token_dropout: float) -> None:
        super().__init__()
        self._token_dropout = token_dropout
        self.add_module(_STATE_DICT_PREFIX, weights := nn.ParameterDict())
        for name, size in shape.get_parameter_shapes().items():
            # Embeddings start at zero, so that a token that never occurs in training contributes nothing.
            scale = 0.0 if name == "table" or len(size) == 1 else size[0] ** -0.5
            weights[name] = torch.randn(size) * scale + _INITIAL_OUTPUT_BIAS * (name == "out_bias")

    def _get_weights(self) -> TensorDict:
        return cast(TensorDict, self.get_submodule(_STATE_DICT_PREFIX))

    def _sum_embeddings(self, table: Tensor, token_ids: Tensor) -> Tensor:
        bags = token_ids.reshape(-1, token_ids.shape[-1]).int()
        dropout_weights = None
        if self.training:  # without dropout, the network memorizes the training programs by their rarest tokens
            dropout_weights = functional.dropout(torch.ones_like(bags, dtype=table.dtype), self._token_dropout)
        sums = functional.embedding_bag(bags, table, mode="sum", per_sample_weights=dropout_weights)
        return sums.reshape(*token_ids.shape[:-1], -1)

    def forward(self, observation: TensorDict) -> Tensor:
        inputs = reshape_by_slot(
            {name: tensor if name == "tokens" else tensor.float() for name, tensor in observation.items()}
        )
        logits = compute_logits(self._get_weights(), inputs, self._sum_embeddings)
        return cast(Tensor, apply_action_mask(logits, inputs["action_mask"]))

    def _predict(self, observation: TensorDict, deterministic: bool = True) -> Tensor:
        return cast(Tensor, self(observation).argmax(dim=1))

    def set_training_mode(self, mode: bool) -> None:
        self.train(mode)

    def export_weights(self) -> dict[str, NDArray[np.float32]]:
        return {name: weight.detach().cpu().numpy().copy() for name, weight in self._get_weights().items()}


class MaskedPolicy(DQNPolicy):
    def __init__(self, *args: Any, shape: NetworkShape, token_dropout: float, **kwargs: Any) -> None:
        self._shape, self._token_dropout = shape, token_dropout
        super().__init__(*args, **kwargs)

    def make_q_net(self) -> Any:
        return QNetwork(self._shape, self._token_dropout)


class _StepOverlapWrapper(VecEnvWrapper):
    """Calls `callback` between `step_async` and `step_wait`, while the workers run their tests."""

    def __init__(self, env: VecEnv, callback: Callable[[], None]) -> None:
        super().__init__(env)
        self._callback = callback

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        self._callback()
        return self.venv.step_wait()


class MaskedDoubleDQN(DQN):
    def __init__(self, env: VecEnv, shape: NetworkShape, config: TrainConfig) -> None:
        self.shape, self._non_improving_gamma = shape, config.gamma_after_miss
        self._last_logits: NDArray[np.float32] | None = None
        self._pending_update_count = 0
        super().__init__(
            MaskedPolicy,
            _StepOverlapWrapper(env, self._run_pending_updates),
            learning_rate=lambda progress_remaining: config.learning_rate * min(1, 0.05 + 1.5 * progress_remaining),
            buffer_size=min(config.replay, config.steps + config.envs),
            learning_starts=config.warm_up,
            batch_size=config.batch,
            tau=config.tau,
            gamma=config.gamma,
            train_freq=max(1, config.steps_per_update // config.envs),
            gradient_steps=max(1, config.envs // config.steps_per_update),
            target_update_interval=max(config.envs, config.steps_per_update),
            replay_buffer_class=TopSlotReplayBuffer if shape.has_slots else None,
            exploration_fraction=0.1,
            exploration_final_eps=config.exploration,
            policy_kwargs={
                "shape": shape,
                "token_dropout": config.token_dropout,
                "optimizer_class": torch.optim.AdamW,
                "optimizer_kwargs": {"weight_decay": config.weight_decay, "eps": 1e-5, "fused": True},
            },
            seed=config.seed,
            device=config.device,
        )

    @torch.no_grad()
    def _compute_logits(self, observation: ObservationBatch) -> NDArray[np.float32]:
        tensors = {name: torch.as_tensor(array, device=self.device) for name, array in observation.items()}
        return cast(NDArray[np.float32], self.q_net(tensors).cpu().numpy())

    def _sample_legal_actions(self, mask: NDArray[Any]) -> NDArray[np.int64]:
        """Sample one action per row of `mask`. Prefer early slots, which are more suspicious and likelier fixes."""
        weights = mask / (4 + np.arange(mask.shape[-1]) if self.shape.has_slots else 1)
        return cast(NDArray[np.int64], (weights / np.random.exponential(size=mask.shape)).argmax(axis=-1))

    def _sample_action(self, learning_starts: int, action_noise: Any = None, n_envs: int = 1) -> tuple[Any, Any]:
        observation = cast(ObservationBatch, self._last_obs)
        epsilon = self.exploration_rate if self._n_updates or self.num_timesteps >= learning_starts else 1.0
        is_exploring = np.random.rand(n_envs) < epsilon
        logits = self._compute_logits(observation) if self._last_logits is None else self._last_logits
        action = np.where(is_exploring, self._sample_legal_actions(observation["action_mask"]), logits.argmax(axis=1))
        return action, action

    def _store_transition(self, replay_buffer: Any, buffer_action: Any, new_obs: Any, *args: Any) -> None:
        # One forward pass selects both the slots that the replay buffer stores and the next action.
        replay_buffer.next_logits = self._last_logits = self._compute_logits(new_obs)
        super()._store_transition(replay_buffer, buffer_action, new_obs, *args)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> Any:
        if not deterministic and np.random.rand() < self.exploration_rate:
            return self._sample_legal_actions(observation["action_mask"]), state
        return self.policy.predict(observation, state, episode_start, deterministic)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """Defer `gradient_steps` updates, so that they overlap with the next environment step."""
        self._pending_update_count += gradient_steps

    def _run_pending_updates(self) -> None:
        assert self.replay_buffer is not None
        min_return, max_return = self.shape.min_return, self.shape.max_return
        for _ in range(self._pending_update_count):
            self._update_learning_rate(self.policy.optimizer)
            batch = self.replay_buffer.sample(self.batch_size)
            with torch.no_grad():
                # Double DQN: the online network selects the next action, and the target network evaluates it.
                next_actions = self.q_net(batch.next_observations).argmax(dim=1, keepdim=True)
                next_logits = self.q_net_target(batch.next_observations).gather(1, next_actions)
                discount = torch.where(batch.rewards > 0, self.gamma, self._non_improving_gamma)
                target = batch.rewards + (1 - batch.dones) * discount * self.shape.convert_to_q_values(next_logits)
            self.policy.set_training_mode(True)
            action_logits = self.q_net(batch.observations).gather(1, batch.actions.long())
            self.policy.set_training_mode(False)
            # Like squared error, cross-entropy is minimal at the mean return. Huber loss would ignore rare successes.
            normalized_target = ((target - min_return) / (max_return - min_return)).clip(0, 1)
            loss = functional.binary_cross_entropy_with_logits(action_logits, normalized_target)
            self.policy.optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            self.policy.optimizer.step()
            self.logger.record_mean("train/loss", loss.item())
            self._n_updates += 1
        self._pending_update_count = 0


def infer_network_shape(observation_space: spaces.Dict, config: TrainConfig) -> NetworkShape:
    """Return the network shape for `observation_space`, with the range of returns under the default rewards."""
    rewards = Rewards()
    shape = NetworkShape(
        hidden_size=config.hidden,
        embedding_size=config.embedding,
        uses_edit_vectors="vectors" in observation_space.spaces,
        min_return=rewards.no_gain / (1 - config.gamma_after_miss),
        max_return=rewards.solved,
    )
    if config.view_type is ClassicView:
        return shape._replace(
            classic_input_size=spaces.flatdim(observation_space["state"]),
            classic_action_count=spaces.flatdim(observation_space["action_mask"]),
        )
    return shape
