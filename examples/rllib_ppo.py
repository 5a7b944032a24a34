"""RLlib's PPO on Debugger-v0, with two env runners. It ignores the action mask; an empty slot has a reward of -0.5.

pip install "ray[rllib]"
ray start --head --disable-usage-stats
python examples/rllib_ppo.py [STEPS] [ADDRESS]
"""

import sys

import gymnasium
from gymnasium.wrappers import FlattenObservation
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune import register_env

from bugforge_env.cluster import connect


def make_env(options):
    # The module prefix makes each runner import bugforge_env, which registers the id in that process.
    return FlattenObservation(gymnasium.make("bugforge_env:BugForge/Debugger-v0", **options))


step_count = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
connect(sys.argv[2] if len(sys.argv) > 2 else "auto")
register_env("debugger", make_env)
algorithm = (
    PPOConfig()
    .environment("debugger", env_config={"split": "train", "slots": 16, "max_steps": 15})
    .env_runners(num_env_runners=2, num_envs_per_env_runner=2)
    .training(train_batch_size_per_learner=256, num_epochs=4)
    .debugging(seed=0)
    .build_algo()
)
sampled_step_count = 0
while sampled_step_count < step_count:
    result = algorithm.train()["env_runners"]
    sampled_step_count = int(result["num_env_steps_sampled_lifetime"])
    runner_count = algorithm.env_runner_group.num_healthy_remote_workers()
    print(f"{sampled_step_count} steps from {runner_count} runners, mean reward {result['episode_return_mean']:.1f}")
algorithm.stop()
