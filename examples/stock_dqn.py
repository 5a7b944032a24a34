"""stable-baselines3's own DQN on Debugger-v0. It ignores the action mask; an empty slot has a reward of -0.5.

python examples/stock_dqn.py [STEPS]
"""

import sys

import gymnasium
from stable_baselines3 import DQN
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import bugforge_env  # noqa: F401 - registers the environments

step_count = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
env = gymnasium.make("BugForge/Debugger-v0", split="train", slots=16, max_steps=15)
# The default replay buffer of a million observations would take gigabytes.
model = DQN("MultiInputPolicy", env, buffer_size=20_000, seed=0).learn(step_count)

test_env = Monitor(gymnasium.make("BugForge/Debugger-v0", split="test", slots=16, max_steps=15))
print(f"mean reward on functions outside training: {evaluate_policy(model, test_env, 20)[0]:.1f}")
